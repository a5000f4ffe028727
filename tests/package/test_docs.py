import doctest
import re
import subprocess

import pytest

from tools import demo

from ..behaviour.helpers import need
from .shared import ROOT


PAGES = ["README.md", "docs/reference.md", "docs/migration.md", "docs/audit.md"]


# Messages that the pages of earlier releases quote.
REWORDED = {
    "does not fit Value('int64'). ...": "does not fit int64, the declared type. ...",
    "{'label': 'int64'}).\n": "{'label': 'int64'}). If it has nulls, name 'float32' instead, ...\n",
}


def assert_examples_run(text, page):
    need("torch")
    examples = "\n".join(re.findall(r"```pycon\n(.*?)```", text, re.DOTALL))
    test = doctest.DocTestParser().get_doctest(examples, {}, page, page, 0)
    result = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE).run(test)
    assert result.attempted > 0 and result.failed == 0


@pytest.mark.one_environment
@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert_examples_run((ROOT / page).read_text(encoding="utf-8"), page)


@pytest.mark.one_environment
@pytest.mark.parametrize("number, library", enumerate(["transformers", "torch", "sklearn", "faiss"]))
def test_the_recipes_run(number, library, tmp_path, monkeypatch):
    need("torch")
    need(library)
    monkeypatch.chdir(tmp_path)
    scripts = re.findall(r"```python\n(.*?)```", (ROOT / "docs/recipes.md").read_text(encoding="utf-8"), re.DOTALL)
    assert len(scripts) == 4 and "\nassert " in scripts[number]
    exec(scripts[number], {"__name__": "recipe"})


@pytest.mark.one_environment
@pytest.mark.parametrize("release", ["9c9b0ef", "5bac1a2"])
@pytest.mark.parametrize("page", PAGES)
def test_the_examples_of_earlier_releases_run(release, page, tmp_path, monkeypatch):
    shown = subprocess.run(["git", "show", f"{release}:{page}"], cwd=ROOT, capture_output=True, encoding="utf-8")
    if shown.returncode:
        pytest.skip("this checkout lacks the history")
    monkeypatch.chdir(tmp_path)
    text = shown.stdout
    for old, new in REWORDED.items():
        text = text.replace(old, new)
    assert_examples_run(text, page)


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
