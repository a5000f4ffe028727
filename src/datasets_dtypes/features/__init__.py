"""Values <-> a feature's type, through the public names of `datasets`."""

# Unpickling can reach one of these modules first, and binding needs them whole while `datasets` is imported.
import datasets  # noqa: F401
