import pytest

from fastnmf.speech import EventDetector

from .scenes import TRAIN_CLIPS, TRAIN_LABELS


@pytest.fixture(scope="package")
def detector():
    return EventDetector(n_components=4, random_state=0).fit(TRAIN_CLIPS, TRAIN_LABELS)
