"""Which rank to fit, and which components survive a change of seed."""

from ._components import ComponentMatch, find_top_features, match_components
from ._consensus import ConsensusNMF
from ._rank import RankSelection, select_rank
from ._stability import StabilityCurve, compute_stability_curve

__all__ = [
    "ComponentMatch",
    "ConsensusNMF",
    "RankSelection",
    "StabilityCurve",
    "compute_stability_curve",
    "find_top_features",
    "match_components",
    "select_rank",
]
