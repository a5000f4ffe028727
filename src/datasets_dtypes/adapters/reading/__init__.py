"""From a key to formatted rows."""
