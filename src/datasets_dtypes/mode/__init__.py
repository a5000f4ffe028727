"""The flag, and what follows from it: the cache salt, notices and warnings. Nothing here imports `datasets`."""
