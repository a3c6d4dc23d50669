from typing import NamedTuple

import pytest

from fastnmf.cli import main


class CommandResult(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Return a function that runs a command in an empty directory."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as error:
            status = error.code
        return CommandResult(status, *capsys.readouterr())

    return run


@pytest.fixture
def without_figures(monkeypatch):
    """Skip the figure, which takes most of a small run's time."""
    monkeypatch.setattr("fastnmf._plotting.plot_factorization", lambda *_, **__: None)
    monkeypatch.setattr("fastnmf._plotting.render_figure", lambda *_: b"")
