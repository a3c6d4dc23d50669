import pytest

from fastnmf import _runtime


@pytest.fixture(scope="module", params=_runtime.get_runnable_targets())
def target(request):
    """Run a test on every compiled target that this CPU supports, including the emulated ones."""
    default_target = _runtime.target
    _runtime.select_target(request.param)
    yield request.param
    _runtime.select_target(default_target)
