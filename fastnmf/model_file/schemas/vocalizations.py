"""Schemas of the vocalization classifier and its stages."""

from typing import Any

import numpy as np

from ...speech import ActivationFeatures, MFCCFunctionals, ScaledSVM, VocalizationClassifier
from ...speech.calibration import Calibration
from ...speech.features import ActivationSolver
from ...speech.vocalizations.recipes import VocalizationRecipe
from ..codec import EstimatorRecord
from ..schema import LABEL_KINDS, Array, Nullable, Schema, require_equal

# Version 1 stored a recipe's name. These are the values that each name stood for; never change them.
_VERSION_1_FRAMING = {"frame_seconds": 0.025, "n_bands": 26, "n_cepstra": 13, "range_db": 80.0}
_VERSION_1_TRAINING: dict[str, Any] = {
    "augmentation": None,
    "max_dictionary_frames": None,
    "activation_iterations": 15,
    "duration_weight": 0.0,
    "novelty_weight": 0.0,
}
_VERSION_1_RECIPES = {
    "paper": {
        **_VERSION_1_TRAINING,
        "analysis": {**_VERSION_1_FRAMING, "delta_half_widths": (2,)},
        "log_activations": False,
        "scaling": "range",
        "equal_blocks": False,
        "C": 1.0,
        "relative_gamma": 1.0,
    },
    "tuned": {
        **_VERSION_1_TRAINING,
        "analysis": {
            **_VERSION_1_FRAMING,
            "delta_half_widths": (2, 10),
            "n_patch_bands": 16,
            "patch_lags": (-16, -8, -4, -2, -1, 0, 1, 2, 4, 8, 16),
            "patch_stride": 2,
            "exponent": 0.25,
            "background_quantile": 0.15,
            "background_range": (1e-5, 1e-2),
            "deviation_offset": 0.01,
        },
        "log_activations": True,
        "scaling": "standard",
        "equal_blocks": True,
        "C": 10.0,
        "relative_gamma": 0.2,
    },
}


def _add_version_1_recipe(record: EstimatorRecord) -> None:
    if record.fitted:
        record.fitted["recipe_"] = _VERSION_1_RECIPES[record.parameters["recipe"]]


def _migrate_version_1_activations(record: EstimatorRecord) -> None:
    _add_version_1_recipe(record)
    if record.fitted:
        solver = record.parameters["solver"]
        record.fitted["activation_solver_"] = {
            "beta_loss": record.parameters["beta_loss"],
            "solver": solver,
            **({"max_iter": 15, "tol": 0.0} if solver == "auto" else {"max_iter": 200, "tol": 1e-4}),
        }


def _migrate_version_1_classifier(record: EstimatorRecord) -> None:
    record.parameters["false_rejection_rate"] = 0.0
    record.fitted["calibration_"] = record.fitted["noise_features_"] = None


def _check_svm(svm: ScaledSVM) -> None:
    class_count = len(svm.classes_)
    require_equal("the sum of n_support_", svm.n_support_.sum(), len(svm.support_vectors_))
    require_equal("the row count of dual_coef_", len(svm.dual_coef_), class_count - 1)
    require_equal("the length of intercept_", len(svm.intercept_), class_count * (class_count - 1) // 2)


def _check_dictionary_width(model: ActivationFeatures) -> None:
    """The width depends on the recipe and the sample rate, so `transform` checks it."""
    model.transform([(np.zeros(model.sample_rate_ // 10), model.sample_rate_)])


def _check_classifier(model: VocalizationClassifier) -> None:
    require_equal("svm_.classes_", model.svm_.classes_, model.classes_)
    require_equal("svm_.n_features_in_", model.svm_.n_features_in_, len(model.get_feature_names_out()))
    if model.noise_features_ is not None:
        require_equal(
            "the width of noise_features_", model.noise_features_.shape[1], model.svm_.n_features_in_
        )


SCHEMAS = (
    Schema(
        ScaledSVM,
        {
            "n_features_in_": int,
            "classes_": Array("class_count", kinds=LABEL_KINDS),
            "scale_": Array("n_features_in_"),
            "offset_": Array("n_features_in_"),
            "gamma_": float,
            "support_vectors_": Array("vector_count", "n_features_in_"),
            "n_support_": Array("class_count", kinds="i"),
            "dual_coef_": Array("other_class_count", "vector_count"),
            "intercept_": Array("class_pair_count"),
        },
        check=_check_svm,
    ),
    Schema(
        MFCCFunctionals,
        {"sample_rate_": int, "recipe_": VocalizationRecipe},
        migrations={1: _add_version_1_recipe},
    ),
    Schema(
        ActivationFeatures,
        {
            "sample_rate_": int,
            "recipe_": VocalizationRecipe,
            "activation_solver_": ActivationSolver,
            "components_": Array("component_count", "value_count"),
            "component_labels_": Array("component_count", kinds=LABEL_KINDS),
        },
        check=_check_dictionary_width,
        migrations={1: _migrate_version_1_activations},
    ),
    Schema(
        VocalizationClassifier,
        {
            "sample_rate_": int,
            "classes_": Array("class_count", kinds=LABEL_KINDS),
            "activations_": Nullable(ActivationFeatures),
            "functionals_": MFCCFunctionals,
            "svm_": ScaledSVM,
            "noise_features_": Nullable(Array("noise_count", "feature_count")),
            "calibration_": Nullable(Calibration),
        },
        check=_check_classifier,
        migrations={1: _migrate_version_1_classifier},
    ),
)
