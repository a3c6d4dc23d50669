"""Corpora, splits, metrics, experiments and reports for the speech systems."""

import lazy_loader

# The public names are listed in __init__.pyi and load on first use, so that the metrics need no extra.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
