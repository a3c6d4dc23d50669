"""Measure the word recognizer in noise, on connected digits and on unknown sounds.

FASTNMF_DATA=... python benchmarks/word_robustness.py [noise] [strings] [rejection] [--features mfcc]
"""

import argparse
import os
import time
from pathlib import Path

import numpy as np
import soxr

from fastnmf.evaluation import count_word_errors, read_corpus
from fastnmf.speech import WordRecognizer, read_clip

RATE = 16_000
FRAME_LENGTH = 160
FALSE_REJECTION_RATE = 0.05


def load_corpus(name):
    return read_corpus(Path(os.environ["FASTNMF_DATA"], name, "manifest.csv"))


def load_signals(clips):
    return [read_clip(clip, sample_rate=RATE)[0] for clip in clips]


def load_noises():
    return load_signals(sorted(Path(os.environ["FASTNMF_DATA"], "noise").glob("*.flac")))


def split_arabic_digits():
    corpus = load_corpus("digits-arabic")
    is_train = np.array(corpus.splits) == "train"
    return corpus.subset(np.flatnonzero(is_train)), corpus.subset(np.flatnonzero(~is_train))


def add_noise(signal, noise, snr_db, rng):
    """Add an excerpt of `noise` at `snr_db` below the frames within 25 dB of the signal's maximum."""
    powers = signal[: len(signal) // FRAME_LENGTH * FRAME_LENGTH].reshape(-1, FRAME_LENGTH).var(axis=1)
    level = powers[powers > powers.max() * 10**-2.5].mean()
    excerpt = noise[rng.integers(len(noise) - len(signal)) :][: len(signal)]
    return signal + excerpt * np.sqrt(level / noise.var() * 10 ** (-snr_db / 10))


def measure_noise(features):
    """Print the accuracy and the mean probability of the predicted word, for each condition."""
    train, test = split_arabic_digits()
    model = WordRecognizer(features, random_state=0).fit(train.clips, train.labels)
    signals, noises, rng = load_signals(test.clips), load_noises(), np.random.default_rng(0)
    click = np.concatenate([rng.uniform(-1, 1, RATE // 50), np.zeros(RATE // 5)])
    conditions = {
        "clean": [(signal, RATE) for signal in signals],
        "after a click": [(np.concatenate([click * np.abs(x).max(), x]), RATE) for x in signals],
        "at 8 kHz": [(soxr.resample(signal, RATE, 8000), 8000) for signal in signals],
    }
    for snr_db in (10, 5, 0):
        conditions[f"{snr_db} dB"] = [
            (add_noise(signal, noises[index % len(noises)], snr_db, rng), RATE)
            for index, signal in enumerate(signals)
        ]
    for name, clips in conditions.items():
        probabilities = model.predict_proba(clips)
        accuracy = np.mean(model.classes_[probabilities.argmax(axis=1)] == test.labels)
        print(f"{name}: accuracy {accuracy:.1%}, mean probability {probabilities.max(axis=1).mean():.1%}")


def measure_strings(features):
    """Print the word error rate after training on isolated digits, and on other speakers' strings."""
    digits, strings = load_corpus("digits-english"), load_corpus("digit-strings")
    strings = strings.subset(np.flatnonzero(["oh" not in transcript for transcript in strings.labels]))
    transcripts = [transcript.split() for transcript in strings.labels]
    recordings = [read_clip(clip) for clip in strings.clips]

    def count_errors(model, indices):
        return sum(
            count_word_errors(
                transcripts[index], [s.label for s in model.transcribe(recordings[index])]
            ).error_count
            for index in indices
        )

    word_count = sum(map(len, transcripts))
    model = WordRecognizer(features, random_state=0).fit(digits.clips, digits.labels)
    print(
        f"trained on isolated digits: {count_errors(model, range(len(strings))) / word_count:.1%} word errors"
    )
    noise_word_counts = [len(model.transcribe((noise, RATE))) for noise in load_noises()]
    print(f"words found in each noise alone: {noise_word_counts}")
    for sample_rate in (8000, RATE):
        signal = np.concatenate([soxr.resample(x, rate, sample_rate) for x, rate in recordings])
        start = time.process_time()
        model.transcribe((signal, sample_rate))
        print(
            f"{len(signal) / sample_rate / (time.process_time() - start):.0f}x real time at {sample_rate} Hz"
        )

    halves, error_count = np.unique(strings.speakers, return_inverse=True)[1] % 2, 0
    for half in (0, 1):
        train = np.flatnonzero(halves != half)
        model.fit([recordings[index] for index in train], [transcripts[index] for index in train])
        error_count += count_errors(model, np.flatnonzero(halves == half))
    print(f"trained on the other half of the speakers' strings: {error_count / word_count:.1%} word errors")


def measure_rejection(features):
    """Print false acceptances at the threshold that rejects 5% of the known test words."""
    train, test = split_arabic_digits()
    known_train = train.subset(np.flatnonzero(np.array(train.labels) < "5"))
    is_known = np.array(test.labels) < "5"
    model = WordRecognizer(features, false_rejection_rate=FALSE_REJECTION_RATE, random_state=0)
    model.fit(known_train.clips, known_train.labels)
    known = test.subset(np.flatnonzero(is_known)).clips
    threshold = np.quantile(model.score_samples(known), FALSE_REJECTION_RATE)
    print(
        f"the model's own threshold rejects {np.mean(model.predict(known) == 'unknown'):.1%} of known words"
    )
    unknown_sounds = {
        "other digits of the same speakers": test.subset(np.flatnonzero(~is_known)).clips,
        "vocalizations": load_corpus("vocal-deeply").clips,
        "noise": [(part, RATE) for noise in load_noises() for part in np.array_split(noise, 16)],
    }
    for name, clips in unknown_sounds.items():
        print(f"{name}: {np.mean(model.score_samples(clips) >= threshold):.1%} accepted")


if __name__ == "__main__":
    measurements = {"noise": measure_noise, "strings": measure_strings, "rejection": measure_rejection}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=measurements)
    parser.add_argument("--features", default="nmf+mfcc")
    arguments = parser.parse_args()
    for name in arguments.names or measurements:
        measurements[name](arguments.features)
