"""Experiments. Each trains and tests on a `Corpus`, and returns `Results`."""
