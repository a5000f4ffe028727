"""Rows a second of a small training loop on a GPU, by where its batches come from: python -m benchmarks.gpu"""

import tempfile
import time

import numpy as np
import torch

import datasets
import datasets_dtypes


ROWS, BATCH = 100_000, 256


def rows_a_second(batches) -> float:
    """The best of three epochs."""
    layers = [torch.nn.EmbeddingBag(30_000, 128), torch.nn.Linear(128, 256), torch.nn.ReLU(), torch.nn.Linear(256, 2)]
    model = torch.nn.Sequential(*layers).cuda()
    optimizer, seconds = torch.optim.SGD(model.parameters(), 0.01), []
    for _ in range(3):
        start = time.perf_counter()
        for batch in batches():
            tokens, labels = (batch[name].cuda(non_blocking=True) for name in ("tokens", "label"))
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(tokens), labels).backward()
            optimizer.step()
        torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
    return ROWS / min(seconds)


def main(folder: str) -> None:
    datasets_dtypes.install()
    rng = np.random.default_rng(0)
    columns = {"tokens": rng.integers(0, 30_000, (ROWS, 128), dtype="int32"), "label": rng.integers(0, 2, ROWS)}
    datasets.Dataset.from_dict(columns).save_to_disk(folder)
    dataset = datasets.load_from_disk(folder).with_format("torch")
    resident = {name: torch.from_numpy(values).cuda() for name, values in columns.items()}

    def on_gpu():
        for rows in torch.randperm(ROWS, device="cuda").split(BATCH):
            yield {name: values[rows] for name, values in resident.items()}

    sources = {
        "tensors on the GPU": (False, on_gpu),
        "dataloader": (False, datasets_dtypes.dataloader(dataset, BATCH, True).__iter__),
        "dataloader, pin_memory": (False, datasets_dtypes.dataloader(dataset, BATCH, True, pin_memory=True).__iter__),
        "DataLoader": (False, torch.utils.data.DataLoader(dataset, BATCH, True).__iter__),
        "DataLoader, legacy mode": (True, torch.utils.data.DataLoader(dataset, BATCH, True).__iter__),
    }
    print(torch.cuda.get_device_name(), "torch", torch.__version__)
    for name, (is_legacy, batches) in sources.items():
        datasets.config.LEGACY_DTYPES = is_legacy
        print(f"{name}: {rows_a_second(batches):,.0f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(temporary)
