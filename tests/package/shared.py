"""Files that tests read: the docs, and those from outside the project, which lie beside the checkout if at all."""

import re
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from datasets import Dataset, Features


ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
CORPUS = sorted(path for path in (SHARED / "corpus").glob("*") if path.suffix in (".parquet", ".stream"))
every_corpus_file = pytest.mark.parametrize("file", CORPUS, ids=lambda path: path.name)


def closed_list():
    """The entries of the migration guide's list."""
    guide = (ROOT / "docs" / "migration.md").read_text(encoding="utf-8")
    section = guide.split("## What changes\n")[1].split("\n#")[0]
    return re.findall(r"^\| (.+?) \|", section, re.MULTILINE)[1:]


def corpus_dataset(file):
    """The columns that `datasets` has a feature for."""
    table = pq.read_table(file) if file.suffix == ".parquet" else pa.ipc.open_stream(file.read_bytes()).read_all()
    return Dataset(table.select([field.name for field in table.schema if _has_feature(field)]))


def _has_feature(field):
    try:
        Features.from_arrow_schema(pa.schema([field]))
    except ValueError:
        return False
    return True
