"""Word recognition, after Park, Kim, Lee, Koh and Hur (2003)."""

from .features import FrameFeatures
from .recognizer import WordRecognizer

__all__ = ["FrameFeatures", "WordRecognizer"]
