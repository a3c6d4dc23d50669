"""Print mean recall over three shuffles of five folds, for each recipe and set of features.

python benchmarks/vocalization_recall.py CORPUS [CORPUS ...]
"""

import argparse
import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import cross_val_predict
from vocalization_baseline import BaselineClassifier

from fastnmf.evaluation import mean_recall, read_corpus, speaker_folds
from fastnmf.speech import VocalizationClassifier

FEATURES = ["nmf", "mfcc", "nmf+mfcc"]


def compute_recalls(model, corpus):
    for shuffle in range(3):
        folds = speaker_folds(corpus, random_state=shuffle)
        yield 100 * mean_recall(
            corpus.labels, cross_val_predict(model, corpus.clips, corpus.labels, cv=folds)
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "corpora", nargs="+", help="a manifest, or a directory with a subdirectory for each label"
    )
    parser.add_argument(
        "--recipes",
        nargs="+",
        choices=["baseline", "paper", "tuned"],
        default=["baseline", "paper", "tuned"],
        help="baseline is the paper's recipe on librosa and scikit-learn, and takes minutes",
    )
    parser.add_argument("--features", nargs="+", choices=FEATURES, default=FEATURES)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    for path in arguments.corpora:
        corpus = read_corpus(path)
        print(path)
        for recipe in arguments.recipes:
            for features in arguments.features:
                if recipe == "baseline":
                    model = BaselineClassifier(features)
                else:
                    model = VocalizationClassifier(features, recipe, random_state=0)
                shuffles = np.array(list(compute_recalls(model, corpus)))
                print(f"  {recipe:9}{features:9}{shuffles.mean():6.1f}  {shuffles.round(1)}", flush=True)


if __name__ == "__main__":
    main()
