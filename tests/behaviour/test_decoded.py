import io
import wave

import numpy as np
import pytest

import datasets
from datasets import Image, List

from .helpers import column, need, stored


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
    if not hasattr(datasets, "Nifti"):
        pytest.skip("this release has no Nifti feature")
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
