import numpy as np
import pytest

from datasets import Dataset, Value
from datasets_dtypes import dataloader

from ..behaviour.helpers import stored


@pytest.fixture
def dataset(torch):
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    ragged = [np.int32([1]), np.int32([2, 3])]
    return Dataset.from_dict({"n": np.int16([1, 2]), "f": [0.1, 0.2], "x": ragged, "m": np.ones((2, 2, 2), "float16")})


def test_reading_onto_the_device(torch, dataset):
    on_gpu = dataset.with_format("torch", device="cuda")
    stream = dataset.to_iterable_dataset().with_format("torch", device="cuda")
    loaded = (next(iter(dataloader(each, 2, pad={"x": 0}))) for each in (on_gpu, stream))
    for batch in (on_gpu[0], on_gpu[[1, 0]], next(iter(stream)), *loaded):
        tensors = [batch["n"], batch["f"], batch["x"][0], batch["m"]]
        assert [each.dtype for each in tensors] == [torch.int16, torch.float64, torch.int32, torch.float16]
        assert all(each.is_cuda for each in tensors)


@pytest.mark.parametrize("workers", [0, 2])
def test_pinned_batches(dataset, workers):
    (batch,) = dataloader(dataset, 2, pad={"x": -1}, pin_memory=True, num_workers=workers)
    assert all(each.is_pinned() for each in batch.values()) and batch["x"].tolist() == [[1, -1], [2, 3]]


@pytest.mark.parametrize("batched", [False, True])
def test_a_map_that_returns_cuda_tensors(torch, dataset, batched):
    def function(item):
        return {**item, "y": item["n"] * 2, "b": item["m"].to(torch.bfloat16)}

    mapped = dataset.with_format("torch", device="cuda").map(function, batched=batched)
    assert {name: mapped.features[name] for name in dataset.features} == dataset.features
    assert (mapped.features["y"], stored(mapped, "y"), stored(mapped, "f")) == (Value("int16"), [2, 4], [0.1, 0.2])
    assert stored(mapped, "b") == stored(dataset, "m")
