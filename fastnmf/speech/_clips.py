"""Public names from `_audio`; lazy_loader accepts only imports from within the package."""

from .._audio.clips import AudioFile, read_clip

__all__ = ["AudioFile", "read_clip"]
