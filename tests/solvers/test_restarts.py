import pytest

from fastnmf import NMF

from ..reference import LOSSES, make_count_matrix

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("solver", ["auto", "mu"])
def test_restarts_keep_best_result_on_any_thread_count(solver, loss):
    def compute_error(n_init, n_threads=None):
        model = NMF(9, init="random", solver=solver, beta_loss=loss, n_init=n_init, n_threads=n_threads)
        return model.set_params(random_state=0).fit(make_count_matrix(60, 50)).reconstruction_err_

    assert compute_error(12) < compute_error(1)
    assert compute_error(12) <= compute_error(2) <= compute_error(1)
    assert compute_error(12, 1) == compute_error(12, 3)
