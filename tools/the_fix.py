"""The four commits of the pull request. Their lines are in `payload/speed.py` and `payload/declared.py`."""

import ast
import shutil
from functools import partial
from pathlib import Path

from . import edits, release


FIRST_TESTS = "tests/test_numpy_extractor.py"
TESTS = "tests/test_declared_dtypes.py"
PAGE = "docs/source/declared_dtypes.md"

FIXED_COSTS = """Cut the fixed costs of a formatted read

The four tensor formatters went through map_nested, which sets up a progress
bar for each dict. The torch formatter called np.issubdtype twice for each row
of tokens. A shuffled batch looked its indices up one by one, and sliced its
rows with NumPy's ints. No result changes."""
FAST_PATH = """Convert columns of numbers to NumPy without a Python list

NumpyArrowExtractor makes a Python object of each row, and then stacks them.
Flat columns, lists of one length and ArrayXD of a fixed shape now go to
NumPy in one copy, and short ragged lists in one call. Nulls and other types
take the old path.

Results are the same, except that a column of numbers, bools or strings with
no rows keeps its kind and its declared shape. It was a flat float array."""
BEHIND_A_FLAG = """Keep the declared dtypes in the tensor formats, behind a flag

The four formatters cast each int to int64 and each float to float32. With
config.LEGACY_DTYPES off (HF_DATASETS_LEGACY_DTYPES=0), numbers keep the
dtype that their feature declares, and lists of lists take the fast path.
Token columns stay int64, and so do narrow ints in the function of a map.

The flag is on by default, so no result changes."""
NEW_DEFAULT = """Return the declared dtypes by default

This is the change announced for 3.0, which no release has made yet. The
tests that pinned the casts now expect the declared dtypes."""

_FORMATTERS = {"np": "NumpyFormatter", "torch": "TorchFormatter", "jax": "JaxFormatter", "tf": "TFFormatter"}
_KINDS = {"character": "SU", "integer": "ium"}  # NumPy counts durations among the integers
_OPT_IN = "To turn this on, set `HF_DATASETS_LEGACY_DTYPES=0`, or `datasets.config.LEGACY_DTYPES = False`."
_OPT_OUT = "To get the casts back, set `HF_DATASETS_LEGACY_DTYPES=1`, or `datasets.config.LEGACY_DTYPES = True`."

_speed = partial(edits.lines_of, release.PAYLOAD / "speed.py")
_declared = partial(edits.lines_of, release.PAYLOAD / "declared.py")


def _source(fork: Path, module: str) -> Path:
    return fork / "src" / "datasets" / f"{module}.py"


def _add_to_module(file: Path, *parts: str) -> None:
    edits.insert(file, edits.find(file, "BaseArrowExtractor").lineno - 1, "\n\n\n".join(parts) + "\n\n")


def _add_methods(file: Path, after: str, *methods: str) -> None:
    edits.insert_after(file, edits.find(file, after), "\n\n" + "\n\n".join(methods))


def _choice_of_dtype(file: Path, formatter: str) -> ast.stmt:
    statements: list[ast.stmt] = edits.find(file, f"{formatter}._tensorize").body
    return next(each for each in statements if "np.floating" in ast.unparse(each))


def cut_the_fixed_costs(fork: Path) -> None:
    file = _source(fork, "formatting/formatting")
    edits.put_in_place(file, [edits.find(file, "TensorFormatter.recursive_tensorize")], _speed("recursive_tensorize"))
    query = edits.find(file, "_query_table_with_indices_mapping").body
    edits.put_in_place(file, query[-2:], _speed("in_query_with_indices"))
    for_ranges = [each for each in query[:-2] if "range" in ast.unparse(each)]
    edits.put_in_place(file, for_ranges, "")
    for prefix, name in _FORMATTERS.items():
        file = _source(fork, f"formatting/{prefix}_formatter")
        edits.put_in_place(file, [edits.find(file, f"{name}.recursive_tensorize")], "")
    file = _source(fork, "formatting/torch_formatter")
    for base, kinds in _KINDS.items():
        asking = rf"np\.issubdtype\(value\.dtype, np\.{base}\)"
        edits.substitute(file, "TorchFormatter._tensorize", asking, f'value.dtype.kind in "{kinds}"')
    file = _source(fork, "table")
    edits.put_in_place(file, edits.find(file, "IndexedTableMixin.fast_gather").body[-1:], _speed("in_fast_gather"))


def add_the_fast_path(fork: Path) -> None:
    file = _source(fork, "formatting/formatting")
    edits.add_import(file, "import pyarrow.compute as pc")
    _add_to_module(file, *map(_speed, ["_list_dims", "_column_to_numpy"]))
    edits.start_with(file, "NumpyArrowExtractor._arrow_array_to_numpy", _speed("in_arrow_array_to_numpy"))
    shutil.copy(release.PAYLOAD / Path(FIRST_TESTS).name, fork / FIRST_TESTS)


def _edit_formatting(file: Path) -> None:
    edits.add_import(file, "import copy")
    edits.add_import(file, "from .. import config")
    refusal = next(each for each in edits.find(file, "_column_to_numpy").body if "not is_number" in ast.unparse(each))
    edits.put_in_place(file, [refusal], _declared("in_column_to_numpy"))
    constants = "\n".join(map(_declared, ["NARROW_TYPES", "_TOKEN_COLUMNS"]))
    _add_to_module(file, constants, _declared("_declared_dtype"), _declared("_with_dtype"))
    for method in ("extract_column", "extract_batch"):
        edits.substitute(file, f"NumpyArrowExtractor.{method}", "_arrow_array_to_numpy", "_extract")
    _add_methods(file, "NumpyArrowExtractor.extract_batch", _declared("_extract"))
    edits.start_with(file, "Formatter", _declared("in_formatter") + "\n\n")
    walk = "TensorFormatter.recursive_tensorize"
    edits.put_in_place(file, [edits.statement_with(file, walk, ".items()")], _declared("in_recursive_tensorize"))
    _add_methods(file, walk, *map(_declared, ["casting", "_keeps_dtype", "python_tensorizer"]))


def _edit_formatters(fork: Path) -> None:
    """The original casts stay where they are, and are cleared afterwards."""
    for prefix, name in _FORMATTERS.items():
        file = _source(fork, f"formatting/{prefix}_formatter")
        lines = _declared("in_numpy_tensorize" if prefix == "np" else "in_tensorize")
        edits.insert_after(file, _choice_of_dtype(file, name), lines)
    file = _source(fork, "formatting/np_formatter")
    edits.start_with(file, "NumpyFormatter._tensorize", _declared("in_numpy_scalars"))


def _edit_streams(file: Path) -> None:
    edits.add_import(file, "from .formatting.formatting import NARROW_TYPES")
    for function, text, lines in [
        ("MappedExamplesIterable.__init__", "self.ex_iterable =", "in_mapped_init"),
        ("FormattedExamplesIterable.__iter__", "format_dict = ", "in_formatted_rows"),
        ("MappedExamplesIterable._iter", "format_dict = formatter.", "in_mapped_iter"),
        ("IterableDataset.iter", "format_dict = formatter.", "in_stream_iter"),
    ]:
        edits.insert_after(file, edits.statement_with(file, function, text), _declared(lines))
    rows = edits.find(file, "FormattedExamplesIterable.__iter__")
    edits.insert_after(file, rows.body[0], _declared("in_formatted_iter"))
    edits.start_with(file, "FormattedExamplesIterable", _declared("in_formatted_class") + "\n\n")


def add_behind_the_flag(fork: Path) -> None:
    edits.append(_source(fork, "config"), f"\n{_declared('in_config')}\n")
    _edit_formatting(_source(fork, "formatting/formatting"))
    _edit_formatters(fork)
    _edit_streams(_source(fork, "iterable_dataset"))
    edits.start_with(_source(fork, "fingerprint"), "format_kwargs_for_fingerprint", _declared("in_fingerprint"))
    file = _source(fork, "arrow_dataset")
    edits.add_import(file, "from .formatting.formatting import NARROW_TYPES")
    making = edits.statement_with(file, "Dataset._map_single", "input_formatter =")
    edits.insert_after(file, making, _declared("in_map_single"))
    shutil.copy(release.PAYLOAD / Path(TESTS).name, fork / TESTS)
    edits.write(fork / PAGE, edits.read(release.PAYLOAD / "declared_dtypes.md"))
    edits.replace(fork / PAGE, _OPT_OUT, _OPT_IN)


def change_the_default(fork: Path) -> None:
    edits.replace(_source(fork, "config"), '"HF_DATASETS_LEGACY_DTYPES", "1"', '"HF_DATASETS_LEGACY_DTYPES", "0"')
    edits.replace(fork / PAGE, _OPT_IN, _OPT_OUT)
    tests = fork / "tests" / "test_formatting.py"
    edits.substitute(tests, "ArrowExtractorTest.test_numpy_extractor_nested", r"\bobject\b", "np.float64")
    for library in ("torch", "tf"):
        edits.substitute(tests, f"FormatterTest.test_{library}_formatter", "float32", "float64")
        name = f"test_{library}_formatter_sets_default_dtypes"
        patch = '    monkeypatch.setattr("datasets.config.LEGACY_DTYPES", True)'
        edits.substitute(tests, name, r"^(def .*)\):", rf"\1, monkeypatch):\n{patch}")
