"""The classifier of the vocalization system: scaling, upsampling and an SVM."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC
from sklearn.utils import check_scalar
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from ..._runtime import limit_blas_threads
from ..estimator import check_choice

_BATCH_ROWS = 256  # bounds the kernel matrix
_TIE_MARGIN = 1e-9


class SvmScores(NamedTuple):
    """The results for n rows."""

    codes: NDArray[np.intp]  # the index of the class with the most votes, of shape (n,)
    margins: NDArray[np.float64]  # each class's smallest margin over another class, of shape (n, n_classes)
    distances: NDArray[np.float64]  # gamma times the squared distance to that class's nearest support vector


class ScaledSVM(ClassifierMixin, BaseEstimator):
    """Scale the features, upsample the smaller classes and fit a support vector machine.

    scikit-learn's `SVC` does the training. Its result is kept as plain arrays, so a saved model
    does not depend on that library's internals.

    Parameters
    ----------
    kernel : {"rbf", "linear"}
    C : float
        The cost of a margin violation.
    relative_gamma : float
        The RBF kernel's gamma, as a multiple of the value that `SVC(gamma="scale")` takes.
    scaling : {"range", "standard"}
        Scale each feature to [-1, 1], or to zero mean and unit variance.
    block_sizes : sequence of int, optional
        Widths of consecutive groups of features that are to count equally in distances.
    block_weights : sequence of float, optional
        The groups' relative contributions to squared distances, if they are not to be equal.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
    repeats_ : array of shape (n_classes,)
        How many times each sample of a class counts.
    scale_, offset_ : arrays of shape (n_features,)
        The SVM sees `X * scale_ + offset_`.
    gamma_, support_vectors_, n_support_, dual_coef_, intercept_
        As in `SVC`.

    Examples
    --------
    >>> ScaledSVM().fit([[0, 10], [1, 20], [8, 90]], ["low", "low", "high"]).predict([[7, 80]]).tolist()
    ['high']
    """

    def __init__(
        self,
        *,
        kernel: str = "rbf",
        C: float = 1.0,
        relative_gamma: float = 1.0,
        scaling: str = "range",
        block_sizes: Sequence[int] | None = None,
        block_weights: Sequence[float] | None = None,
    ) -> None:
        self.kernel = kernel
        self.C = C
        self.relative_gamma = relative_gamma
        self.scaling = scaling
        self.block_sizes = block_sizes
        self.block_weights = block_weights

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit to features of shape (n_samples, n_features) and their labels."""
        self.check_options()
        features, labels = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(labels)
        self.classes_, codes, counts = np.unique(labels, return_inverse=True, return_counts=True)
        self.repeats_ = np.round(counts.max() / counts).astype(int)
        self.scale_, self.offset_ = self._fit_scaling(features)
        scaled = features * self.scale_ + self.offset_

        # Counting a sample's violation n times has the same optimum as n copies of it, and is faster.
        repeats = self.repeats_[codes]
        mean = np.average(scaled.mean(axis=1), weights=repeats)
        variance = np.average(((scaled - mean) ** 2).mean(axis=1), weights=repeats)
        self.gamma_ = float(self.relative_gamma / (scaled.shape[1] * variance or 1))
        svc = SVC(kernel=self.kernel, C=self.C, gamma=self.gamma_).fit(scaled, codes, sample_weight=repeats)

        self.support_vectors_, self.n_support_ = svc.support_vectors_, svc.n_support_
        self.dual_coef_, self.intercept_ = svc.dual_coef_, svc.intercept_
        return self

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return the label of each row, by the votes of all pairs of classes."""
        check_is_fitted(self, "intercept_")
        features = validate_data(self, X, dtype=np.float64, reset=False)
        with limit_blas_threads():
            return self.classes_[self.compute_scores(features).codes]

    def compute_scores(self, features: NDArray[np.float64]) -> SvmScores:
        """Return the winning class, margins and novelty of each row of `features`, without validation."""
        scaled = features * self.scale_ + self.offset_
        batches = [
            self._score_batch(scaled[start : start + _BATCH_ROWS])
            for start in range(0, len(scaled), _BATCH_ROWS)
        ]
        return SvmScores(*map(np.concatenate, zip(*batches, strict=True)))

    def check_options(self) -> None:
        """Raise `ValueError` for an invalid parameter. Call it before computing slow features."""
        check_choice("kernel", self.kernel, ("rbf", "linear"))
        check_choice("scaling", self.scaling, ("range", "standard"))
        for name in ("C", "relative_gamma"):
            check_scalar(getattr(self, name), name, Real, min_val=0, include_boundaries="neither")

    def _fit_scaling(self, features: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        if self.scaling == "range":
            ranges = MinMaxScaler((-1, 1)).fit(features)
            scale, offset = ranges.scale_, ranges.min_
        else:
            moments = StandardScaler().fit(features)
            scale, offset = 1 / moments.scale_, -moments.mean_ / moments.scale_
        if self.block_sizes is None:
            return scale, offset
        sizes = np.asarray(self.block_sizes)
        if sizes.sum() != features.shape[1]:
            raise ValueError(f"block_sizes add up to {sizes.sum()}, but X has {features.shape[1]} features")
        block_weights = np.ones(len(sizes)) if self.block_weights is None else np.asarray(self.block_weights)
        if block_weights.shape != sizes.shape or not (block_weights >= 0).all():
            raise ValueError(
                f"block_weights must be {len(sizes)} non-negative numbers, not {self.block_weights}"
            )
        weights = np.repeat(np.sqrt(block_weights * sizes.mean() / sizes), sizes)
        return scale * weights, offset * weights

    def _score_batch(self, scaled: NDArray[np.float64]) -> SvmScores:
        vectors, class_count, rows = self.support_vectors_, len(self.classes_), np.arange(len(scaled))
        products = scaled @ vectors.T
        squared_norms = np.vecdot(scaled, scaled)[:, np.newaxis]
        distances = self.gamma_ * (squared_norms - 2 * products + np.vecdot(vectors, vectors))
        kernel = np.exp(-distances) if self.kernel == "rbf" else products

        # terms[:, j, i] is what the vectors of class i add to its margin over the j-th of the other classes.
        stops = np.cumsum(self.n_support_)
        spans = list(map(slice, stops - self.n_support_, stops, strict=True))
        terms = np.stack([kernel[:, span] @ self.dual_coef_[:, span].T for span in spans], axis=2)
        first, second = np.triu_indices(class_count, 1)
        pair_margins = terms[:, second - 1, first] + terms[:, first, second] + self.intercept_
        if class_count == 2:  # SVC reverses its signs for two classes
            pair_margins = -pair_margins
        margins = np.full((len(scaled), class_count, class_count), np.inf)
        margins[:, first, second], margins[:, second, first] = pair_margins, -pair_margins
        # As in SVC, a margin of 0 is a vote for the later class, and equal votes go to the earlier one.
        codes = (
            ((margins > 0) | ((margins == 0) & np.tri(class_count, dtype=bool))).sum(axis=2).argmax(axis=1)
        )
        # Where the votes form a cycle, another class can have the largest of the smallest margins.
        min_margins = margins.min(axis=2)
        min_margins[rows, codes] = min_margins.max(axis=1) + _TIE_MARGIN
        nearest = np.minimum.reduceat(distances, stops - self.n_support_, axis=1)
        return SvmScores(codes, min_margins, nearest[rows, codes])
