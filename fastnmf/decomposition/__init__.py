"""Non-negative matrix factorization: X (samples, features) ~ W H."""

from ._features import activation_features
from ._function import non_negative_factorization
from ._minibatch import MiniBatchNMF
from ._nmf import NMF

__all__ = ["NMF", "MiniBatchNMF", "activation_features", "non_negative_factorization"]
