from xml.etree import ElementTree

import numpy as np
import pytest

from fastnmf._plotting import plot_factorization, render_figure


@pytest.mark.parametrize(
    ("name", "largest_is_named"), [("word{}", True), ("{} Hz", False)], ids=["words", "frequencies"]
)
def test_wide_component_shows_top_features_or_profile(name, largest_is_named):
    names = [name.format(column) for column in range(100)]
    svg = render_figure(plot_factorization(np.eye(100)[[37]], [2.0, 1.0], column_names=names), "svg")
    assert (names[37] in ElementTree.fromstring(svg).itertext()) == largest_is_named


@pytest.mark.parametrize("shape", [(5, 9), (5, 100), (1, 5000)])
def test_long_labels_stay_inside_the_figure(shape):
    names = [f"ENSG{column:011}" for column in range(shape[-1])]
    figure = plot_factorization(np.random.default_rng(0).random(shape), [2.0, 1.0], column_names=names)
    bounds = figure.get_tightbbox()
    assert bounds.min.min() >= 0
    assert (bounds.max <= figure.get_size_inches()).all()
