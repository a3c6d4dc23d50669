"""Schemas of the word recognizer and its stages."""

from ...speech import FrameFeatures, WordHMMs, WordRecognizer
from ...speech.calibration import Calibration
from ...speech.words.recipes import BAND_COUNT, DecodingRecipe, FeatureRecipe
from ..codec import EstimatorRecord
from ..schema import LABEL_KINDS, Array, Nullable, Schema, require_equal

# What format version 1 implied by a recipe's name. These values must never change.
_VERSION_1_COMMON = {"preemphasis": 0.97, "mfcc_count": 10, "mfcc_range_db": 80.0, "delta_half_width": 2}
_VERSION_1_RECIPES: dict[str, dict[str, object]] = {
    "tuned": {
        "frame_seconds": 0.025,
        "min_frequency": 100.0,
        "max_frequency_fraction": 0.96,
        "normalizer": {"channel_fraction": 0.4, "range_db": 15.0, "floor": 1e-6},
        "nmf_exponent": 1 / 6,
        "level_offset": 0.3,
        "mfcc_exponent": 1 / 15,
        "delta_order": 2,
    },
    "paper": {
        "frame_seconds": 0.020,
        "min_frequency": 0.0,
        "max_frequency_fraction": 1.0,
        "normalizer": None,
        "nmf_exponent": 0.5,
        "level_offset": None,
        "mfcc_exponent": None,
        "delta_order": 1,
    },
}
# Version 1 solved for the activations to convergence.
_VERSION_1_SOLVERS = {
    "auto": {"beta_loss": "kullback-leibler", "solver": "auto", "max_iter": 2000, "tol": 1e-4},
    "mu": {"beta_loss": "kullback-leibler", "solver": "mu", "max_iter": 2000, "tol": 1e-4},
}


def _migrate_features_from_version_1(record: EstimatorRecord) -> None:
    recipe, solver = (
        _VERSION_1_RECIPES[record.parameters["recipe"]],
        _VERSION_1_SOLVERS[record.parameters["solver"]],
    )
    record.fitted["recipe_"] = _VERSION_1_COMMON | recipe | {"solver": solver}


def _migrate_hmms_from_version_1(record: EstimatorRecord) -> None:
    record.parameters |= {"skip_probability": 0.0, "silence_pooling": 0.2, "feature_weights": None}
    record.fitted |= {"silence_stay_": 0.9, "cut_state_cost_": 10.0}


def _migrate_recognizer_from_version_1(record: EstimatorRecord) -> None:
    record.parameters |= {"narrowband": False, "false_rejection_rate": 0.0, "unknown_label": "unknown"}
    record.fitted |= dict.fromkeys(
        ["narrowband_", "calibration_", "loop_hmms_", "loop_calibration_", "decoding_"]
    )


def _check_hmms(model: WordHMMs) -> None:
    model.validate_feature_weights(model.means_.shape[-1])


def _check_recognizer(model: WordRecognizer) -> None:
    feature_count = len(model.get_feature_names_out())
    for name, hmms in {"hmms_": model.hmms_, "loop_hmms_": model.loop_hmms_}.items():
        if hmms is not None:
            require_equal(f"{name}.classes_", hmms.classes_, model.classes_)
            require_equal(f"the feature count of {name}.means_", hmms.means_.shape[-1], feature_count)
    if model.narrowband_ is not None:
        require_equal("narrowband_.classes_", model.narrowband_.classes_, model.classes_)


SCHEMAS = (
    Schema(
        FrameFeatures,
        {
            "sample_rate_": int,
            "recipe_": FeatureRecipe,
            "components_": Nullable(Array("n_components", BAND_COUNT)),
        },
        migrations={1: _migrate_features_from_version_1},
    ),
    Schema(
        WordHMMs,
        {
            "classes_": Array("word_count", kinds=LABEL_KINDS),
            "weights_": Array("word_count", "n_states", "n_gaussians"),
            "means_": Array("word_count", "n_states", "n_gaussians", "feature_count"),
            "variances_": Array("word_count", "n_states", "n_gaussians", "feature_count"),
            "stay_": Array("word_count", "n_states"),
            "silence_": Nullable(
                [
                    Array("n_silence_gaussians"),
                    Array("n_silence_gaussians", "feature_count"),
                    Array("n_silence_gaussians", "feature_count"),
                ]
            ),
            "silence_stay_": float,
            "cut_state_cost_": float,
        },
        check=_check_hmms,
        migrations={1: _migrate_hmms_from_version_1},
    ),
    Schema(
        WordRecognizer,
        {
            "sample_rate_": int,
            "classes_": Array("word_count", kinds=LABEL_KINDS),
            "frame_features_": FrameFeatures,
            "hmms_": WordHMMs,
            "narrowband_": Nullable(WordRecognizer),
            "calibration_": Calibration | None,
            "loop_hmms_": Nullable(WordHMMs),
            "loop_calibration_": Calibration | None,
            "decoding_": DecodingRecipe | None,
        },
        check=_check_recognizer,
        migrations={1: _migrate_recognizer_from_version_1},
    ),
)
