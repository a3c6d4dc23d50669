from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from .test_factorize import read_output

NAMES = ["<script>x</script>", "=A1", *(f"gene{index}" for index in range(2, 36))]


def write_planted_table():
    """Write 3 components, each of which owns 12 consecutive columns."""
    random = np.random.default_rng(0)
    X = random.gamma(0.5, size=(120, 3)) @ np.kron(np.eye(3), np.linspace(20, 5, 12))
    pd.DataFrame(X + random.random(X.shape), columns=NAMES).to_csv("x.csv")


def list_tags(html):
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(html)
    return tags


def test_rank_range_with_consensus_writes_the_curves_and_a_report(run):
    write_planted_table()
    status, out, _ = run(
        "factorize", "x.csv", "--rank", "2:5", "--consensus", "--restarts", 10, "--out", "out"
    )
    assert status == 0
    assert "Selected rank 3 of 2 to 5" in out
    assert list(read_output("ranks").index) == ["2", "3", "4", "5"]
    assert read_output("stability")["stability"].min() > 0.9
    top = pd.read_csv("out/top_features.csv")
    assert set(top.groupby("part")["feature"].first()) == {NAMES[0], "gene12", "gene24"}
    assert "'=A1" in set(top["feature"])
    tags = list_tags(Path("out/report.html").read_text(encoding="utf-8"))
    assert "script" not in dict(tags)
    assert [attributes["src"][:5] for tag, attributes in tags if tag == "img"] == ["data:", "data:"]
    assert run("transform", "out/nmf_model.npz", "x.csv", "--out", "out/again.csv").status == 0
    assert_allclose(read_output("again"), read_output("W"), atol=0.01 * read_output("W").max(axis=None))


@pytest.mark.usefixtures("without_figures")
def test_auto_rank_is_found_and_stale_outputs_are_reported(run):
    write_planted_table()
    assert run("factorize", "x.csv", "--rank", "auto", "--out", "out").status == 0
    assert len(read_output("H")) == 3
    assert "ranks.csv is not from this run" in run("factorize", "x.csv", "--rank", 2, "--out", "out").err


@pytest.mark.parametrize("rank", ["5:2", "3:3", "0:4", "2:", "2:9:0", "best"])
def test_invalid_rank_is_rejected(run, rank):
    status, _, err = run("factorize", "x.csv", "--rank", rank, "--out", "out")
    assert status == 2
    assert "a range such as 2:30" in err


@pytest.mark.usefixtures("without_figures")
@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ("--rank 1:2", "the highest of --rank"),
        ("--rank 8 --consensus --restarts 5 --distance-threshold 0", "--distance-threshold"),
    ],
)
def test_advice_names_the_option(run, options, advice):
    write_planted_table()
    assert advice in run("factorize", "x.csv", *options.split(), "--out", "out").err
