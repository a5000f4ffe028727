"""The three pull requests that build on each other, from the lines in `payload/speed.py` and `declared.py`."""

import ast
import textwrap
from functools import partial

from . import edits, release
from .patch import Commit, Patch


FIRST_TAG, SECOND_TAG, LAST_TAG = "pull-request-1", "pull-request-2", "pull-request"
QUERY_TESTS = "tests/test_formatted_reads.py"
EXTRACTOR_TESTS = "tests/test_numpy_extractor.py"
EMPTY_TESTS = "tests/test_empty_columns.py"
DTYPE_TESTS = "tests/test_declared_dtypes.py"
TESTS = (QUERY_TESTS, EXTRACTOR_TESTS, EMPTY_TESTS, DTYPE_TESTS)
PAGE = "docs/source/declared_dtypes.md"

_FIXED_COSTS = """Cut the fixed costs of a formatted read

The four tensor formatters went through map_nested, which sets up a progress
bar for each dict. The numpy and torch formatters called np.issubdtype up to
three times for each row. A shuffled batch looked its indices up one by one,
and sliced its rows with NumPy's ints.

No result changes. Lists of negative or uint64 keys, which failed on a
shuffled dataset, now work as on any other."""
_FAST_PATH = """Convert columns of numbers to NumPy without a Python list

NumpyArrowExtractor made a Python object of each row, and then stacked them.
Flat columns, lists of one length and ArrayXD of a fixed shape now go to
NumPy in one copy, and ragged lists in one call for each chunk. Null rows and
other types take the old path. No result changes."""
_EMPTY_COLUMN = """Give an empty column its type and its declared shape

A column with no rows was a flat array of floats, whatever its feature.
Numbers, bools and strings now keep their kind, and their shape where the
feature fixes it."""
_BEHIND_A_FLAG = """Keep the declared dtypes in the tensor formats, behind a flag

The four formatters cast each int to int64 and each float to float32. With
config.LEGACY_DTYPES off (HF_DATASETS_LEGACY_DTYPES=0), numbers keep the
dtype that their feature declares, and lists of lists take the fast path.
Ints stay int64 in token columns, in the function of a map or filter, and in
a stream of Python rows.

The flag is on by default, so no result changes."""
_NEW_DEFAULT = """Return the declared dtypes by default

This is a breaking change, for a major release. The tests that pinned the
casts now expect the declared dtypes, or turn the flag on."""

_FORMATTING = "formatting/formatting"
_FORMATTERS = {
    "numpy": "formatting/np_formatter:NumpyFormatter",
    "torch": "formatting/torch_formatter:TorchFormatter",
    "jax": "formatting/jax_formatter:JaxFormatter",
    "tensorflow": "formatting/tf_formatter:TFFormatter",
}
_KINDS = {"character": 'in "SU"', "integer": 'in "ium"', "floating": '== "f"'}  # NumPy counts durations as integers
_OPT_IN = "To turn this on, set `HF_DATASETS_LEGACY_DTYPES=0`, or `datasets.config.LEGACY_DTYPES = False`."
_OPT_OUT = "To get the casts back, set `HF_DATASETS_LEGACY_DTYPES=1`, or `datasets.config.LEGACY_DTYPES = True`."
_SALT = """salt (:obj:`Callable`, optional): function of the dataset that returns more values to hash, for a transform
    whose result depends on something else than its arguments."""

_speed = partial(edits.lines_of, release.PAYLOAD / "speed.py")
_declared = partial(edits.lines_of, release.PAYLOAD / "declared.py")


def _share_the_walk_over_dicts(patch: Patch) -> None:
    shared = f"{_FORMATTING}:TensorFormatter.recursive_tensorize"
    patch.replace_statement(shared, "NotImplementedError", _speed("in_recursive_tensorize"))
    patch.add_methods(shared, _speed("_tensorize_fields"), _speed("_recursive_tensorize"))
    for formatter in _FORMATTERS.values():
        file, name = patch.locate(formatter)
        edits.put_in_place(file, [edits.find(file, f"{name}.recursive_tensorize")], "")
    patch.describe(shared, "The four formatters inherit it, and lose their own.")


def _look_indices_up_at_once(patch: Patch) -> None:
    place = f"{_FORMATTING}:_query_table_with_indices_mapping"
    file, name = patch.locate(place)
    body = edits.find(file, name).body
    edits.put_in_place(file, body[-2:], _speed("in_query_with_indices"))
    edits.put_in_place(file, [each for each in body[:-2] if "range" in ast.unparse(each)], "")
    patch.describe(place, "In place of the branches for slices, ranges and lists:", _speed("in_query_with_indices"))
    patch.replace_statement("table:IndexedTableMixin.fast_gather", "from_batches", _speed("in_fast_gather"))


def _cut_the_fixed_costs(patch: Patch) -> None:
    _share_the_walk_over_dicts(patch)
    _look_indices_up_at_once(patch)
    for format in ("numpy", "torch"):
        for base, comparison in _KINDS.items():
            asking = f"np.issubdtype(value.dtype, np.{base})"
            patch.substitute(f"{_FORMATTERS[format]}._tensorize", asking, f"value.dtype.kind {comparison}")
    patch.add_tests(QUERY_TESTS)


def _add_the_fast_path(patch: Patch) -> None:
    checks = map(_speed, ["_LIST_TYPES", "_is_number", "_unwrap_lists", "_has_fast_path"])
    cases = map(_speed, ["_regular_column_to_numpy", "_ragged_column_to_numpy", "_column_to_numpy"])
    patch.add_import(_FORMATTING, "import pyarrow.compute as pc")
    patch.add_above(f"{_FORMATTING}:BaseArrowExtractor", *checks, *cases)
    patch.start_with(f"{_FORMATTING}:NumpyArrowExtractor._arrow_array_to_numpy", _speed("in_arrow_array_to_numpy"))
    patch.add_tests(EXTRACTOR_TESTS)


def _type_the_empty_column(patch: Patch) -> None:
    patch.add_above(f"{_FORMATTING}:_regular_column_to_numpy", _speed("_empty_column_to_numpy"))
    place = f"{_FORMATTING}:_column_to_numpy"
    file, name = patch.locate(place)
    edits.put_in_place(file, edits.block_with(file, name, "len(column) == 0").body, _speed("in_empty_case"))
    patch.describe(place, "If the column has no rows:", _speed("in_empty_case"))
    patch.add_tests(EMPTY_TESTS)


def _share_the_token_columns(patch: Patch) -> None:
    place = "arrow_writer:OptimizedTypedSequence.__init__"
    local, constant = "optimized_int_type_by_col", "OPTIMIZED_INT_TYPE_BY_COL"
    file, name = patch.locate(place)
    statement = edits.statement_with(file, name, f"{local} =")
    lines = edits.read(file).split("\n")[statement.lineno - 1 : statement.end_lineno]
    edits.put_in_place(file, [statement], "")
    above_class = edits.find(file, "OptimizedTypedSequence").lineno - 1
    edits.insert(file, above_class, textwrap.dedent("\n".join(lines)) + "\n\n")
    edits.replace(file, local, constant)
    patch.describe(place, f"Its table `{local}` becomes the module's constant `{constant}`.")
    patch.add_import(_FORMATTING, f"from ..arrow_writer import {constant}")


def _keep_dtypes_in_formatters(patch: Patch) -> None:
    """The casts stay where they are, and are called off afterwards."""
    patch.add_import(_FORMATTING, "import copy")
    patch.add_import(_FORMATTING, "from .. import config")
    patch.add_above(f"{_FORMATTING}:_has_fast_path", _declared("_may_have_nulls"))
    patch.add_after_block(f"{_FORMATTING}:_has_fast_path", "_ArrayXDExtensionType", _declared("in_has_fast_path"))
    extractor = f"{_FORMATTING}:NumpyArrowExtractor"
    for method in ("extract_column", "extract_batch"):
        patch.substitute(f"{extractor}.{method}", "_arrow_array_to_numpy", "_extract")
    patch.add_methods(f"{extractor}.extract_batch", _declared("_extract"))
    patch.start_with(f"{_FORMATTING}:Formatter", _declared("in_formatter") + "\n\n")
    patch.add_methods(f"{_FORMATTING}:Formatter.__call__", _declared("widening"))
    walk = f"{_FORMATTING}:TensorFormatter._tensorize_fields"
    patch.replace_statement(walk, ".items()", _declared("in_tensorize_fields"))
    patch.add_after_block(walk, "_for_field", _declared("in_tensorize_list"))
    patch.add_methods(walk, *map(_declared, ["_for_field", "_keeps_dtype", "_stack_mixed_floats"]))
    patch.add_import(_FORMATTING, "import sys")
    patch.add_above(f"{_FORMATTING}:BaseArrowExtractor", _declared("_is_float"), _declared("_cast_float"))
    for format, formatter in _FORMATTERS.items():
        lines = _declared("in_numpy_tensorize" if format == "numpy" else "in_tensorize")
        patch.add_after_block(f"{formatter}._tensorize", ".float32", lines)


def _widen_for_functions_and_python_rows(patch: Patch) -> None:
    patch.add_after("arrow_dataset:Dataset._map_single", "input_formatter =", _declared("in_map_single"))
    patch.add_import("iterable_dataset", "from .formatting.formatting import _cast_float, _is_float, _unwrap_lists")
    helpers = map(_declared, ["_float_dtypes", "_with_float_dtype", "_with_float_dtypes"])
    patch.add_above("iterable_dataset:FormattedExamplesIterable", *helpers)
    rows = "iterable_dataset:FormattedExamplesIterable.__iter__"
    patch.add_after_block(rows, "get_formatter", _declared("in_formatted_iter"))
    patch.add_after(rows, "format_dict =", _declared("in_formatted_rows"))
    file, name = patch.locate(rows)
    typing_step = edits.statement_with(file, name, "if self.features and")
    edits.insert_after(file, typing_step, _declared("in_formatted_row"))
    patch.describe(rows, "Before a Python row is formatted:", _declared("in_formatted_row"))
    for stacking in ("MappedExamplesIterable._iter", "IterableDataset.iter"):
        patch.substitute(f"iterable_dataset:{stacking}", ".recursive_tensorize", ".widening().recursive_tensorize")


def _salt_what_stores_formatted_values(patch: Patch) -> None:
    patch.add_parameter("fingerprint:fingerprint_transform", "salt: Optional[Callable] = None", _SALT)
    wrapper = "fingerprint:fingerprint_transform._fingerprint.wrapper"
    patch.add_after_block(wrapper, "args[0]", "\n\n" + _declared("in_fingerprint_wrapper"))
    patch.add_above("arrow_dataset:Column", _declared("_formatted_values_salt"), _declared("_flattening_salt"))
    patch.add_after("arrow_dataset:Dataset.map", "format_kwargs_for_fingerprint", _declared("in_map"))
    for method in ("filter", "flatten_indices", "add_column"):
        salt = "_flattening_salt" if method == "add_column" else "_formatted_values_salt"
        patch.add_to_decorator(f"arrow_dataset:Dataset.{method}", "fingerprint_transform", f"salt={salt}")


def _add_behind_the_flag(patch: Patch) -> None:
    edits.append(patch.source("config"), f"\n{_declared('in_config')}\n")
    patch.describe("config", "New:", _declared("in_config"))
    _share_the_token_columns(patch)
    _keep_dtypes_in_formatters(patch)
    _widen_for_functions_and_python_rows(patch)
    _salt_what_stores_formatted_values(patch)
    edits.write(patch.fork / PAGE, edits.read(release.PAYLOAD / "declared_dtypes.md"))
    edits.replace(patch.fork / PAGE, _OPT_OUT, _OPT_IN)
    patch.paragraphs["Docs"] = [f"[`{PAGE}`](../tools/payload/declared_dtypes.md) is new."]
    patch.add_tests(DTYPE_TESTS)


def _change_the_default(patch: Patch) -> None:
    edits.replace(patch.source("config"), '"HF_DATASETS_LEGACY_DTYPES", "1"', '"HF_DATASETS_LEGACY_DTYPES", "0"')
    patch.describe("config", 'The default of `HF_DATASETS_LEGACY_DTYPES` becomes `"0"`.')
    edits.replace(patch.fork / PAGE, _OPT_IN, _OPT_OUT)
    tests = patch.fork / "tests" / "test_formatting.py"
    edits.substitute(tests, "ArrowExtractorTest.test_numpy_extractor_nested", r"\bobject\b", "np.float64")
    for library in ("torch", "tf"):
        edits.substitute(tests, f"FormatterTest.test_{library}_formatter", "float32", "float64")
        name = f"test_{library}_formatter_sets_default_dtypes"
        turning_on = '    monkeypatch.setattr("datasets.config.LEGACY_DTYPES", True)'
        edits.substitute(tests, name, r"^(def .*)\):", rf"\1, monkeypatch):\n{turning_on}")
    patch.paragraphs["Tests"] = [
        "In `tests/test_formatting.py`, three tests expect float64, and two turn the flag on."
    ]


COMMITS = (
    Commit(_FIXED_COSTS, _cut_the_fixed_costs),
    Commit(_FAST_PATH, _add_the_fast_path),
    Commit(_EMPTY_COLUMN, _type_the_empty_column, FIRST_TAG),
    Commit(_BEHIND_A_FLAG, _add_behind_the_flag, SECOND_TAG),
    Commit(_NEW_DEFAULT, _change_the_default, LAST_TAG),
)
