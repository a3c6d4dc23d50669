"""Audio decoding and spectral analysis. These modules need the `speech` extra."""
