"""Print the event detector's segment F1 and event F1 on scenes of held-out speakers' clips in real noise.

python benchmarks/event_f1.py CORPUS NOISE_DIRECTORY [--features mfcc nmf+mfcc]
"""

import argparse

import numpy as np
from noisy_audio import SAMPLE_RATE, find_active_part, read_noises, read_signals, sample_noise

from fastnmf.evaluation import count_event_matches, count_segment_matches, read_corpus, speaker_folds
from fastnmf.speech import EventDetector

SNRS_DB = (30, 20, 10, 5)
LOG_GAP_SECONDS = np.log([0.3, 3])
LEVEL_RANGE_DB = 4


def arrange_events(signals, labels, rng):
    """Return a signal of the clips' active parts, at an RMS near 1 and 0.3 to 3 s apart; and its events."""
    pieces, events, start = [np.zeros(2 * SAMPLE_RATE)], [], 2.0
    for signal, label in zip(signals, labels, strict=True):
        level, span = find_active_part(signal)
        event = signal[span] / level * 10 ** (rng.uniform(-LEVEL_RANGE_DB, LEVEL_RANGE_DB) / 20)
        events.append((start, start + len(event) / SAMPLE_RATE, label))
        pieces.append(np.pad(event, (0, int(np.exp(rng.uniform(*LOG_GAP_SECONDS)) * SAMPLE_RATE))))
        start += len(pieces[-1]) / SAMPLE_RATE
    return np.concatenate(pieces), events


def compute_f1(corpus, signals, noises, features):
    """Return the segment F1 and the event F1 at each SNR, in percent."""
    rng, labels = np.random.default_rng(0), np.array(corpus.labels)
    counts = np.zeros((len(SNRS_DB), 2, 3))
    for train, test in speaker_folds(corpus, n_folds=3):
        detector = EventDetector(features, random_state=0).fit(
            [(signals[i], SAMPLE_RATE) for i in train], labels[train]
        )
        for noise, indices in zip(noises, np.array_split(rng.permutation(test), len(noises)), strict=True):
            signal, events = arrange_events([signals[i] for i in indices], labels[indices], rng)
            excerpt = sample_noise(noise, len(signal), rng)
            for row, snr_db in enumerate(SNRS_DB):
                segments = detector.detect((signal + 10 ** (-snr_db / 20) * excerpt, SAMPLE_RATE))
                counts[row] += [
                    count_segment_matches(events, segments),
                    count_event_matches(events, segments),
                ]
    return 200 * counts[..., 0] / counts[..., 1:].sum(axis=-1)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus")
    parser.add_argument("noise_directory", help="FLAC files of noise")
    parser.add_argument("--features", nargs="+", default=["mfcc", "nmf+mfcc"])
    arguments = parser.parse_args()
    corpus, noises = read_corpus(arguments.corpus), read_noises(arguments.noise_directory)
    signals = read_signals(corpus.clips)
    for features in arguments.features:
        scores = compute_f1(corpus, signals, noises, features)
        rows = zip(
            [*(f"{snr_db} dB" for snr_db in SNRS_DB), "mean"], [*scores, scores.mean(axis=0)], strict=True
        )
        print(
            f"{features}:", ", ".join(f"{name} {segment:.1f}/{event:.1f}" for name, (segment, event) in rows)
        )


if __name__ == "__main__":
    main()
