import pytest

from datasets_dtypes.adapters.reading import fingerprints, formatter
from datasets_dtypes.mode import flag
from datasets_dtypes.seams.kinds import Guard, Prepare
from tools import edits, upstream_tests


SOURCE = 'import os\n\n\nclass A:\n    def read(self, table):\n        """Doc."""\n        return 1\n'


def test_a_seam_becomes_a_plain_call(tmp_path):
    (tmp_path / "a.py").write_text(SOURCE)
    edited = edits.write_seam(tmp_path, Guard("a", "A.read", flag.declared, formatter.format_row)).read_text()
    assert (
        '"""Doc."""\n        if dtypes_flag.declared():\n            return dtypes_formatter.format_row(self, table)\n'
        in edited
    )


@pytest.mark.parametrize(
    "seam, message",
    [
        (Guard("a", "A.gone", flag.declared, None), "a.py has no A.gone"),
        (Guard("b", "A.read", flag.declared, None), "b.py is missing"),
        (Prepare("a", "A.read", ("config_kwargs",), fingerprints.salt_generator), "A.read.*config_kwargs"),
    ],
)
def test_a_moved_seam_is_named(tmp_path, seam, message):
    (tmp_path / "a.py").write_text(SOURCE)
    with pytest.raises(edits.MovedSeam, match=message):
        edits.write_seam(tmp_path, seam)


def test_the_comparison_with_upstream_can_fail():
    stock = {f"t{number}": "passed" for number in range(upstream_tests.MIN_PASSING)}
    one_fails = {**stock, "t1": "failed"}
    assert upstream_tests.compare(stock, stock, one_fails, {"t1"}) == []
    assert upstream_tests.compare(stock, one_fails, stock, set()) == ["fails in legacy mode: t1"]
    assert upstream_tests.compare(stock, stock, one_fails, set()) == ["fails in the new mode, and is not listed: t1"]
    assert upstream_tests.compare(stock, stock, stock, {"t1"}) == ["is listed, but does not differ: t1"]
    assert "only 1399" in upstream_tests.compare(one_fails, stock, stock, set())[0]
