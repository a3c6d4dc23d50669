from .corpus import Corpus as Corpus
from .results import Results as Results
from .scores import class_recalls as class_recalls
from .scores import confusion as confusion
from .scores import mcnemar as mcnemar
from .scores import mean_recall as mean_recall
from .splits import speaker_folds as speaker_folds
from .splits import split_by_speaker as split_by_speaker
