"""Classify speech, laughter, coughs and breaths, and run the paper's comparison of feature sets.

The corpus here is synthetic. For your own recordings, use `corpus = read_corpus("manifest.csv")`.
"""

from fastnmf.evaluation import Corpus, evaluate_vocalizations, mean_recall, speaker_folds
from fastnmf.speech import VocalizationClassifier, synthetic_vocalizations

corpus = Corpus(*synthetic_vocalizations(n_speakers=3))

train, test = map(corpus.subset, speaker_folds(corpus)[0])
model = VocalizationClassifier(random_state=0).fit(train.clips, train.labels)
print(f"Mean recall on a new speaker: {mean_recall(test.labels, model.predict(test.clips)):.0%}")

results = evaluate_vocalizations(corpus, recipe="paper", sizes=[5])
for table in results.tables:
    print(f"\n{table.title}")
    for system, recall in zip(table.columns, table.rows["mean"], strict=True):
        print(f"  {system:15}{recall:6.1f}")
