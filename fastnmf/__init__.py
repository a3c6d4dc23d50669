"""Fast non-negative matrix factorization, a drop-in for scikit-learn's NMF."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

# Loaded at once: threadpoolctl can limit only an OpenMP runtime that is already there.
from ._runtime import show_config
from ._version import __version__ as __version__

# The other names load on first use, so that `fastnmf --help` does not wait for scikit-learn.
_HOMES = {
    "NMF": "decomposition",
    "MiniBatchNMF": "decomposition",
    "activation_features": "decomposition",
    "non_negative_factorization": "decomposition",
    "load": "model_file",
    "save": "model_file",
}
__all__ = [
    "NMF",
    "MiniBatchNMF",
    "activation_features",
    "load",
    "non_negative_factorization",
    "save",
    "show_config",
]

if TYPE_CHECKING:
    from .decomposition import NMF, MiniBatchNMF, activation_features, non_negative_factorization
    from .model_file import load, save


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f".{_HOMES[name]}", __name__), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
