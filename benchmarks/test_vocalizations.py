"""The vocalization system beside the same recipe on librosa and scikit-learn."""

import pytest
import soundfile
from speech_corpora import real_corpus, written_corpus
from vocalization_baseline import BaselineClassifier

from fastnmf.evaluation import mean_recall, speaker_folds
from fastnmf.speech import VocalizationClassifier, synthetic_vocalizations

SYSTEMS = {
    "librosa and scikit-learn": BaselineClassifier,
    "fastnmf paper": lambda: VocalizationClassifier(recipe="paper", random_state=0),
    "fastnmf tuned": lambda: VocalizationClassifier(random_state=0),
}
MIN_RECALL = 0.6  # far above chance; the paper recipe reaches about 0.73 on the hardest corpus
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture(scope="module")
def synthetic(tmp_path_factory):
    return written_corpus(synthetic_vocalizations(n_speakers=10), tmp_path_factory.mktemp("vocalizations"))


@pytest.fixture(params=["synthetic", "vocal-dcase", "vocal-deeply"])
def corpus(request, benchmark):
    benchmark.group = f"vocalizations: files to predictions, {request.param}"
    return (
        request.getfixturevalue("synthetic") if request.param == "synthetic" else real_corpus(request.param)
    )


@pytest.mark.parametrize("system", SYSTEMS)
def test_files_to_predictions(benchmark, corpus, synthetic, system):
    train, test = map(corpus.subset, speaker_folds(corpus)[0])
    # A first fit excludes the import of librosa from the time.
    SYSTEMS[system]().fit(synthetic.clips[:4], synthetic.labels[:4])
    y_pred = benchmark.pedantic(
        lambda: SYSTEMS[system]().fit(train.clips, train.labels).predict(test.clips), rounds=2
    )
    benchmark.extra_info["mean recall"] = recall = mean_recall(test.labels, y_pred)
    assert recall >= MIN_RECALL


@pytest.mark.parametrize("system", SYSTEMS)
def test_one_clip(benchmark, synthetic, system):
    benchmark.group = "vocalizations: one clip of a second, model loaded"
    model = SYSTEMS[system]().fit(synthetic.clips[:24], synthetic.labels[:24])
    index = min(range(24, len(synthetic)), key=lambda i: abs(soundfile.info(synthetic.clips[i]).duration - 1))
    assert benchmark(model.predict, [synthetic.clips[index]]).tolist() == [synthetic.labels[index]]
