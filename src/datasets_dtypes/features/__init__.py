"""Values <-> a feature's type, through the feature classes and conversion functions of `datasets`.

Those that it does not document, such as `TypedSequence`, are declared in `adapters/internals.py`.
"""

# Unpickling can reach one of these modules first, and binding needs them whole while `datasets` is imported.
import datasets  # noqa: F401
