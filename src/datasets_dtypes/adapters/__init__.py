"""All that knows the insides of `datasets`. `internals` declares each name that they rely on."""

# Unpickling can reach one of these modules first, and binding needs them whole while `datasets` is imported.
import datasets  # noqa: F401
