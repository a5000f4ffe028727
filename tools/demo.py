"""Show the two reports that started the project, and a float64 timestamp, in legacy mode and in the new one."""

import datasets
from datasets import Dataset, Features, Sequence, Value


def read() -> dict[str, object]:
    features = Features({"A": Sequence(Value("int32")), "ok": Value("bool"), "time": Value("float64")})
    dataset = Dataset.from_dict({"A": [[1, 2, 3]], "ok": [True], "time": [1700000000.123]}, features)
    dataset.set_format("numpy")
    nothing = dataset.select([])[:]
    return {
        "dtype of a Sequence(Value('int32')) row": dataset["A"][0].dtype,
        "dtype of that column with no rows": nothing["A"].dtype,
        "dtype of a bool column with no rows": nothing["ok"].dtype,
        "dtype of a float64 timestamp": dataset[:]["time"].dtype,
        "its value, stored as 1700000000.123": float(dataset[:]["time"][0]),
    }


def main() -> None:
    datasets.config.LEGACY_DTYPES = True
    legacy = read()
    datasets.config.LEGACY_DTYPES = False
    print(f"{'':42}{'legacy':16}new")
    for label, value in read().items():
        print(f"{label:42}{legacy[label]!s:16}{value}")


if __name__ == "__main__":
    main()
