"""Schemas of the matrix factorizations."""

from ...decomposition import NMF, MiniBatchNMF
from ..schema import Array, Nullable, Schema

COMMON_ATTRIBUTES = {
    "n_components_": int,
    "n_features_in_": int,
    "components_": Array("n_components_", "n_features_in_"),
    "feature_names_in_": Nullable(Array("n_features_in_", kinds="OUT")),
}

SCHEMAS = (
    Schema(NMF, COMMON_ATTRIBUTES),
    Schema(
        MiniBatchNMF,
        COMMON_ATTRIBUTES
        | {
            "running_sums_": Array(2, "n_components_", "n_features_in_"),
            "fading_": float,
            "n_steps_": int,
            "data_scale_": Nullable(float),
        },
    ),
)
