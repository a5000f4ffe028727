"""The group `gather`: from a key to its rows, for shuffled batches and for `ds["c"]`."""
