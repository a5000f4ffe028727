"""The three pull requests that are each one commit on the release. Their lines are in `payload/standalone.py`."""

from functools import partial

from . import edits, release
from .patch import Commit, Patch


_FLATTEN_INDICES = """Copy the stored values in flatten_indices

It ran map in the dataset's own format, and stored what that gave: float64
rounded to float32 in a tensor format, and the results of a transform in
place of the data. add_column and concatenate_datasets(axis=1) call it on a
shuffled dataset. It now copies in the arrow format, which is quicker too.

Its fingerprint gets a version, since older cache files may be damaged."""
_COLUMN_ITERATION = """Iterate over a Column in small batches

Column.__iter__ sliced and formatted a table for each row. In the python
format, where nothing is decoded, a batch holds the same values at a fraction
of the cost. Batches are smaller where rows are large."""
_STREAM_KEYWORDS = """Pass format keywords to IterableDataset.with_format

A stream could not ask for a dtype or a device, as a Dataset can.
FormattingConfig now carries the keywords to each formatter, so they outlive
later steps. Concatenated streams keep their format if the keywords agree."""

_KEYWORDS = """**format_kwargs (additional keyword arguments):
    Passed to the function that makes each array, such as `dtype` or `device` for `torch.tensor`."""
_FORMATTER_MAKERS = {
    "MappedExamplesIterable._iter": "self.formatting",
    "MappedExamplesIterable._iter_arrow": "self.formatting",
    "FormattedExamplesIterable.__iter__": "self.formatting",
    "IterableDataset._iter_pytorch": "self._formatting",
    "IterableDataset.__iter__": "self._formatting",
    "IterableDataset.iter": "self._formatting",
}

_lines = partial(edits.lines_of, release.PAYLOAD / "standalone.py")


def _flatten_in_arrow(patch: Patch) -> None:
    place = "arrow_dataset:Dataset.flatten_indices"
    patch.add_to_decorator(place, "fingerprint_transform", 'version="2.0.0"')
    patch.start_with(place, _lines("in_flatten_indices"))
    patch.substitute(place, "self.map(", "dataset.map(")
    patch.add_tests("tests/test_flatten_indices.py")


def _iterate_in_batches(patch: Patch) -> None:
    patch.add_import("arrow_dataset", "from .features.features import _ArrayXD, require_decoding")
    patch.start_with("arrow_dataset:Column", "\n\n" + _lines("in_column"))
    patch.start_with("arrow_dataset:Column.__iter__", _lines("in_column_iter"))
    patch.add_methods("arrow_dataset:Column.__iter__", _lines("_can_read_in_batches"), _lines("_iter_in_batches"))
    patch.add_tests("tests/test_column_iteration.py")


def _carry_the_keywords(patch: Patch) -> None:
    config = "iterable_dataset:FormattingConfig"
    patch.add_import("iterable_dataset", "from .formatting import Formatter")
    patch.add_after_block(config, "Optional[str]", _lines("in_formatting_config"))
    patch.add_methods(f"{config}.is_tensor", _lines("make_formatter"))
    for function, owner in _FORMATTER_MAKERS.items():
        call = rf"get_formatter\(\s*{owner}\.format_type(,\s*)?"
        edits.substitute(patch.source("iterable_dataset"), function, call, f"{owner}.make_formatter(")
    makers = ", ".join(f"`{function}`" for function in _FORMATTER_MAKERS)
    patch.describe(config, f"These call it in place of `get_formatter`: {makers}.")

    with_format = "iterable_dataset:IterableDataset.with_format"
    patch.add_parameter(with_format, "**format_kwargs", _KEYWORDS)
    patch.substitute(with_format, "FormattingConfig(format_type=type)", "formatting")
    patch.add_after(with_format, "get_format_type_from_alias", _lines("in_with_format"))
    edits.substitute(*patch.locate(with_format), r" *# TODO.*format_kwargs\n", "")

    batch = "iterable_dataset:IterableDataset.batch"
    patch.start_with(batch, _lines("in_batch"))
    edits.substitute(*patch.locate(batch), r"(with_format\(self\._formatting.*)\)", r"\1, **format_kwargs)")
    patch.describe(batch, "The two calls of `with_format` that restore the format pass `**format_kwargs`.")

    joining = "iterable_dataset:_concatenate_iterable_datasets"
    patch.add_after(joining, "format_type_set =", _lines("in_concatenate"))
    patch.substitute(joining, "len(format_type_set) == 1", "len(format_type_set) == 1 and has_same_kwargs")
    patch.substitute(joining, "=format_type)", "=format_type, format_kwargs=all_format_kwargs[0])")

    for_splits = "dataset_dict:IterableDatasetDict.with_format"
    patch.add_parameter(for_splits, "**format_kwargs", _KEYWORDS)
    patch.substitute(for_splits, "(type=type)", "(type=type, **format_kwargs)")
    patch.add_tests("tests/test_stream_keywords.py")


COMMITS = (
    Commit(_FLATTEN_INDICES, _flatten_in_arrow, "flatten-indices"),
    Commit(_COLUMN_ITERATION, _iterate_in_batches, "column-iteration"),
    Commit(_STREAM_KEYWORDS, _carry_the_keywords, "stream-keywords"),
)
