"""The part of the group that serves `IterableDataset`."""
