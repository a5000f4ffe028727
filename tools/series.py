"""The patches of the pull request: what each says, and what it holds beside its seams."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Patch:
    group: str | None  # of seams
    message: str
    tests: tuple[str, ...] = ()  # in tests/behaviour
    pins: tuple[str, ...] = ()  # upstream's test files in which it changes a result
    docs: tuple[str, ...] = ()


SERIES = [
    Patch(
        "reading",
        """Return the declared dtypes from the tensor formats

NumpyArrowExtractor went through Python lists and the four formatters then
cast to int64 or float32, which changed values and made an empty column
float32. The extractor now works on types, offsets and buffers, and one
reader serves all four formats.

config.LEGACY_DTYPES (HF_DATASETS_LEGACY_DTYPES) runs the old code, and
"warn" also announces each column that will change. The token columns that
the writer narrows by name are still read as int64. Cached results are
kept apart by mode.""",
        tests=("__init__", "conftest", "helpers", "oracle", "strategies", "test_reading", "test_flag"),
        pins=("test_formatting",),
    ),
    Patch(
        "options",
        """Add dtype and null options, and give streams the same behaviour

dtype= now takes a dict by column or field. int_dtype=, float_dtype=,
nulls=, fill_null= and writable= are new. They are checked in with_format,
follow columns through transforms, and are saved under a key of state.json
that older releases ignore.

Streams take the same options. Their rows stay unformatted between steps,
so a map or filter cannot damage a column that it leaves alone. That needs
a lossless way from Python values to Arrow, which the next patch reuses.""",
        tests=("test_options", "test_streams"),
        pins=("test_iterable_dataset",),
    ),
    Patch(
        "writing",
        """Keep dtypes and values on the way in

Typed arrays go to Arrow as one buffer plus offsets instead of through
Python lists. A value that does not fit its feature is an error that names
the column. What a map function leaves alone is stored from the Arrow data
that it was read from, and a changed column keeps its old type only where
the new values are of that kind and in its range.""",
        tests=("test_writing", "test_map", "test_decoded"),
        pins=("test_arrow_dataset", "test_dataset_dict"),
    ),
    Patch(
        "gather",
        """Gather shuffled rows straight from Arrow's buffers

A shuffled batch cost one Arrow slice for each row. The chunks of a mapped
table lie in one buffer, so rectangular number columns can be copied out
with one NumPy index operation, and strings and ragged lists as runs of
bytes. Column gains __array__, and a nested Column gives an array like any
other.""",
        tests=("test_gather",),
    ),
    Patch(
        None,
        """Document the dtypes and the migration

One page of reference for types and options, and one guide that lists what
breaks, the fix for each, and the way back.""",
        docs=("migration", "reference"),
    ),
]
