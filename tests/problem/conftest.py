import numpy as np
import pytest

from fastnmf import NMF, MiniBatchNMF

from ..reference import KL, make_count_matrix

MODELS = {
    "auto": lambda: NMF(3, random_state=0),
    "auto kl": lambda: NMF(3, beta_loss=KL, random_state=0),
    "cd": lambda: NMF(3, solver="cd", tol=0, max_iter=20, random_state=0),
    "mu kl": lambda: NMF(3, solver="mu", beta_loss=KL, tol=0, max_iter=20, random_state=0),
    "mini-batch": lambda: MiniBatchNMF(3, batch_size=32, tol=0, max_iter=5, random_state=0),
}


@pytest.fixture(params=MODELS)
def create_model(request):
    return MODELS[request.param]


@pytest.fixture
def X():
    """Small integers, which every dtype represents exactly."""
    return np.minimum(np.ceil(make_count_matrix(70, 40, 0.15).toarray()), 100)
