"""Wrote the files beside it, with release 0.1.0 (commit 9c9b0ef) and datasets 5.2.0."""

import datetime
import json
import pickle
from pathlib import Path

import numpy as np

from datasets import Dataset


HERE = Path(__file__).parent

if __name__ == "__main__":
    columns = {
        "n": np.ma.array([1, 0, 3, 4], "int16", mask=[0, 1, 0, 0]),
        "w": [0.5, 1.5, 2.5, 3.5],
        "day": [datetime.date(2020, 1, 1), None, None, None],
    }
    options = {"dtype": {"w": "float16"}, "fill_null": {"n": -1, "day": datetime.date(2020, 1, 2)}}
    dataset = Dataset.from_dict(columns).with_format("numpy", **options)
    dataset.save_to_disk(HERE / "saved")
    (HERE / "dataset.pickle").write_bytes(pickle.dumps(dataset))
    stream = dataset.to_iterable_dataset(num_shards=2).map(dict, batched=True, batch_size=2)
    (HERE / "stream.pickle").write_bytes(pickle.dumps(stream))
    next(iter(stream))
    (HERE / "state_dict.json").write_text(json.dumps(stream.state_dict(), indent=2) + "\n")
