import pytest

from fastnmf.speech import WordRecognizer

from .corpus import TRAIN_CLIPS, TRAIN_LABELS


@pytest.fixture(scope="session")
def model():
    """The default recognizer. Tests must not change it."""
    return WordRecognizer(random_state=0).fit(TRAIN_CLIPS, TRAIN_LABELS)
