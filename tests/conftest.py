import gc
import os
import tempfile

import pytest


_home = tempfile.TemporaryDirectory(prefix="datasets-dtypes-tests-", ignore_cleanup_errors=True)
os.environ.update(HF_HUB_OFFLINE="1", HF_UPDATE_DOWNLOAD_COUNTS="0", HF_HOME=_home.name, TF_CPP_MIN_LOG_LEVEL="3")
os.environ.update(HF_DATASETS_DISABLE_PROGRESS_BARS="1", HF_DATASETS_CACHE=os.path.join(_home.name, "datasets"))
for _name in ("HF_DATASETS_LEGACY_DTYPES", "DATASETS_DTYPES_DISABLE"):
    os.environ.pop(_name, None)


@pytest.fixture(autouse=True, scope="module")
def _keep_the_collector_off_the_frameworks():
    """A Parquet stream runs the collector when it stops, which takes most of a second once they are imported."""
    gc.collect()
    gc.freeze()


def pytest_terminal_summary(terminalreporter):
    """How many cases a search has compared."""
    for report in terminalreporter.getreports("passed"):
        for name, value in report.user_properties:
            terminalreporter.write_line(f"{report.head_line}: {name} {value}")
