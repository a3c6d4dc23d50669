"""What `NMF` and `MiniBatchNMF` share as scikit-learn transformers."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .._problem.config import FitContext, SolverConfig
from .._problem.matrix import Array
from .._problem.result import FitResult


class BaseNMF(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    components_: Array

    def inverse_transform(self, X: Any) -> Any:
        """Reconstruct data (n_samples, n_features) from activations X (n_samples, n_components)."""
        check_is_fitted(self)
        activations = X if hasattr(X, "shape") else np.asarray(X)
        if activations.shape[-1:] != self.components_.shape[:1]:
            raise ValueError(
                f"X has the shape {activations.shape}, but there are {self._n_components} components."
            )
        return activations @ self.components_

    @property
    def _n_components(self) -> int:
        return len(self.components_)

    _n_features_out = _n_components  # read by the mixin that names the outputs

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")

    def _get_fitted_components(self) -> Array:
        if (
            not self.__sklearn_is_fitted__()
        ):  # check_is_fitted builds the tags, which small calls would notice
            check_is_fitted(self)
        return self.components_

    def _validate_parameters(self) -> tuple[SolverConfig, FitContext]:
        parameters = vars(self)
        return SolverConfig.from_parameters(parameters), FitContext.from_parameters(parameters)

    def _validate_features(self, X: Any, converted: Any, *, reset: bool) -> None:
        """Record the count and names of the features, or check them. `converted` is X as a matrix."""
        if (
            not reset
            and (isinstance(X, np.ndarray) or sp.issparse(X))
            and "feature_names_in_" not in vars(self)
            and X.shape[1] == self.components_.shape[1]
        ):
            return  # there are no names to compare, and validate_data takes longer than solving one row
        validate_data(self, X if hasattr(X, "columns") else converted, reset=reset, skip_check_array=True)

    def _store_result(self, result: FitResult) -> None:
        self.components_, self.n_components_ = result.H, len(result.H)
        self.n_iter_, self.reconstruction_err_ = result.iteration_count, result.reconstruction_error

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = tags.input_tags.sparse = True
        tags.input_tags.allow_nan = getattr(self, "missing", "error") != "error"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
