"""Vocalization, event and word recognition built on NMF features. They need the `speech` extra."""

import lazy_loader

# The public names are listed in __init__.pyi and load on first use, so that reading audio needs no hmmlearn.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
