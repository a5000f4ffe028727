"""The three commits of the pull request: a fast path, declared dtypes behind a flag, and the change of default."""

import ast
import shutil
from pathlib import Path

from . import edits, release


FIRST_TESTS = "tests/test_numpy_extractor.py"
TESTS = "tests/test_declared_dtypes.py"
PAGE = "docs/source/declared_dtypes.md"
_FORMATTING = "src/datasets/formatting/formatting.py"
_EXTRACT = "NumpyArrowExtractor._arrow_array_to_numpy"

FAST_PATH = """Convert columns of numbers to NumPy without a Python list

NumpyArrowExtractor makes a Python object of each row, and then stacks them.
Flat columns, lists of one length and ArrayXD of a fixed shape now go to
NumPy in one copy. Nulls, ragged lists and other types take the old path.

Results are the same, except that a column of numbers, bools or strings with
no rows keeps its dtype and shape. It was a flat float array."""
BEHIND_A_FLAG = """Keep the declared dtypes in the tensor formats, behind a flag

The four formatters cast each int to int64 and each float to float32. With
config.LEGACY_DTYPES off (HF_DATASETS_LEGACY_DTYPES=0), numbers keep the
dtype that their feature declares, and lists of lists take the fast path.
Token columns stay int64.

The flag is on by default, so no result changes."""
NEW_DEFAULT = """Return the declared dtypes by default

This is the change announced for 3.0, which no release has made yet. The
tests that pinned the casts now expect the declared dtypes."""

_CONVERSION = '''def _list_dims(pa_type: pa.DataType) -> tuple[list[int], pa.DataType]:
    """The length that each level of lists declares (0 where it is open), and the type of the values within."""
    if pa.types.is_list(pa_type) or pa.types.is_large_list(pa_type) or pa.types.is_fixed_size_list(pa_type):
        dims, value_type = _list_dims(pa_type.value_type)
        return [getattr(pa_type, "list_size", 0), *dims], value_type
    return [], pa_type


def _column_to_numpy(column: pa.ChunkedArray) -> Optional[np.ndarray]:
    """A new array of numbers that have no nulls and one shape, or of an empty column. None for the others."""
    is_array = isinstance(column.type, _ArrayXDExtensionType)
    dims, value_type = _list_dims(column.type.storage_type if is_array else column.type)
    if is_array:
        dims = [max(size or 0, 0) for size in column.type.shape]
    if len(column) == 0 and (pa.types.is_string(value_type) or pa.types.is_large_string(value_type)):
        return np.empty([0, *dims], str)
    if not (pa.types.is_integer(value_type) or pa.types.is_floating(value_type) or pa.types.is_boolean(value_type)):
        return None
    if len(column) == 0:
        return np.empty([0, *dims], value_type.to_pandas_dtype())
    if len(column) == 1 and len(dims) == 1:  # one list is converted sooner than it is measured
        return None
    shape = [len(column)]
    if is_array and all(dims):
        shape += dims
        column = column.cast(column.type.storage_type)
    elif is_array or len(dims) > 1:
        return None
    for level in range(len(dims)):
        if column.null_count:
            return None
        if level == len(shape) - 1:  # the rows decide this length
            lengths = pc.min_max(pc.list_value_length(column)).as_py()
            if lengths["min"] != lengths["max"]:
                return None
            shape.append(lengths["max"] or 0)
        column = pc.list_flatten(column)
    if column.null_count:
        return None
    chunks = [chunk.to_numpy(zero_copy_only=False) for chunk in column.chunks]
    return np.concatenate(chunks or [np.empty(0, value_type.to_pandas_dtype())]).reshape(shape)
'''
_FIRST_STEP = """
if isinstance(pa_array, pa.ChunkedArray) and (values := _column_to_numpy(pa_array)) is not None:
    return values
"""

_FLAG = """
# Cast ints to int64 and floats to float32 in the tensor formats, whatever their features declare
LEGACY_DTYPES = os.environ.get("HF_DATASETS_LEGACY_DTYPES", "{}").upper() in ENV_VARS_TRUE_VALUES
"""
_OPT_IN = "To turn this on, set `HF_DATASETS_LEGACY_DTYPES=0`, or `datasets.config.LEGACY_DTYPES = False`."
_OPT_OUT = "To get the casts back, set `HF_DATASETS_LEGACY_DTYPES=1`, or `datasets.config.LEGACY_DTYPES = True`."
_ONE_LEVEL = "is_array or len(dims) > 1:"
_ANY_LEVELS = "is_array or (len(dims) > 1 and config.LEGACY_DTYPES):"
_DECLARED = '''# The writer narrows these to save disk. Nobody declared the narrow type, and models refuse it.
_TOKEN_COLUMNS = dict.fromkeys(["attention_mask", "token_type_ids", "special_tokens_mask"], "int8")
_TOKEN_COLUMNS["input_ids"] = "int32"


def _declared_dtype(field: pa.Field) -> Optional[np.dtype]:
    """The dtype that a column's numbers are read as. None for other values, and under `config.LEGACY_DTYPES`."""
    value_type = _list_dims(getattr(field.type, "storage_type", field.type))[1]
    if config.LEGACY_DTYPES or not (pa.types.is_integer(value_type) or pa.types.is_floating(value_type)):
        return None
    return np.dtype("int64" if _TOKEN_COLUMNS.get(field.name) == str(value_type) else value_type.to_pandas_dtype())


def _with_dtype(value, dtype: Optional[np.dtype]):
    """The numbers within `value` in this dtype, apart from those that an int dtype would change."""
    if dtype is None or not isinstance(value, (int, float, list, np.number, np.ndarray)):
        return value
    if isinstance(value, list):
        return [_with_dtype(item, dtype) for item in value]
    array = np.asarray(value)
    if array.dtype == object and array.ndim > 0:
        return np.frompyfunc(partial(_with_dtype, dtype=dtype), 1, 1)(array)
    if array.dtype.kind not in ("iuf" if dtype.kind == "f" else "iu"):
        return value
    cast = array.astype(dtype, copy=False)
    return cast[()] if dtype.kind == "f" or np.can_cast(array.dtype, dtype) or (cast == array).all() else value
'''
_EXTRACT_FIELD = """

def _extract(self, pa_table: pa.Table, name: str) -> np.ndarray:
    values = self._arrow_array_to_numpy(pa_table[name])
    # Tokens are widened, and the null rows of an ArrayXD arrive as float64.
    if name in _TOKEN_COLUMNS or isinstance(pa_table[name].type, _ArrayXDExtensionType):
        return _with_dtype(values, _declared_dtype(pa_table.field(name)))
    return values
"""
_STILL_CAST = """
# The NumPy types that a tensor format casts to int64 or float32 even with `config.LEGACY_DTYPES` off
still_cast: tuple[type, ...] = ()
"""
_KEEPS_DTYPE = """

def _keeps_dtype(self, value) -> bool:
    if config.LEGACY_DTYPES or not isinstance(value, (np.number, np.ndarray)):
        return False
    return value.dtype.kind in "iuf" and not issubclass(value.dtype.type, self.still_cast)
"""
_NO_CAST = """
if self._keeps_dtype(value):
    default_dtype = {}
"""
_NO_CAST_IN_NUMPY = """
if self._keeps_dtype(value) and value.dtype != default_dtype["dtype"]:
    default_dtype = {}
    value = np.require(value, requirements="W")  # the cast made a copy, which callers may write to
"""
_SALT = """
if not config.LEGACY_DTYPES and getattr(func, "__module__", None) == "datasets.arrow_dataset":
    dataset = args[0] if args else kwargs.get("shard", kwargs.get("self"))
    has_tensors = getattr(dataset, "_format_type", None) in ("numpy", "torch", "jax", "tensorflow")
    if has_tensors and func.__name__ in ("_map_single", "filter", "flatten_indices", "batch"):
        kwargs = {**kwargs, "declared_dtypes": True}  # what was cached before may hold rounded values
"""
_FLOAT16 = "input_formatter.still_cast = (np.float16,)  # Arrow would store [0, np.float16(0.5)] as ints"
_STREAM_DTYPES = """
features = self.features or self.ex_iterable.features
# These rows may go to a `map`, which cannot store float16. With no features, Python rows have no dtype.
formatter.still_cast = (np.float16,) if features or self.ex_iterable.iter_arrow else (np.number,)
dtypes = {field.name: _declared_dtype(field) for field in features.type} if features else {}
"""
_STREAM_ROW = """
example = {name: _with_dtype(value, dtypes.get(name)) for name, value in example.items()}
"""
_STREAM_BATCH = """
if format_dict and not self.features:
    formatter.still_cast = (np.number,)
"""


def _add_function(file: Path, code: str) -> None:
    edits.insert(file, edits.find(file, "BaseArrowExtractor").lineno - 1, code + "\n")


def add_the_fast_path(fork: Path) -> None:
    file = fork / _FORMATTING
    edits.add_import(file, "import pyarrow.compute as pc")
    _add_function(file, _CONVERSION)
    edits.start_with(file, _EXTRACT, _FIRST_STEP)
    shutil.copy(release.PAYLOAD / Path(FIRST_TESTS).name, fork / FIRST_TESTS)


def _edit_extraction(file: Path) -> None:
    edits.add_import(file, "from .. import config")
    edits.replace(file, _ONE_LEVEL, _ANY_LEVELS)
    _add_function(file, _DECLARED)
    for method in ("extract_column", "extract_batch"):
        pattern = r"_arrow_array_to_numpy\(pa_table\[(.*?)\]\)"
        edits.substitute(file, f"NumpyArrowExtractor.{method}", pattern, r"_extract(pa_table, \1)")
    edits.insert_after(file, edits.find(file, "NumpyArrowExtractor.extract_batch"), _EXTRACT_FIELD)
    edits.start_with(file, "Formatter", _STILL_CAST + "\n")
    edits.insert_after(file, edits.find(file, "TensorFormatter.recursive_tensorize"), _KEEPS_DTYPE)


def _edit_formatter(file: Path, name: str) -> None:
    """The original casts stay where they are, and are cleared afterwards."""
    statements = edits.find(file, f"{name}._tensorize").body
    choice = next(each for each in statements if "np.integer" in ast.unparse(each))
    edits.insert_after(file, choice, _NO_CAST_IN_NUMPY if name == "NumpyFormatter" else _NO_CAST)


def _edit_streams(file: Path) -> None:
    edits.add_import(file, "from .formatting.formatting import _declared_dtype, _with_dtype")
    rows = "FormattedExamplesIterable.__iter__"
    edits.insert_before(file, edits.statement_with(file, rows, "= format_dict(example)"), _STREAM_ROW)
    edits.insert_before(file, edits.find(file, rows).body[-1], _STREAM_DTYPES)
    edits.insert_before(file, edits.statement_with(file, "IterableDataset.iter", "iterator = iter("), _STREAM_BATCH)


def add_behind_the_flag(fork: Path) -> None:
    source = fork / "src" / "datasets"
    edits.append(source / "config.py", _FLAG.format(1))
    _edit_extraction(fork / _FORMATTING)
    for prefix, name in {"np": "Numpy", "torch": "Torch", "jax": "Jax", "tf": "TF"}.items():
        _edit_formatter(source / "formatting" / f"{prefix}_formatter.py", f"{name}Formatter")
    _edit_streams(source / "iterable_dataset.py")
    edits.start_with(source / "fingerprint.py", "format_kwargs_for_fingerprint", _SALT)
    file = source / "arrow_dataset.py"
    edits.insert_after(file, edits.statement_with(file, "Dataset._map_single", "input_formatter ="), _FLOAT16)
    shutil.copy(release.PAYLOAD / Path(TESTS).name, fork / TESTS)
    edits.write(fork / PAGE, edits.read(release.PAYLOAD / "declared_dtypes.md"))
    edits.replace(fork / PAGE, _OPT_OUT, _OPT_IN)


def change_the_default(fork: Path) -> None:
    edits.replace(fork / "src" / "datasets" / "config.py", _FLAG.format(1), _FLAG.format(0))
    edits.replace(fork / PAGE, _OPT_IN, _OPT_OUT)
    tests = fork / "tests" / "test_formatting.py"
    edits.substitute(tests, "ArrowExtractorTest.test_numpy_extractor_nested", r"\bobject\b", "np.float64")
    for library in ("torch", "tf"):
        edits.substitute(tests, f"FormatterTest.test_{library}_formatter", "float32", "float64")
        name = f"test_{library}_formatter_sets_default_dtypes"
        patch = '    monkeypatch.setattr("datasets.config.LEGACY_DTYPES", True)'
        edits.substitute(tests, name, r"^(def .*)\):", rf"\1, monkeypatch):\n{patch}")
