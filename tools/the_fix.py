"""The two commits of the pull request: the fix behind a flag, and then the change of default."""

import re
import shutil
import textwrap
from pathlib import Path

from . import edits, release


SOURCE = release.PACKAGE / "formatting.py"
TESTS, PAGE = "tests/test_declared_dtypes.py", "docs/source/declared_dtypes.md"
FIX = """Keep the declared dtypes in the tensor formats, behind a flag

NumpyArrowExtractor goes through a Python list, which loses the type of an
empty column, and the four formatters then cast to int64 or float32. With
config.LEGACY_DTYPES off (HF_DATASETS_LEGACY_DTYPES=0), primitive columns go
to NumPy in one copy and keep their dtype. Token columns stay int64.

The flag is on by default, so no result changes."""
NEW_DEFAULT = """Return the declared dtypes by default

This is the change announced for 3.0, which no release has made yet. The
tests that pinned the casts now expect the declared dtypes."""

_FLAG = """
# Cast ints to int64 and floats to float32 in the tensor formats, whatever their features declare
LEGACY_DTYPES = os.environ.get("HF_DATASETS_LEGACY_DTYPES", "{}").upper() in ENV_VARS_TRUE_VALUES
"""
_OPT_IN = "To turn this on, set `HF_DATASETS_LEGACY_DTYPES=0`, or `datasets.config.LEGACY_DTYPES = False`."
_OPT_OUT = "To get the casts back, set `HF_DATASETS_LEGACY_DTYPES=1`, or `datasets.config.LEGACY_DTYPES = True`."
_COLUMN = """
if not config.LEGACY_DTYPES and (values := _column_to_numpy(pa_array)) is not None:
    return values
"""
_ALWAYS_CAST = """
# The NumPy types that a tensor format casts to int64 or float32 even with `config.LEGACY_DTYPES` off
_always_cast: tuple[type, ...] = ()
"""
_TENSOR_FORMATTER = """

def _keeps_dtype(self, value) -> bool:
    if config.LEGACY_DTYPES or not isinstance(value, (np.number, np.ndarray)):
        return False
    return value.dtype.kind in "iuf" and not issubclass(value.dtype.type, self._always_cast)

def _tensorize_column(self, values, name: str, pa_table: pa.Table):
    formatter = self
    value_type = _list_dims(pa_table.field(name).type)[1]
    if len(pa_table) == 0 and pa.types.is_temporal(value_type) and not config.LEGACY_DTYPES:
        return values  # there are no tensors of times
    # The casts are right for tokens, and for narrow floats whose null rows arrive as float64.
    is_open_float16 = value_type == pa.float16() and getattr(pa_table.field(name).type, "shape", [0])[0] is None
    if is_open_float16 or value_type in (_TOKEN_COLUMNS.get(name), pa.float32()):
        formatter = copy.copy(self)
        formatter._always_cast = (np.number,)
    return formatter.recursive_tensorize(values)

def _tensorize_columns(self, columns: dict, pa_table: pa.Table) -> dict:
    if config.LEGACY_DTYPES:
        return self.recursive_tensorize(columns)
    return {name: self._tensorize_column(values, name, pa_table) for name, values in columns.items()}
"""
_WRITABLE = """
if not config.LEGACY_DTYPES and isinstance(value, np.ndarray) and value.dtype.kind in "iuf":
    # Without a cast, it could still be a view of the Arrow data.
    return np.require(np.asarray(value, **{**default_dtype, **self.np_array_kwargs}), requirements="W")
"""
_NULL_ROW = """
dtype = numpy_arr.dtype if numpy_arr.dtype.kind == "f" and not config.LEGACY_DTYPES else np.float64
"""
_SALT = """
if not config.LEGACY_DTYPES and func.__name__ in ("_map_single", "filter", "flatten_indices"):
    dataset = args[0] if args else kwargs[next(iter(inspect.signature(func).parameters))]
    if dataset._format_type in ("numpy", "torch", "jax", "tensorflow"):
        kwargs = {**kwargs, "declared_dtypes": True}  # what was cached before may hold rounded values
"""
_WORKERS = '''

class _LegacyDtypesFlag:
    """A process pickles its `_config` for each child that it spawns, which hands on `config.LEGACY_DTYPES`."""

    def __getstate__(self):
        return {"value": config.LEGACY_DTYPES}

    def __setstate__(self, state):
        config.LEGACY_DTYPES = state["value"]


for _library in (multiprocessing, multiprocess):
    _library.current_process()._config["datasets_legacy_dtypes"] = _LegacyDtypesFlag()
'''
_FLOAT16 = "input_formatter._always_cast += (np.float16,)  # Arrow would store [0, np.float16(0.5)] as ints"
_PYTHON_ROWS = "formatter._always_cast = (np.number,)  # rows that travel as Python objects have no declared dtype"


def shared_functions() -> str:
    """Those of the package's `formatting.py`, under private names."""
    code = edits.read(SOURCE).split("\n\n\n", 1)[1]
    code = re.sub(r"  # type: ignore\S*", "", code)
    names = re.findall(r"^(?:def )?(\w+)(?:\(| =)", code, re.MULTILINE)
    code = re.sub(rf"\b({'|'.join(names)})\b", r"_\1", code)
    return re.sub(r"  # type: ignore\S*", "", code)


def _edit_extraction(source: Path) -> None:
    file = source / "formatting" / "formatting.py"
    edits.insert(file, edits.find(file, "BaseArrowExtractor").lineno - 1, shared_functions() + "\n")
    for statement in ("import copy", "import pyarrow.compute as pc", "from .. import config"):
        edits.add_import(file, statement)
    edits.start_with(file, "NumpyArrowExtractor._arrow_array_to_numpy", _COLUMN)
    edits.start_with(file, "Formatter", _ALWAYS_CAST + "\n")
    edits.insert_after(file, edits.find(file, "TensorFormatter.recursive_tensorize"), _TENSOR_FORMATTER)

    file, to_numpy = source / "features" / "features.py", "ArrayExtensionArray.to_numpy"
    edits.insert_before(file, edits.statement_with(file, to_numpy, "np.insert"), _NULL_ROW)
    edits.substitute(file, to_numpy, r"astype\(np\.float64\)", "astype(dtype)")

    file, narrowing = source / "arrow_writer.py", "OptimizedTypedSequence.__init__"
    shared = "{name: Value(str(pa_type)) for name, pa_type in _TOKEN_COLUMNS.items()}"
    edits.substitute(file, narrowing, r"(?s)\{\n.*?\}", shared)
    edits.add_import(file, "from .formatting.formatting import _TOKEN_COLUMNS")


def _edit_formatter(source: Path, prefix: str, name: str) -> None:
    """The original casts stay where they are, as the other branch."""
    file, tensorize = source / "formatting" / f"{prefix}_formatter.py", f"{name}._tensorize"
    guard = r"\1if self._keeps_dtype(value):\n\1    pass  # as declared\n\1el\2"
    edits.substitute(file, tensorize, r"(?m)^( +)(if .*np\.integer\):)$", guard)
    for method in ("format_row", "format_batch"):
        call = r"_tensorize_columns(\1, pa_table)"
        edits.substitute(file, f"{name}.{method}", r"recursive_tensorize\((\w+)\)", call)
    call = r"_tensorize_column(\1, pa_table.column_names[0], pa_table)"
    edits.substitute(file, f"{name}.format_column", r"recursive_tensorize\((\w+)\)", call)
    if prefix == "np":
        edits.insert_before(file, edits.find(file, tensorize).body[-1], _WRITABLE)
    if prefix == "torch":
        edits.start_with(file, name, "_always_cast = (np.uint16, np.uint32)  # torch cannot even add these\n\n")


def _edit_callers(source: Path) -> None:
    edits.start_with(source / "fingerprint.py", "format_kwargs_for_fingerprint", _SALT)
    edits.append(source / "utils" / "py_utils.py", _WORKERS)
    file = source / "arrow_dataset.py"
    edits.insert_after(file, edits.statement_with(file, "Dataset._map_single", "input_formatter ="), _FLOAT16)
    file = source / "iterable_dataset.py"
    steps = {
        "MappedExamplesIterable._iter": "format_dict = formatter",
        "FormattedExamplesIterable.__iter__": "get_formatter(",
        "IterableDataset.iter": "iterator = iter(",
    }
    for function, text in steps.items():
        code = f"if format_dict:\n    {_PYTHON_ROWS}" if function == "IterableDataset.iter" else _PYTHON_ROWS
        edits.insert_after(file, edits.statement_with(file, function, text), code)


def add_behind_the_flag(fork: Path) -> None:
    source = fork / "src" / "datasets"
    edits.append(source / "config.py", _FLAG.format(1))
    _edit_extraction(source)
    for prefix, name in {"np": "Numpy", "torch": "Torch", "jax": "Jax", "tf": "TF"}.items():
        _edit_formatter(source, prefix, f"{name}Formatter")
    _edit_callers(source)
    shutil.copy(release.PAYLOAD / "test_declared_dtypes.py", fork / TESTS)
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


def own_lines(patches: list[str]) -> str:
    """Patches with no context, in which a count stands for each run of upstream's lines that is removed."""
    kept: list[str] = []
    ours: set[str] = set()

    def unquoted(removed: re.Match[str]) -> str:
        lines = [line[1:] for line in removed[0].splitlines()]
        return removed[0] if ours.issuperset(lines) else f"# {len(lines)} of upstream's lines give way to:\n"

    for patch in patches:
        message, *files = re.split(r"^diff --git .*\n", patch, flags=re.MULTILINE)
        kept.append(textwrap.indent(message.strip(), "# ", lambda _: True).replace(" \n", "\n") + "\n\n")
        for header, *hunks in (re.split(r"^(?=@@ )", file, flags=re.MULTILINE) for file in files):
            changes = re.sub(r"(?m)^(@@ .*? @@).*", r"\1", "".join(hunks))
            changes = re.sub(r"(?m)(^-.*\n)+", unquoted, changes)
            if "--- a/tests/" in header:  # these are upstream's own assertions, with another dtype
                changes = f"# Left out: {len(hunks)} hunks that update what a test expects.\n"
            ours.update(re.findall(r"(?m)^\+(.*)", changes))
            kept += [header[header.index("--- ") :], changes]
        kept.append("\n")
    return "".join(kept).rstrip() + "\n"
