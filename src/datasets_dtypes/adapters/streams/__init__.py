"""The same behaviour for `IterableDataset`."""
