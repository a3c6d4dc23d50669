"""The models, inputs and outputs that are frozen for each model format version.

`python -m tests.model_file.frozen_cases` adds the files that the current version's directory lacks. It never
overwrites one: a released version's files record what that release predicted.
"""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import fastnmf
from fastnmf import speech
from fastnmf.model_file import FORMAT_VERSION

SAMPLE_RATE = 8000
CLIPS_PATH = Path(__file__).with_name("unseen_clips.npz")
CORPORA = {"vocalizations": speech.synthetic_vocalizations, "words": speech.synthetic_words}
OUTPUT_METHODS = (
    *("transform", "log_likelihoods", "predict", "predict_proba", "score_samples", "get_feature_names_out"),
    *("detect.labels", "detect.times", "transcribe.labels", "transcribe.times"),
)

X_TRAIN = np.array([[1.0, 0], [0, 1], [1, 1], [2, 1], [1, 3]]) @ np.array([[4.0, 3, 0, 1], [0, 1, 2, 5]])
X_UNSEEN = np.random.RandomState(0).uniform(0.5, 8, (12, 4))  # RandomState's stream never changes

_SPEECH_OPTIONS = {"n_components": 3, "sample_rate": SAMPLE_RATE, "random_state": 0}


def _make_vocalization_case(estimator_class, **options):
    return "vocalizations", estimator_class(**_SPEECH_OPTIONS | options)


def _make_word_case(estimator_class, **options):
    return "words", estimator_class(**_SPEECH_OPTIONS | options)


# Each file's name, its kind of input and its unfitted estimator.
CASES = {
    "nmf": ("matrix", fastnmf.NMF(2, random_state=0)),
    "nmf-kl": ("matrix", fastnmf.NMF(2, beta_loss="kullback-leibler", missing="ignore", random_state=0)),
    "nmf-mu": ("matrix", fastnmf.NMF(2, solver="mu", beta_loss=1.5, max_iter=999, random_state=0)),
    "nmf-cd": ("frame", fastnmf.NMF(2, solver="cd", alpha_W=0.01, l1_ratio=0.5, random_state=0)),
    "nmf-fixed": ("matrix", fastnmf.NMF(2, fixed_components=X_TRAIN[:1], random_state=0)),
    "minibatch": ("matrix", fastnmf.MiniBatchNMF(2, random_state=0, tol=0, max_no_improvement=None)),
    "svm": ("matrix", speech.ScaledSVM(C=10.0, block_sizes=[1, 3])),
    "hmms": ("sequences", speech.WordHMMs(3, n_gaussians=2, n_silence_gaussians=1, n_cut_states=1)),
    "vocalizations-tuned": _make_vocalization_case(speech.VocalizationClassifier),
    "vocalizations-paper": _make_vocalization_case(speech.VocalizationClassifier, recipe="paper"),
    "vocalizations-mu": _make_vocalization_case(speech.VocalizationClassifier, features="nmf", solver="mu"),
    "vocalizations-frobenius": _make_vocalization_case(
        speech.VocalizationClassifier, features="nmf", beta_loss="frobenius", kernel="linear"
    ),
    "vocalizations-mfcc": _make_vocalization_case(speech.VocalizationClassifier, features="mfcc"),
    "activation-features": _make_vocalization_case(speech.ActivationFeatures, recipe="paper"),
    "mfcc-functionals": ("vocalizations", speech.MFCCFunctionals(sample_rate=SAMPLE_RATE)),
    "words-tuned": _make_word_case(speech.WordRecognizer),
    "words-paper": _make_word_case(speech.WordRecognizer, recipe="paper"),
    "words-mu": _make_word_case(
        speech.WordRecognizer, features="nmf", solver="mu", n_states=6, n_gaussians=2
    ),
    "words-mfcc": _make_word_case(speech.WordRecognizer, features="mfcc", n_states=6),
    "frame-features": _make_word_case(speech.FrameFeatures),
    "words-narrowband": _make_word_case(
        speech.WordRecognizer, features="mfcc", n_states=6, sample_rate=16_000
    ),
    "events": _make_vocalization_case(speech.EventDetector),
}
_FIRST_VERSIONS = {"words-narrowband": 2, "events": 2}  # 1 for the others
FROZEN_FILES = [
    (version, name) for name in CASES for version in range(_FIRST_VERSIONS.get(name, 1), FORMAT_VERSION + 1)
]


def get_version_directory(version):
    return Path(__file__).with_name(f"version_{version}")


def make_sequences(seed):
    """Return noisy rising and falling ramps of several lengths, and their integer labels."""
    rng, labels = np.random.RandomState(seed), [0, 1] * 6
    ramps = [np.linspace(label, 1 - label, rng.randint(2, 20))[:, np.newaxis] for label in labels]
    return [ramp + rng.normal(0, 0.4, (len(ramp), 2)) for ramp in ramps], labels


def make_training_data(input_kind):
    if input_kind in CORPORA:
        return CORPORA[input_kind](n_speakers=2, n_takes=2)[:2]
    if input_kind == "sequences":
        return make_sequences(0)
    X = pd.DataFrame(X_TRAIN, columns=list("abcé")) if input_kind == "frame" else X_TRAIN
    return X, ["a", "b", "c", "a", "b"]


@cache
def make_unseen_inputs(input_kind):
    """Return inputs that no model was trained on. Most clips are perturbed, so that many labels are wrong."""
    if input_kind == "sequences":
        return make_sequences(1)[0]
    if input_kind not in CORPORA:
        return pd.DataFrame(X_UNSEEN, columns=list("abcé")) if input_kind == "frame" else X_UNSEEN
    with np.load(CLIPS_PATH) as archive:
        signals = [archive[name] / 32768 for name in archive if name.startswith(input_kind)]
    rng, clips = np.random.RandomState(0), []
    for signal, other in zip(signals, signals[1:] + signals[:1], strict=True):
        noise = signal.std() * rng.standard_normal(len(signal))
        click = np.concatenate([rng.uniform(-1, 1, 160), np.zeros(800), signal])
        mixture = signal + np.resize(other, len(signal))
        variants = [signal, signal + 0.3 * noise, signal + noise, click, mixture, signal[: len(signal) // 2]]
        clips += [(variant, SAMPLE_RATE) for variant in variants] + [(signal, 6000), (signal, 11_025)]
    return clips


def compute_output(model, input_kind, method):
    """Return the output of `method` for the unseen inputs. ".labels" or ".times" selects from segments."""
    inputs, (method, _, field) = make_unseen_inputs(input_kind), method.partition(".")
    if field:
        recording = np.concatenate(
            [np.pad(signal, SAMPLE_RATE // 2) for signal, _ in inputs[::8] + inputs[1::8]]
        )
        recording += np.random.RandomState(0).normal(0, 0.002, len(recording))
        segments = getattr(model, method)((recording, SAMPLE_RATE))
        return np.array([s.label if field == "labels" else (s.start, s.end) for s in segments])
    output = getattr(model, method)(None if method == "get_feature_names_out" else inputs)
    if isinstance(output, list):  # a sample of the frames keeps the file small
        output = np.vstack(output)[::23]
    return output.astype(str) if output.dtype == object else output


def list_output_methods(model):
    methods = [method for method in OUTPUT_METHODS if hasattr(model, method.partition(".")[0])]
    is_streamable = getattr(model, "recipe", "tuned") == "tuned"
    return [method for method in methods if is_streamable or "." not in method]


def write_missing_files():
    directory = get_version_directory(FORMAT_VERSION)
    directory.mkdir(exist_ok=True)
    for name, (input_kind, estimator) in CASES.items():
        model_path, outputs_path = directory / f"{name}.npz", directory / f"{name}.outputs.npz"
        if not model_path.exists():
            fastnmf.save(estimator.fit(*make_training_data(input_kind)), model_path)
        if not outputs_path.exists():
            model = fastnmf.load(model_path)
            outputs = {
                method: compute_output(model, input_kind, method) for method in list_output_methods(model)
            }
            np.savez_compressed(outputs_path, **outputs)


if __name__ == "__main__":
    write_missing_files()
