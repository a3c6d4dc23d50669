"""Print the time and peak memory of training on ten hours of synthetic audio (Linux).

    python benchmarks/vocalization_memory.py [--recipe paper] [--hours 10]

As in the paper's corpus, nearly all of it is one class, which is the worst case for memory.
"""

import argparse
import resource
import time

import numpy as np

from fastnmf.speech import VocalizationClassifier, synthetic_vocalizations

TURN_SECONDS = 9
MINORITY_CLASS_SIZE = 600


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--recipe", choices=["paper", "tuned"], default="paper")
    parser.add_argument("--hours", type=float, default=10)
    arguments = parser.parse_args()

    clips, labels, *_ = synthetic_vocalizations(n_speakers=20, n_takes=5)
    rate = clips[0][1]
    speech = np.concatenate([clip[0] for clip, label in zip(clips, labels, strict=True) if label == "speech"])
    # The turns are views of one recording, so that the audio takes no more memory than paths would.
    length = TURN_SECONDS * rate
    turn_count = round(arguments.hours * 3600 / TURN_SECONDS)
    starts = np.random.default_rng(0).integers(len(speech) - length, size=turn_count)
    corpus = [((speech[start : start + length], rate), "speech") for start in starts]
    others = [pair for pair in zip(clips, labels, strict=True) if pair[1] != "speech"]
    corpus += others * (3 * MINORITY_CLASS_SIZE // len(others))

    start_time = time.perf_counter()
    model = VocalizationClassifier(recipe=arguments.recipe, random_state=0).fit(*zip(*corpus, strict=True))
    seconds = time.perf_counter() - start_time
    assert model.score(clips, labels) > 0.9
    hours = sum(len(signal) for (signal, _), _ in corpus) / rate / 3600
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"{hours:.1f} hours in {len(corpus)} clips: {seconds:.0f} s, {gigabytes:.2f} GB at the peak")


if __name__ == "__main__":
    main()
