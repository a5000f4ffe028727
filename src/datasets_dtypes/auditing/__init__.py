"""Measure what legacy dtypes do to a dataset: `sources` opens it, `scan` reads it both ways, `report` shows it."""
