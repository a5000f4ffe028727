import doctest
import re

import pytest

from tools import demo

from ..behaviour.helpers import need
from .shared import ROOT


@pytest.mark.one_environment
@pytest.mark.parametrize("page", ["README.md", "docs/reference.md", "docs/migration.md", "docs/audit.md"])
def test_the_examples_run(page, tmp_path, monkeypatch):
    need("torch")
    monkeypatch.chdir(tmp_path)
    examples = "\n".join(re.findall(r"```pycon\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL))
    test = doctest.DocTestParser().get_doctest(examples, {}, page, page, 0)
    result = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE).run(test)
    assert result.attempted > 0 and result.failed == 0


def test_the_demo(capsys):
    demo.main()
    assert [line.split()[-2:] for line in capsys.readouterr().out.splitlines()] == [
        ["legacy", "new"],
        ["int64", "int32"],
        ["float32", "int32"],
        ["float32", "bool"],
        ["float32", "float64"],
        ["1700000000.0", "1700000000.123"],
    ]
