"""Values <-> a feature's type, through the feature classes and conversion functions of `datasets`."""

# Unpickling can reach one of these modules first, and binding needs them whole while `datasets` is imported.
import datasets  # noqa: F401
