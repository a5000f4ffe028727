import pytest

from datasets_dtypes.adapters.reading import fingerprints, formatter
from datasets_dtypes.adapters.seam_kinds import Guard, Prepare
from datasets_dtypes.mode import flag
from tools import edits, release, seam_calls, upstream_tests, windows
from tools.patch import Patch


SOURCE = 'import os\n\n\nclass A:\n    def read(self, table):\n        """Doc."""\n        return 1\n'


def test_a_seam_becomes_a_plain_call(tmp_path):
    (tmp_path / "a.py").write_text(SOURCE)
    edited = seam_calls.write_seam(tmp_path, Guard("a", "A.read", flag.is_declared, formatter.format_row)).read_text()
    guard = "if dtypes.flag.is_declared():\n            return dtypes.formatter.format_row(self, table)\n"
    assert f'"""Doc."""\n        {guard}' in edited


@pytest.mark.parametrize(
    "seam, message",
    [
        (Guard("a", "A.gone", flag.is_declared, None), "a.py has no A.gone"),
        (Guard("b", "A.read", flag.is_declared, None), "b.py is missing"),
        (Prepare("a", "A.read", ("config_kwargs",), fingerprints.salt_generator), "A.read.*config_kwargs"),
    ],
)
def test_a_moved_seam_is_named(tmp_path, seam, message):
    (tmp_path / "a.py").write_text(SOURCE)
    with pytest.raises(edits.MovedSeam, match=message):
        seam_calls.write_seam(tmp_path, seam)


def test_the_comparison_with_upstream_can_fail():
    stock = {f"t{number}": "passed" for number in range(upstream_tests.MIN_PASSING)}
    one_fails = {**stock, "t1": "failed"}
    assert upstream_tests.compare(stock, stock, one_fails, {"t1"}) == []
    assert upstream_tests.compare(stock, one_fails, stock, set()) == ["fails in legacy mode: t1"]
    assert upstream_tests.compare(stock, stock, one_fails, set()) == ["fails in the new mode, and is not listed: t1"]
    assert upstream_tests.compare(stock, stock, stock, {"t1"}) == ["is listed, but does not differ: t1"]
    assert "only 1399" in upstream_tests.compare(one_fails, stock, stock, set())[0]


def test_an_edit_puts_only_our_lines_on_the_page(tmp_path):
    patch = Patch(tmp_path)
    edits.write(patch.source("a"), SOURCE)
    patch.start_with("a:A.read", "table = ours(table)")
    assert patch.source("a").read_text() == SOURCE.replace("return 1", "table = ours(table)\n        return 1")
    assert patch.page() == "### `A.read` in `a.py`\n\nAt the start:\n\n```python\ntable = ours(table)\n```"


def test_each_file_that_runs_on_windows_exists():
    assert [name for name in windows.TESTS if not (release.ROOT / name).exists()] == []
