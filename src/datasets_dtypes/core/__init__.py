"""Declared dtypes: the dtype in a dataset's features is the dtype that it stores and hands back.

Reading runs one way: key -> rows (`access`, `gather`) -> NumPy (`from_arrow`, following a `plan`) -> framework
(`backends`). Writing runs the other: Python values and arrays (`interop`, `to_arrow`) -> a feature's type (`fit`).
"Stock" is the code that runs when `config.LEGACY_DTYPES` is on.
"""

# Unpickling can reach one of these modules first, and `datasets` needs them whole while it is being imported.
import datasets  # noqa: F401
