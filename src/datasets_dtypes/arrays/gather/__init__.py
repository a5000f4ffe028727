"""The gather copies scattered rows out of a table, with no Arrow slice for each row."""
