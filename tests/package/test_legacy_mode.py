"""Compare with a process in which the import hook never ran."""

import json

import numpy as np
import pytest

from datasets import Array2D, Dataset, Features, LargeList, List, Value, load_dataset

from ..behaviour.helpers import FORMATS, need, run_script, stored
from ..behaviour.test_options import SAVED, with_gaps


NO_HOOK = {"DATASETS_DTYPES_DISABLE": "1"}

EVERYTHING = """
    import sys, numpy as np, pandas as pd, torch
    from datasets import *

    def show(label, make):
        try:
            result = make()
        except Exception as error:
            print(label, type(error).__name__, error)
        else:
            is_dataset = isinstance(result, Dataset)
            print(label, (result._fingerprint, result.features, result.to_list()) if is_dataset else repr(result))

    def rows():
        yield {"n": np.int16(1), "w": [0.1]}
        yield {"n": np.int16(2), "w": [0.2, 0.3]}

    print("hooked" if "datasets_dtypes" in sys.modules else "stock")
    columns = {"n": np.int16([1, 2]), "w": [[1700000000.123], [1, 2]], "gap": [16777217, None], "ok": [True, False]}
    base = Dataset.from_dict(columns)
    for format in [None, "pandas", *sys.argv[1:]]:
        ds = base.with_format(format)
        for key in (0, slice(None), [1, 0], slice(0, 0)):
            show(f"{format} {key}", lambda: (ds[key], ds.shuffle(seed=0)[key]))
        show("column", lambda: (ds["n"][:], np.asarray(ds["n"])))
        for batched in (False, True):
            show("map", lambda: ds.map(lambda item: item, batched=batched))
            show("stream", lambda: list(ds.to_iterable_dataset().map(lambda item: item, batched=batched)))
        show("filter", lambda: ds.filter(lambda row: True))
        show("flatten", lambda: ds.select([1, 0]).flatten_indices())
        show("generator", lambda: list(IterableDataset.from_generator(rows).with_format(format).iter(2)))
    show("dtype", lambda: base.with_format("numpy", dtype="int32")[:])
    show("unknown", lambda: base.with_format("numpy", nope=1)[:])
    show("generator", lambda: Dataset.from_generator(rows))
    show("column", lambda: base.add_column("z", [1, 2]))
    show("item", lambda: base.add_item({"n": 3}))
    show("series", lambda: Dataset.from_dict({"x": pd.Series([1], dtype="int16")}))
    show("frame", lambda: Dataset.from_pandas(pd.DataFrame({"x": [np.eye(2)]})))
    show("fraction", lambda: Dataset.from_dict({"x": [1.7]}, Features({"x": Value("int8")})))
    show("overwrite", lambda: base.map(lambda row: {"ok": 0.25}))
    show("cast", lambda: base.cast_column("n", Value("int8")))
"""


def test_legacy_mode_is_stock(tmp_path):
    for name in FORMATS:
        need(name)
    stock, legacy = (
        run_script(tmp_path, EVERYTHING, *FORMATS, HF_DATASETS_CACHE=str(tmp_path / name), **environment).splitlines()
        for name, environment in (("stock", NO_HOOK), ("legacy", {"HF_DATASETS_LEGACY_DTYPES": "1"}))
    )
    assert (stock[0], legacy[0]) == ("stock", "hooked")
    assert legacy[1:] == stock[1:] and len(stock) > 80


@pytest.mark.parametrize("kind", ["disk", "parquet"])
def test_what_we_write_opens_in_stock(tmp_path, torch, kind):
    features = Features(
        {"grid": Array2D((None, 2), "int8"), "pair": List(Value("uint16"), 2), "long": LargeList(Value("bool"))}
    )
    declared = {
        "grid": torch.ones(2, 3, 2, dtype=torch.int8),
        "pair": [[1, 2], [3, None]],
        "long": np.eye(2, dtype=bool),
    }
    dataset = Dataset.from_dict(declared, features).add_column("masked", np.ma.array([1, 2], "uint64", mask=[0, 1]))
    dataset = dataset.with_format("torch").map(lambda row: {**row, "new": {"half": torch.ones(2, 1).bfloat16()}})
    dataset.with_format(None).save_to_disk(tmp_path / "disk")
    dataset.to_parquet(tmp_path / "parquet")
    script = """
        import json, sys, datasets
        dataset = (datasets.load_from_disk if sys.argv[1] == "disk" else datasets.Dataset.from_parquet)(sys.argv[1])
        print(json.dumps([dataset.features.to_dict(), dataset[:]]))
    """
    read_features, values = json.loads(run_script(tmp_path, script, kind, **NO_HOOK))
    assert Features.from_dict(read_features) == dataset.features
    assert values == {name: stored(dataset, name) for name in dataset.column_names}


def test_a_widened_load_and_a_shuffled_save_open_in_stock(tmp_path):
    for name, values in {"a": np.float32([0.5] * 40), "b": [0.1]}.items():
        Dataset.from_dict({"x": values}).to_parquet(tmp_path / f"{name}.parquet")
    loaded = load_dataset("parquet", data_files=str(tmp_path / "*.parquet"), cache_dir=str(tmp_path / "cache"))[
        "train"
    ]
    shuffled = loaded.shuffle(seed=0)
    shuffled.save_to_disk(tmp_path / "saved")
    script = """
        import json, sys, datasets
        loaded = datasets.load_dataset("parquet", data_files=sys.argv[1], cache_dir="cache")["train"]
        ours = datasets.Dataset.from_file(sys.argv[2])
        print(json.dumps([ours[:], datasets.load_from_disk("saved")[:], loaded[-1]]))
    """
    prepared = loaded.cache_files[0]["filename"]
    read = json.loads(run_script(tmp_path, script, tmp_path / "*.parquet", prepared, **NO_HOOK))
    in_stocks_own_folder = {"x": float(np.float32(0.1))}
    assert read == [{"x": [0.5] * 40 + [0.1]}, shuffled[:], in_stocks_own_folder]


def test_saved_options_are_ignored_by_stock(tmp_path, torch):
    dataset = with_gaps()
    for number, options in enumerate(SAVED):
        dataset.with_format("numpy", **options).save_to_disk(tmp_path / f"numpy-{number}")
    for number, options in enumerate([{"dtype": torch.float16}, {"dtype": {"n": torch.float32}, "fill_null": 0}]):
        dataset.select_columns(["n", "w"]).with_format("torch", **options).save_to_disk(tmp_path / f"torch-{number}")
    script = """
        import glob, datasets
        for folder in glob.glob("numpy-*") + glob.glob("torch-*"):
            print(float(datasets.load_from_disk(folder)["w"][:][0]))
    """
    assert run_script(tmp_path, script, **NO_HOOK).split() == ["0.5"] * (len(SAVED) + 2)
