from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Literal

import numpy as np
import pytest

from fastnmf.model_file.schema import Array, restore_value


class Scale(StrEnum):
    LOG = "log"


@dataclass(frozen=True)
class FrontEnd:
    band_edges: tuple[float, float]
    scale: Scale


@dataclass(frozen=True)
class Recipe:
    front_end: FrontEnd | None
    factors: tuple[float, ...]
    kernel: Literal["rbf", "linear"]
    iteration_count: int = 15


RECIPE = Recipe(FrontEnd((100, 0.9), Scale.LOG), (0.9, 1.0, 1.1), "rbf")


@pytest.mark.parametrize("expected", [RECIPE, Recipe(None, (), "linear")])
def test_dataclass_is_rebuilt_from_its_fields(expected):
    assert restore_value(asdict(expected), Recipe, "recipe_", {}) == expected


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"factors": (1.0, np.nan)}, r"recipe_\.factors\[1\] is nan"),
        ({"kernel": "cubic"}, r"recipe_\.kernel is 'cubic'"),
        ({"iteration_count": 1.5}, "expected int"),
        ({"front_end": {"band_edges": (1.0,), "scale": "log"}}, "band_edges must be a sequence of 2"),
        ({"extra": 1}, "unknown fields: extra"),
    ],
)
def test_invalid_field_is_named(changes, message):
    with pytest.raises(ValueError, match=message):
        restore_value(asdict(RECIPE) | changes, Recipe, "recipe_", {})


def test_missing_field_does_not_take_its_default():
    fields = asdict(RECIPE)
    del fields["iteration_count"]

    with pytest.raises(ValueError, match="iteration_count"):
        restore_value(fields, Recipe, "recipe_", {})


def test_named_dimension_has_one_length():
    with pytest.raises(ValueError, match=r"pair_\[1\] has shape \(3,\), expected \(2,\)"):
        restore_value([np.ones(2), np.ones(3)], [Array("rank"), Array("rank")], "pair_", {})
