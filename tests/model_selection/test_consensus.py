import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import check_estimator

import fastnmf
from fastnmf import NMF
from fastnmf._solvers.sketched_restarts import is_sketch_suitable
from fastnmf.model_selection import ConsensusNMF, compute_stability_curve, match_components
from fastnmf.model_selection._clustering import cluster_components

from ..threads import simulate_cpus
from .planted import LOSSES, make_planted_matrix


@pytest.fixture(scope="module")
def planted():
    return make_planted_matrix("gaussian", 4, 0)


def create_model(**parameters):
    return ConsensusNMF(**{"n_components": 4, "n_init": 7, "random_state": 0} | parameters)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_passes_estimator_checks():
    results = check_estimator(ConsensusNMF(2, n_init=2), on_fail=None)
    assert [
        (result["check_name"], result["exception"]) for result in results if result["status"] == "failed"
    ] == []


@pytest.mark.parametrize(("kind", "loss"), LOSSES.items())
def test_recovers_planted_components(kind, loss):
    X, H = make_planted_matrix(kind, 4, 1)
    model = create_model(beta_loss=loss)
    W = model.fit_transform(X)
    assert match_components(model, H).cosines.min() > 0.97
    assert min(model.silhouette_, *model.stability_, *model.support_) > 0.8
    assert_allclose(np.linalg.norm(model.components_, axis=1), 1)
    assert (np.diff(W.sum(axis=0) * model.components_.sum(axis=1)) < 0).all()
    assert_array_equal(W, model.transform(X))
    single_error = NMF(4, beta_loss=loss, random_state=0).fit(X).reconstruction_err_
    assert model.reconstruction_err_ == pytest.approx(single_error, rel=5e-3)


@pytest.mark.parametrize(("shape", "convert"), [((1000, 520), np.array), ((520, 1000), sp.csr_array)])
def test_sketched_restarts_reach_plain_fit(shape, convert):
    X = convert(make_planted_matrix("gaussian", 5, 0, shape)[0])
    model, expected = create_model(n_components=5), NMF(5, tol=1e-6, random_state=0).fit(X)
    assert is_sketch_suitable(model._prepare_fit(X, None, None, None)[1])
    assert match_components(model.fit(X), expected).cosines.min() > 0.999
    assert model.reconstruction_err_ == pytest.approx(expected.reconstruction_err_, rel=1e-3)


@pytest.mark.parametrize("shape", [(200, 80), (1000, 520)])
def test_bits_are_independent_of_thread_count(shape):
    X, _ = make_planted_matrix("gaussian", 4, 0, shape)
    with simulate_cpus(3):
        first, second = create_model(n_threads=1), create_model(n_threads=3)
        assert_array_equal(first.fit_transform(X), second.fit_transform(X))
    assert_array_equal(first.components_, second.components_)
    assert_array_equal(first.stability_, second.stability_)
    assert first.reconstruction_err_ == second.reconstruction_err_


def test_clustering_drops_outliers_and_takes_medians():
    restarts = np.tile(np.eye(2, 4), (10, 1, 1)) * [[2], [3]]
    restarts[0, 1], restarts[1, 0] = [0, 0, 1, 0], [1, 0, 0, 0.2]
    consensus = cluster_components(restarts, 0.5, seed=0)
    order = consensus.norms.argsort()
    assert_allclose(consensus.components[order], np.eye(2, 4))
    assert_allclose(consensus.norms[order], [2, 3])
    assert_allclose(consensus.support[order], [1, 0.9])
    assert consensus.stability[order[0]] < consensus.stability[order[1]] == pytest.approx(1)


def test_strict_filter_names_threshold(planted):
    with pytest.raises(ValueError, match=r"threshold of 1e-09.*Increase distance_threshold"):
        create_model(distance_threshold=1e-9).fit(planted[0])


def test_fixed_components_stay_first(planted):
    X, H = planted
    model = create_model(fixed_components=H[:2]).fit(X)
    assert_array_equal(model.components_[:2], H[:2])
    assert match_components(model, H).cosines.min() > 0.99


def test_penalized_consensus_keeps_scale(planted):
    model, expected = create_model(alpha_W=0.01).fit(planted[0]), NMF(4, alpha_W=0.01).fit(planted[0])
    assert np.linalg.norm(model.components_) == pytest.approx(np.linalg.norm(expected.components_), rel=0.02)


def test_accepts_missing_values_and_dask(planted):
    X, H = planted
    X_missing = np.where(np.random.default_rng(0).random(X.shape) < 0.2, np.nan, X)
    assert match_components(create_model(missing="ignore").fit(X_missing), H).cosines.min() > 0.99
    model = create_model(n_init=2)
    W = model.fit_transform(da.from_array(X, (100, -1)))
    assert np.linalg.norm(X - W.compute() @ model.components_) == pytest.approx(model.reconstruction_err_)
    assert match_components(model, H).cosines.min() > 0.99


def test_interrupt_leaves_model_unfitted(planted):
    def interrupt(completed, total):
        if completed == 2:
            raise KeyboardInterrupt

    model = create_model(n_init=10_000, n_threads=2)
    with simulate_cpus(2), pytest.raises(KeyboardInterrupt):
        model.fit(planted[0], progress=interrupt)
    assert not hasattr(model, "components_")


def test_model_file_round_trip(planted, tmp_path):
    frame = pd.DataFrame(planted[0]).add_prefix("gene")
    model = create_model().fit(frame)
    fastnmf.save(model, tmp_path / "model.npz")
    loaded = fastnmf.load(tmp_path / "model.npz")
    assert_array_equal(loaded.transform(frame), model.transform(frame))
    assert_array_equal(loaded.stability_, model.stability_)


def test_stability_falls_above_planted_rank(planted):
    curve = compute_stability_curve(planted[0], [7, 4], n_init=7, random_state=0)
    assert curve.silhouette[0] > 0.98 > 0.9 > curve.silhouette[1]
    assert_array_equal(
        curve.models[4].components_, create_model(distance_threshold=2).fit(planted[0]).components_
    )
    assert_array_equal(curve.plot(Figure().add_subplot()).lines[0].get_ydata(), curve.silhouette)
