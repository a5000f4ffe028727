"""The ways into a dataset, `map` among them."""
