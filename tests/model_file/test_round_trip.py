import numpy as np
import pandas as pd
import pytest
import sklearn.decomposition
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays, scalar_dtypes
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import fastnmf
from fastnmf import speech

X = np.random.default_rng(0).gamma(1.0, size=(30, 6))


@pytest.fixture
def round_trip(tmp_path):
    def round_trip(model):
        fastnmf.save(model, tmp_path / "model")
        return fastnmf.load(tmp_path / "model")

    return round_trip


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("NMF", {}),
        ("NMF", {"solver": "cd", "alpha_W": np.float32(0.01)}),
        ("NMF", {"solver": "mu", "beta_loss": 0.5}),
        ("NMF", {"beta_loss": "kullback-leibler", "missing": "ignore", "n_init": 2, "n_threads": 1}),
        ("NMF", {"fixed_components": X[:1]}),
        ("NMF", {"fixed_components": X[:2].tolist()}),
        ("NMF", {"fixed_components": pd.DataFrame(X[:1])}),
        ("MiniBatchNMF", {"batch_size": 8}),
    ],
)
def test_loaded_factorization_transforms_bit_for_bit(round_trip, name, options, dtype):
    model = getattr(fastnmf, name)(3, random_state=0, **options).fit(X.astype(dtype))
    loaded = round_trip(model)
    assert type(loaded) is type(model)
    for parameter, value in model.get_params().items():
        np.testing.assert_array_equal(loaded.get_params()[parameter], value)
    np.testing.assert_array_equal(
        loaded.transform(X.astype(dtype)), model.transform(X.astype(dtype)), strict=True
    )
    assert loaded.get_feature_names_out().tolist() == model.get_feature_names_out().tolist()


def test_loaded_minibatch_model_resumes_partial_fit(round_trip):
    model = fastnmf.MiniBatchNMF(3, random_state=0).partial_fit(X[:15])
    loaded = round_trip(model)
    np.testing.assert_array_equal(
        loaded.partial_fit(X[15:]).components_, model.partial_fit(X[15:]).components_
    )


def test_feature_names_and_random_state_round_trip(round_trip):
    frame = pd.DataFrame(X, columns=list("abcdé字"))
    model = fastnmf.NMF(2, init="random", random_state=np.random.RandomState(1)).fit(frame)
    loaded = round_trip(model)
    np.testing.assert_array_equal(loaded.feature_names_in_, model.feature_names_in_, strict=True)
    np.testing.assert_array_equal(clone(loaded).fit(X).components_, clone(model).fit(X).components_)


@pytest.mark.parametrize("recipe", ["tuned", "paper"])
@pytest.mark.parametrize(
    ("system", "corpus"),
    [("VocalizationClassifier", "synthetic_vocalizations"), ("WordRecognizer", "synthetic_words")],
)
def test_loaded_classifier_predicts_bit_for_bit(round_trip, system, corpus, recipe):
    clips, labels, *_ = getattr(speech, corpus)(n_speakers=2, n_takes=1)
    if recipe == "paper":
        labels = np.unique(labels, return_inverse=True)[1]
    model = getattr(speech, system)(recipe=recipe, random_state=0).fit(clips, labels)
    loaded = round_trip(model)
    np.testing.assert_array_equal(loaded.predict(clips), model.predict(clips), strict=True)
    np.testing.assert_array_equal(np.vstack(loaded.transform(clips)), np.vstack(model.transform(clips)))


def test_string_dtype_labels_round_trip(round_trip):
    labels = np.array(["ja", "nein", "字"] * 10, np.dtypes.StringDType())
    model = speech.ScaledSVM().fit(X, labels)
    model.classes_ = model.classes_.astype(labels.dtype)

    np.testing.assert_array_equal(round_trip(model).predict(X), model.predict(X), strict=True)


PLAIN_DATA = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | arrays(scalar_dtypes(), (2, 3)),
    lambda items: st.lists(items) | st.tuples(items) | st.dictionaries(st.text() | st.integers(), items),
    max_leaves=6,
)


@given(value=PLAIN_DATA)
def test_plain_data_keeps_value_and_type(tmp_path_factory, value):
    model = fastnmf.NMF()
    vars(model).update(components_=X, n_components_=30, n_features_in_=6, extra_=value)
    path = tmp_path_factory.mktemp("model") / "model.npz"
    fastnmf.save(model, path)
    with np.printoptions(floatmode="unique"):
        assert repr(fastnmf.load(path).extra_) == repr(value)


def test_file_is_npz_without_pickles_at_given_path(tmp_path):
    fastnmf.save(fastnmf.NMF(2).fit(pd.DataFrame(X, columns=list("abcdef"))), tmp_path / "model.nmf")
    assert [path.name for path in tmp_path.iterdir()] == ["model.nmf"]
    with np.load(tmp_path / "model.nmf", allow_pickle=False) as archive:
        assert dict(archive)["model.components_"].shape == (2, 6)


def test_rejected_save_keeps_existing_file(tmp_path):
    class NMF(fastnmf.NMF):
        pass

    path = tmp_path / "model.npz"
    path.write_bytes(b"existing")
    with pytest.raises(NotFittedError):
        fastnmf.save(fastnmf.NMF(), path)
    for foreign in (sklearn.decomposition.NMF(), NMF()):
        with pytest.raises(TypeError, match="only fastnmf's estimators"):
            fastnmf.save(foreign, path)
    with pytest.raises(TypeError, match=r"save\(model, path\)"):
        fastnmf.save(path, fastnmf.NMF())
    assert path.read_bytes() == b"existing"


def test_interrupted_save_keeps_existing_file(tmp_path, monkeypatch):
    def raise_disk_full(file, **arrays):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np, "savez", raise_disk_full)
    (tmp_path / "model.npz").write_bytes(b"existing")
    with pytest.raises(OSError, match=r"model\.npz"):
        fastnmf.save(fastnmf.NMF(2).fit(X), tmp_path / "model.npz")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"existing"]
