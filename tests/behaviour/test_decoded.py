import io
import wave

import numpy as np
import PIL.Image
import pytest

import datasets
from datasets import (
    Array3D,
    Features,
    Image,
    List,
    Value,
)

from .helpers import as_stock, column, each_way, need, stored, with_json


@pytest.mark.parametrize("format", [None, "numpy", "torch"])
def test_an_image_is_not_encoded_again(format):
    need(format or "numpy")
    jpeg = io.BytesIO()
    need("PIL.Image").effect_noise((16, 16), 60).convert("RGB").save(jpeg, "JPEG", quality=99)
    dataset = column([jpeg.getvalue(), None], Image()).with_format(format)
    for function in (lambda row: {"x": row["x"]}, lambda row: {"has": row["x"] is None}):
        mapped = dataset.map(function)
        assert mapped.features["x"] == Image() and stored(mapped) == stored(dataset)


def test_an_image_changed_in_place_is_stored():
    need("PIL")

    def paint(row):
        row["x"].putpixel((0, 0), 9)
        return row

    assert column([np.zeros((2, 2), "uint8")], Image()).map(paint)[0]["x"].getpixel((0, 0)) == 9


@pytest.mark.parametrize("change, kept", [(list.reverse, [1, 0]), (list.pop, [0]), (list.clear, [])])
def test_a_list_of_image_files_changed_in_place_is_stored(tmp_path, change, kept):
    paths = [str(tmp_path / f"{shade}.png") for shade in range(2)]
    for shade, path in enumerate(paths):
        need("PIL.Image").new("L", (1, 1), shade).save(path)

    def function(row):
        change(row["x"])
        return row

    assert [image.getpixel((0, 0)) for image in column([paths], List(Image())).map(function)[0]["x"]] == kept


@pytest.fixture
def scan(tmp_path):
    if not hasattr(datasets, "Nifti") or datasets.__version__ in ("4.4.0", "4.4.1"):
        pytest.skip("this release has no Nifti feature, or cannot store a scan that `map` returns")
    nibabel, path = need("nibabel"), str(tmp_path / "scan.nii")
    nibabel.save(nibabel.Nifti1Image(np.ones((2, 2, 2), "int16"), np.eye(4)), path)
    return datasets.Nifti(), path


@pytest.fixture
def sound(tmp_path):
    pytest.importorskip("torchcodec")  # it needs FFmpeg, so it is never required
    path = str(tmp_path / "sound.wav")
    with wave.open(path, "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(np.arange(800, dtype="<i2").tobytes())
    return datasets.Audio(), path


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("format", [None, "numpy", "torch"])
@pytest.mark.parametrize("nest", [False, True])
@pytest.mark.parametrize("kind", ["scan", "sound"])
def test_decoded_objects_pass_through_map(request, kind, nest, format, batched):
    need(format or "numpy")
    feature, path = request.getfixturevalue(kind)
    dataset = column([[path, path], [path]], List(feature)) if nest else column([path, None], feature)
    mapped = dataset.with_format(format).map(lambda item: {"x": item["x"], "y": item["x"]}, batched=batched)
    assert mapped.features["x"] == dataset.features["x"] and stored(mapped) == stored(dataset)
    with_python_values = dataset.map(lambda item: {"y": item["x"]}, batched=batched)
    assert stored(mapped, "y") == stored(with_python_values, "y")


def test_a_scan_changed_in_place_is_stored(scan):
    def describe(row):
        row["x"].header["descrip"] = b"changed"
        return row

    feature, path = scan
    assert column([path], feature).map(describe)[0]["x"].header["descrip"] == b"changed"


Json = getattr(datasets, "Json", None)


def jpeg_with_exif():
    exif = PIL.Image.Exif()
    exif[0x010F] = "PRIVATE"
    PIL.Image.new("RGB", (2, 2)).save(file := io.BytesIO(), "JPEG", exif=exif)
    return file.getvalue()


@with_json
@each_way
@pytest.mark.parametrize(
    "value, old, new",
    [("hello", Json, Value("string")), ([{"a": 1}], lambda: List(Json()), List({"a": Value("int8")}))],
)
def test_json_under_a_new_feature_is_encoded_afresh(batched, value, old, new):
    def job():
        return column([value], old()).map(lambda row: {"x": row["x"]}, batched=batched, features=Features(x=new))

    assert as_stock(job) == [value]


@each_way
@pytest.mark.parametrize("format, new", [("numpy", Array3D((1, 1, 3), "uint8")), (None, Image("L"))])
def test_an_image_under_a_new_feature_is_encoded_afresh(batched, format, new):
    source = column([PIL.Image.new("RGB", (1, 1), (9, 9, 9))]).with_format(format)
    result = source.map(lambda row: {"x": row["x"]}, batched=batched, features=Features(x=new))
    assert np.asarray(result[0]["x"]).tolist() == ([[[9, 9, 9]]] if format else [[9]])


@pytest.mark.parametrize("is_new", [False, True])
def test_only_the_very_image_keeps_its_file(is_new):
    def function(row):
        return {"x": PIL.Image.frombytes("RGB", (2, 2), row["x"].tobytes()) if is_new else row["x"]}

    result = column([{"bytes": jpeg_with_exif(), "path": "a.jpg"}], Image()).map(function)
    assert (b"PRIVATE" in stored(result)[0]["bytes"]) is not is_new


def test_a_map_can_embed_a_file(tmp_path):
    (path := tmp_path / "a.jpg").write_bytes(jpeg_with_exif())
    source = column([str(path)], Image())
    (row,) = as_stock(lambda: source.map(lambda row: {"x": PIL.Image.open(io.BytesIO(path.read_bytes()))}))
    assert row["bytes"] and not row["path"]


@pytest.mark.skipif(not hasattr(datasets, "Json"), reason="this release has no Json feature")
def test_reordering_the_keys_of_json_is_a_change():
    dataset = column([{"b": 1, "a": 2}], datasets.Json())
    assert list(dataset.map(lambda row: {"x": dict(sorted(row["x"].items()))})[0]["x"]) == ["a", "b"]
