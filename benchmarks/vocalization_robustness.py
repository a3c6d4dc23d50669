"""Print the vocalization classifier's recall on degraded clips, its calibration and its false acceptances.

python benchmarks/vocalization_robustness.py CORPUS NOISE_DIRECTORY UNKNOWN_CORPUS
"""

import argparse
from collections import defaultdict

import numpy as np
import soxr
from noisy_audio import SAMPLE_RATE, find_active_part, read_noises, read_signals, sample_noise

from fastnmf.evaluation import mean_recall, read_corpus, speaker_folds
from fastnmf.speech import VocalizationClassifier

FALSE_REJECTION_RATE = 0.05
UNKNOWN_CLIP_COUNT = 40


def degrade_signal(signal, noise, rng):
    """Return the clip in each condition. The click lasts 20 ms, at the clip's peak, and 200 ms before it."""
    level, click = find_active_part(signal)[0], np.abs(signal).max() * rng.uniform(-1, 1, SAMPLE_RATE // 50)
    signals = {"clean": signal, "click": np.concatenate([click, np.zeros(SAMPLE_RATE // 5), signal])}
    for snr_db in (10, 0):
        signals[f"{snr_db} dB"] = signal + level * 10 ** (-snr_db / 20) * sample_noise(
            noise, len(signal), rng
        )
    clips = {name: (samples, SAMPLE_RATE) for name, samples in signals.items()}
    return clips | {"8 kHz": (soxr.resample(signal, SAMPLE_RATE, 8000), 8000)}


def make_unknown_clips(corpus_path, noises, rng):
    indices = range(UNKNOWN_CLIP_COUNT)
    other_clips = read_corpus(corpus_path).clips
    times = np.arange(SAMPLE_RATE // 2) / SAMPLE_RATE
    signals = {
        "noise": [sample_noise(noises[i % len(noises)], 3 * len(times), rng) for i in indices],
        "tones": [
            np.pad(np.sin(2 * np.pi * rng.uniform(200, 3000) * times), len(times) // 2) for _ in indices
        ],
        "other corpus": read_signals(
            other_clips[i * len(other_clips) // UNKNOWN_CLIP_COUNT] for i in indices
        ),
    }
    return {name: [(signal, SAMPLE_RATE) for signal in group] for name, group in signals.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus")
    parser.add_argument("noise_directory", help="FLAC files of noise")
    parser.add_argument("unknown_corpus", help="clips of classes that the corpus lacks")
    arguments = parser.parse_args()
    rng, corpus = np.random.default_rng(0), read_corpus(arguments.corpus)
    noises, labels = read_noises(arguments.noise_directory), np.array(corpus.labels)
    variants = [
        degrade_signal(s, noises[i % len(noises)], rng) for i, s in enumerate(read_signals(corpus.clips))
    ]
    unknown_clips = make_unknown_clips(arguments.unknown_corpus, noises, rng)

    y_true, y_pred, confidences, is_rejected, scores = [], defaultdict(list), [], [], defaultdict(list)
    for train, test in speaker_folds(corpus):
        model = VocalizationClassifier(random_state=0).fit(
            [variants[i]["clean"] for i in train], labels[train]
        )
        y_true.extend(labels[test])
        for condition in variants[0]:
            y_pred[condition].extend(model.predict([variants[i][condition] for i in test]))
        known_clips = [variants[i]["clean"] for i in test]
        confidences.extend(model.predict_proba(known_clips).max(axis=1))
        for name, clips in (unknown_clips | {"known": known_clips}).items():
            scores[name].extend(model.score_samples(clips))
        model.set_params(false_rejection_rate=FALSE_REJECTION_RATE)
        is_rejected.extend(model.predict(known_clips) == model.unknown_label)

    print("mean recall:", ", ".join(f"{name} {mean_recall(y_true, y):.1%}" for name, y in y_pred.items()))
    accuracy = np.mean(np.equal(y_true, y_pred["clean"]))
    print(f"mean confidence {np.mean(confidences):.1%}, accuracy {accuracy:.1%}")
    print(
        f"false_rejection_rate={FALSE_REJECTION_RATE} rejects {np.mean(is_rejected):.1%} of the known clips"
    )
    threshold = np.quantile(scores.pop("known"), FALSE_REJECTION_RATE)
    acceptances = (f"{name} {np.mean(np.greater(values, threshold)):.0%}" for name, values in scores.items())
    print(f"false acceptances at {FALSE_REJECTION_RATE:.0%} false rejections:", ", ".join(acceptances))


if __name__ == "__main__":
    main()
