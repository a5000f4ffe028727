import pytest

from datasets_dtypes.adapters.reading import fingerprints, formatter
from datasets_dtypes.adapters.seam_kinds import Guard, Prepare
from datasets_dtypes.mode import flag
from tools import edits, pull_request, seam_calls, upstream_tests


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


def test_the_readable_diff_quotes_nothing():
    header = "diff --git a/f b/f\nindex 1..2\n--- a/f\n+++ b/f\n"
    first = f"One\n{header}@@ -1,0 +2 @@ def theirs():\n+ours\n"
    second = f"Two\n{header}@@ -2 +2 @@\n-ours\n+ours again\n@@ -5 +5 @@\n-theirs\n+edited\n"
    diff = pull_request.own_lines([first, second])
    assert "theirs" not in diff and "+ours again" in diff and "# 1 of upstream's lines" in diff
