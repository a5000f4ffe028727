"""The flag, and what follows from it: the cache salt, notices and warnings."""

# Unpickling can reach one of these modules first, and binding needs them whole while `datasets` is imported.
import datasets  # noqa: F401
