import io
import json
import zipfile
from contextlib import suppress

import numpy as np
import pytest

import fastnmf
from fastnmf.model_file import FORMAT_VERSION, archive

from .frozen_cases import get_version_directory


@pytest.fixture
def path(tmp_path):
    fastnmf.save(fastnmf.NMF(1).fit([[1.0, 2.0], [2.0, 4.0]]), tmp_path / "saved.npz")
    return tmp_path / "saved.npz"


def rewrite_archive(path, change):
    with np.load(path) as members:
        arrays = dict(members)
    description = json.loads(arrays.pop("description").item())
    change(description, arrays)
    np.savez(path, description=json.dumps(description).encode(), **arrays)


def test_load_rejects_truncated_file(path):
    content = path.read_bytes()
    for length in range(0, len(content), 97):
        path.write_bytes(content[:length])
        with pytest.raises(ValueError, match=r"saved\.npz is corrupt"):
            fastnmf.load(path)


def test_modified_byte_is_rejected_or_has_no_effect(path):
    content, expected = path.read_bytes(), repr(vars(fastnmf.load(path)))
    for offset in range(0, len(content), 3):
        path.write_bytes(content[:offset] + bytes([content[offset] ^ 0x11]) + content[offset + 1 :])
        with suppress(ValueError):
            assert repr(vars(fastnmf.load(path))) == expected


def test_load_rejects_newer_format(path):
    rewrite_archive(path, lambda description, _: description.update(version=FORMAT_VERSION + 1))
    with pytest.raises(
        ValueError, match=rf"saved\.npz has model format {FORMAT_VERSION + 1}, which is newer"
    ):
        fastnmf.load(path)


@pytest.mark.parametrize(
    "change",
    [
        lambda description, _: description.update(format="other"),
        lambda description, _: description.update(model=[1]),
        lambda description, _: description["model"].update({"class": "non_negative_factorization"}),
        lambda description, _: description["model"].update(package=".sklearn.svm"),
        lambda description, _: description["model"]["fitted"].update(transform=1),
        lambda description, _: description["model"]["fitted"].update(__dict__={"type": "dict", "value": []}),
        lambda description, _: description["model"]["parameters"].update(unknown=1),
        lambda description, _: description["model"]["fitted"].pop("components_"),
        lambda _, arrays: arrays.clear(),
        lambda _, arrays: arrays.update({"model.components_": np.array([print], dtype=object)}),
    ],
)
def test_load_accepts_only_registered_estimators_and_plain_arrays(path, change):
    rewrite_archive(path, change)
    with pytest.raises(ValueError, match=r"saved\.npz is corrupt"):
        fastnmf.load(path)


def test_load_rejects_array_header_larger_than_its_data(path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (2**40,)})
    with zipfile.ZipFile(path, "a") as zip_file:
        zip_file.writestr("huge.npy", header.getvalue())
    with pytest.raises(ValueError, match=r"huge\.npy does not contain the array"):
        fastnmf.load(path)


def test_size_limit_is_checked_before_any_array_is_read(path, monkeypatch):
    model = fastnmf.load(path)
    monkeypatch.setattr(archive, "MAX_UNCOMPRESSED_BYTES", 100)
    monkeypatch.delattr(zipfile.ZipFile, "open")
    with pytest.raises(ValueError, match=r"saved\.npz.*the limit is 100"):
        fastnmf.load(path)
    with pytest.raises(ValueError, match="the limit is 100"):
        fastnmf.save(model, path)


def insert_nan(array):
    corrupted = array.copy()
    corrupted.flat[-1] = np.nan
    return corrupted


# Together these contain every estimator class.
@pytest.mark.parametrize("name", ["nmf-cd", "minibatch", "vocalizations-mu", "words-mu", "events"])
def test_load_rejects_nan_or_wrong_shape_in_every_array(name, tmp_path):
    path = tmp_path / "model.npz"
    fastnmf.save(fastnmf.load(get_version_directory(FORMAT_VERSION) / f"{name}.npz"), path)
    with np.load(path) as members:
        arrays = dict(members)
    # Prediction reads neither the fit's diagnostics nor array-valued parameters.
    ignored = ("description", "loss_curve_", "repeats_", "fixed_components")

    for key, array in arrays.items():
        if key.endswith(ignored):
            continue
        first_axis = int(key.endswith("noise_features_"))  # it may have any number of rows
        corruptions = [array[np.newaxis], *(np.delete(array, 0, a) for a in range(first_axis, array.ndim))]
        for corrupted in corruptions + ([insert_nan(array)] if array.dtype.kind == "f" else []):
            np.savez(path, **arrays | {key: corrupted})
            with pytest.raises(ValueError, match=r"model\.npz is corrupt"):
                fastnmf.load(path)


def test_save_rejects_model_that_would_not_load(path):
    model, content = fastnmf.load(path), path.read_bytes()
    model.components_[0, 0] = np.nan

    with pytest.raises(ValueError, match=r"model\.components_ contains NaN"):
        fastnmf.save(model, path)
    assert path.read_bytes() == content
