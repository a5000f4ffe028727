"""The two commits of the pull request: `formatting.py` written into upstream's, and then the change of default."""

import re
import shutil
import textwrap
from pathlib import Path
from typing import NamedTuple

from . import edits, release


SOURCE = release.PACKAGE / "formatting.py"
FIX = """Keep the declared dtypes in the tensor formats, behind a flag

NumpyArrowExtractor goes through a Python list, which loses the type of an
empty column, and the four formatters then cast to int64 or float32. With
config.LEGACY_DTYPES off (HF_DATASETS_LEGACY_DTYPES=0), primitive columns go
to NumPy in one copy and keep their dtype. Token columns stay int64.

The flag is on by default, so no result changes."""
NEW_DEFAULT = """Return the declared dtypes by default

This is the behaviour change announced for 3.0. The tests that pinned the
casts now expect the declared dtypes."""

_FLAG = """

# Cast ints to int64 and floats to float32 in the tensor formats, whatever their features declare
LEGACY_DTYPES = os.environ.get("HF_DATASETS_LEGACY_DTYPES", "{}").upper() in ENV_VARS_TRUE_VALUES
"""[1:]
_TOKENS = """if not config.LEGACY_DTYPES:
    pa_table = widen_token_columns(pa_table)"""
_COLUMN = """if not config.LEGACY_DTYPES and (values := column_to_numpy(pa_array)) is not None:
    return values"""
_NUMPY = """if not config.LEGACY_DTYPES:
    default_dtype = {}
    if isinstance(value, np.ndarray):  # without a cast, it can still be a view of the Arrow data
        value = np.require(value, requirements="W")"""
_FRAMEWORK = """if not config.LEGACY_DTYPES:
    default_dtype = {}
    if isinstance(value, np.ndarray) and value.dtype.kind in "mM":  # there are no tensors of times
        return value"""
_SALT = """dataset = args[0] if args else kwargs[next(iter(inspect.signature(func).parameters))]
if not config.LEGACY_DTYPES and getattr(dataset, "_format_type", None) in ("numpy", "torch", "jax", "tensorflow"):
    kwargs = {**kwargs, "declared_dtypes": True}  # what was cached before may hold rounded values"""


class _Call(NamedTuple):
    file: str
    function: str
    code: str
    is_first: bool = True  # else it comes before the last statement


_CALLS = [
    _Call("formatting/formatting.py", "NumpyArrowExtractor.extract_column", _TOKENS),
    _Call("formatting/formatting.py", "NumpyArrowExtractor.extract_batch", _TOKENS),
    _Call("formatting/formatting.py", "NumpyArrowExtractor._arrow_array_to_numpy", _COLUMN),
    _Call("formatting/np_formatter.py", "NumpyFormatter._tensorize", _NUMPY, False),
    _Call("formatting/torch_formatter.py", "TorchFormatter._tensorize", _FRAMEWORK, False),
    _Call("formatting/jax_formatter.py", "JaxFormatter._tensorize", _FRAMEWORK, False),
    _Call("formatting/tf_formatter.py", "TFFormatter._tensorize", _FRAMEWORK, False),
    _Call("fingerprint.py", "format_kwargs_for_fingerprint", _SALT),
]


def _indented(call: _Call) -> str:
    return textwrap.indent(call.code, "    " * (1 + call.function.count(".")))


def add_behind_the_flag(fork: Path) -> None:
    source = fork / "src" / "datasets"
    edits.append(source / "config.py", _FLAG.format(1))
    target = source / "formatting" / "formatting.py"
    functions = (
        SOURCE.read_text(encoding="utf-8").split("\n\n\n", 1)[1].replace('"np.ndarray[Any, Any]"', "np.ndarray")
    )
    edits.insert(target, edits.find(target, "BaseArrowExtractor").lineno - 1, functions + "\n")
    edits.add_import(target, "from .. import config")
    for call in _CALLS:
        function = edits.find(file := source / call.file, call.function)
        line = edits.start_of_body(file, function) if call.is_first else edits.line_before(file, function.body[-1])
        edits.insert(file, line, _indented(call))
    shutil.copy(release.PAYLOAD / "test_declared_dtypes.py", fork / "tests")


def change_the_default(fork: Path) -> None:
    edits.replace(fork / "src" / "datasets" / "config.py", _FLAG.format(1), _FLAG.format(0))
    tests = fork / "tests" / "test_formatting.py"
    edits.substitute(tests, "ArrowExtractorTest.test_numpy_extractor_nested", r"\bobject\b", "np.float64")
    for library in ("torch", "tf"):
        edits.substitute(tests, f"FormatterTest.test_{library}_formatter", "float32", "float64")
        name = f"test_{library}_formatter_sets_default_dtypes"
        edits.substitute(tests, name, rf"={library}\.(int|float)\d+", r"=\1_dtype")
        declared = f"getattr({library}, dtype.name) for dtype in arrow_table.to_pandas().dtypes[COLUMNS]"
        line = f"    int_dtype, float_dtype = ({declared})".replace("COLUMNS", '["col_int", "col_float"]')
        edits.insert(tests, edits.statement_with(tests, name, "format_row").lineno - 2, line)
        edits.substitute(tests, name, "sets_default", "keeps_declared")
    (fork / "docs" / "source").mkdir(parents=True, exist_ok=True)
    shutil.copy(release.PAYLOAD / "declared_dtypes.md", fork / "docs" / "source")


def remove_the_calls(fork: Path) -> None:
    """For the follow-up whose reader calls the same functions, under a flag with more values."""
    source = fork / "src" / "datasets"
    edits.replace(source / "config.py", _FLAG.format(0), "")
    for file, code in {(call.file, _indented(call)) for call in _CALLS}:
        edits.replace(source / file, code + "\n", "")
    edits.replace(source / "formatting" / "formatting.py", "from .. import config\n", "")


def own_lines(patches: list[str]) -> str:
    """Patches with no context, without the hunks that quote a line of upstream's."""
    kept: list[str] = []
    ours: set[str] = set()
    for patch in patches:
        message, *files = re.split(r"^diff --git .*\n", patch, flags=re.MULTILINE)
        kept.append(textwrap.indent(message.strip(), "# ", lambda _: True).replace(" \n", "\n") + "\n\n")
        for header, *hunks in (re.split(r"^(?=@@ )", file, flags=re.MULTILINE) for file in files):
            hunks = [re.sub(r"^(@@ .*? @@).*", r"\1", hunk) for hunk in hunks]
            own = [hunk for hunk in hunks if ours.issuperset(re.findall(r"^-(.*)", hunk, re.MULTILINE))]
            ours.update(re.findall(r"^\+(.*)", "".join(own), re.MULTILINE))
            kept += [header[header.index("--- ") :], *own]
            if len(own) < len(hunks):
                kept.append(f"# Left out: {len(hunks) - len(own)} hunks that change the dtype in an assertion.\n")
        kept.append("\n")
    return "".join(kept).rstrip() + "\n"
