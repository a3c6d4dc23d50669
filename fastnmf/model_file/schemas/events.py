"""The schema of the event detector."""

import numpy as np

from ...speech import EventDetector, VocalizationClassifier
from ...speech.events.network import Network
from ...speech.events.recipes import EventRecipe
from ...speech.events.topology import count_columns
from ..schema import LABEL_KINDS, Array, Nullable, Schema, require_equal


def _check_detector(model: EventDetector) -> None:
    class_count = len(model.classes_)
    require_equal(
        "the output count of network_", model.network_.output_layer.shape[1], count_columns(class_count)
    )
    require_equal("the presence of components_", model.components_ is not None, "nmf" in model.features)
    require_equal("the presence of classifier_", model.classifier_ is not None, class_count > 1)
    if model.classifier_ is not None:
        require_equal("classifier_.classes_", model.classifier_.classes_, model.classes_)
    # The widths of the dictionary and of the network depend on the recipe, so detection checks them.
    model.detect((np.zeros(model.sample_rate_ // 10), model.sample_rate_))


SCHEMAS = (
    Schema(
        EventDetector,
        {
            "sample_rate_": int,
            "classes_": Array("class_count", kinds=LABEL_KINDS),
            "recipe_": EventRecipe,
            "components_": Nullable(Array("component_count", "value_count")),
            "network_": Network,
            "classifier_": Nullable(VocalizationClassifier),
        },
        check=_check_detector,
    ),
)
