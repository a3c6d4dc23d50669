from .audio import AudioFile as AudioFile
from .audio import read_clip as read_clip
from .svm import ScaledSVM as ScaledSVM
from .synthetic import synthetic_vocalizations as synthetic_vocalizations
from .synthetic import synthetic_words as synthetic_words
from .vocal_features import ActivationFeatures as ActivationFeatures
from .vocal_features import MFCCFunctionals as MFCCFunctionals
from .vocalizations import VocalizationClassifier as VocalizationClassifier
