import contextlib

import pytest

import datasets

from .helpers import FORMATS, need


# It comes with torch's CUDA builds, and crashes the process if it is loaded after TensorFlow.
with contextlib.suppress(ImportError):
    import triton  # noqa: F401


@pytest.fixture(autouse=True)
def _declared_dtypes(monkeypatch):
    monkeypatch.setattr(datasets.config, "LEGACY_DTYPES", False)
    # A Parquet stream that is shuffled or interleaved sleeps five seconds when it ends.
    monkeypatch.setattr(datasets.config, "SLEEP_TIME_ON_THREADS_SHUTDOWN", 0, raising=False)


@pytest.fixture(params=FORMATS)
def fmt(request):
    """Each tensor format, with JAX in 64-bit mode."""
    module = need(request.param)
    if request.param == "jax":
        module.config.update("jax_enable_x64", True)
    yield request.param
    if request.param == "jax":
        module.config.update("jax_enable_x64", False)


@pytest.fixture
def torch():
    return need("torch")


@pytest.fixture
def jax():
    return need("jax")


@pytest.fixture
def tf():
    return need("tensorflow")
