"""The code in the README, the docs, the docstrings and the examples runs."""

import doctest
import importlib
import pkgutil
import re
import runpy
import sys
from pathlib import Path

import pytest

import fastnmf

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = sorted(ROOT.glob("examples/*.py"))


@pytest.fixture(autouse=True)
def use_empty_directory(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")


def extract_python_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", list(filter(extract_python_blocks, PAGES)), ids=lambda path: path.name)
def test_page_code_runs(page):
    namespace = {"__name__": "__main__"}
    for block in extract_python_blocks(page):
        exec(compile(block, page.name, "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_page_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]


@pytest.mark.parametrize("script", EXAMPLES, ids=lambda path: path.name)
def test_example_runs(monkeypatch, capsys, script):
    monkeypatch.setattr(sys, "argv", [str(script)])
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out


def test_known_voice_example_separates_voice(capsys):
    runpy.run_path(str(ROOT / "examples" / "known_voice.py"))
    mixture, separated = map(float, re.findall(r"(-?[\d.]+) dB", capsys.readouterr().out))
    assert separated > mixture + 6


def test_docstring_examples_pass():
    names = [module.name for module in pkgutil.walk_packages(fastnmf.__path__, "fastnmf.")]
    modules = [importlib.import_module(name) for name in names if not re.search("_core_|__main__", name)]
    failed, attempted = map(sum, zip(*map(doctest.testmod, modules), strict=True))
    assert (failed, attempted > 0) == (0, True)
