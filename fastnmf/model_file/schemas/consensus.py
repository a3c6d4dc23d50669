"""Schema of the consensus factorization."""

from ...model_selection import ConsensusNMF
from ..schema import Array, Schema
from .factorizations import COMMON_ATTRIBUTES

SCHEMAS = (
    Schema(
        ConsensusNMF,
        COMMON_ATTRIBUTES
        | {"stability_": Array("n_components_"), "support_": Array("n_components_"), "silhouette_": float},
    ),
)
