"""Detection of labelled sound events in long or live audio."""
