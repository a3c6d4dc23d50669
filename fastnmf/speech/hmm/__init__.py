"""Hidden Markov models: Gaussian mixture emissions, training, scoring and decoding."""

from .word_hmms import WordHMMs

__all__ = ["WordHMMs"]
