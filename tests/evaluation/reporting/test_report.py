import base64
import json
import os
from html.parser import HTMLParser
from unittest.mock import Mock
from xml.etree import ElementTree

import numpy as np
import pytest

from fastnmf.evaluation import Results, confusion, mcnemar, write_report
from fastnmf.evaluation.reporting.report import REPORT_FILES
from fastnmf.evaluation.reporting.text import format_columns, format_results
from fastnmf.evaluation.results import Comparison, Misclassification, Scatter, Spectra, Table

NAME = '_<script>"$\\x$字'
RESULTS = Results(
    title=NAME,
    notes=[NAME],
    tables=[Table(NAME, [NAME, "Mean"], {NAME: [np.float64(87.5), None]}, NAME)],
    comparisons=[Comparison(NAME, NAME, mcnemar(["a"] * 12, ["a"] * 12, ["b"] * 12))],
    confusions={NAME: confusion([NAME, NAME], [NAME, "b"])},
    mistakes={NAME: [Misclassification(NAME, NAME, NAME)]},
    spectra=[Spectra(NAME + "\x1b", np.array([0.0, 100, 200]), np.array([[[1.0, 2, 3]], [[0, 0, 0]]]))],
    settings={NAME: {NAME: NAME}, "spread": np.float32("nan")},
    speaker_scores=Table("Speakers", ["Clips"], {"Zoë": [3]}),
    scatter=[Scatter("Words", {NAME: np.eye(2), "none": np.empty((0, 2))})],
)


class HtmlReport(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.texts = set(), [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("report") / "new"
    write_report(RESULTS, directory)
    return directory


def test_html_report_is_self_contained_and_names_stay_text(directory):
    html_report = HtmlReport(directory / "report.html")
    assert "script" not in html_report.tags
    assert all(link.startswith(("#", "data:")) for link in html_report.links)
    assert {NAME, "Zoë", "87.50", "n/a", "<0.001", "scikit-learn"} <= set(html_report.texts)


def test_names_stay_text_in_figures(directory):
    links = HtmlReport(directory / "report.html").links
    figures = [base64.b64decode(link.partition(",")[2]) for link in links if link.startswith("data:")]
    assert [NAME in "".join(ElementTree.fromstring(svg).itertext()) for svg in figures] == [True, True]


def test_json_is_strict_and_has_named_fields(directory):
    results = json.loads((directory / "results.json").read_text(encoding="utf-8"), parse_constant=pytest.fail)
    assert results["tables"][0]["rows"] == {NAME: [87.5, None]}
    assert results["comparisons"][0]["test"] == {"wins": 12, "losses": 0, "p_value": pytest.approx(2**-12)}
    assert results["confusions"][NAME] == {"labels": [NAME, "b"], "counts": [[1, 1], [0, 0]]}
    assert results["settings"]["spread"] is None


def test_text_has_tables_and_tests():
    assert {"Zoë", "87.50", "n/a", "12", "<0.001"} <= set(format_results(RESULTS).split())


def test_columns_align_in_any_script():
    assert format_columns([["咳", "1"], ["abc", "10"]]) == "  咳    1\n  abc  10"


def test_failed_write_keeps_both_existing_files(tmp_path, monkeypatch):
    for name in REPORT_FILES:
        (tmp_path / name).write_text("existing")
    monkeypatch.setattr(os, "fsync", Mock(side_effect=[None, OSError(28, "No space left on device")]))

    with pytest.raises(OSError, match="No space"):
        write_report(RESULTS, tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["existing", "existing"]
