import subprocess
import sys

import pytest

import fastnmf
from fastnmf.cli.main import build_parser

COMMANDS = ["demo", "factorize", "transform", "train", "predict", "segment", "features", "evaluate", "info"]
EXTRAS = ["librosa", "soundfile", "soxr", "hmmlearn", "matplotlib", "jinja2", "anndata"]


def run_without(modules, *arguments):
    """Run `python -m fastnmf` in a new process, as if these modules were not installed."""
    code = f"import runpy, sys; sys.modules.update(dict.fromkeys({modules})); runpy.run_module('fastnmf')"
    return subprocess.run([sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True)


@pytest.mark.parametrize("command", COMMANDS)
def test_each_help_has_an_example_that_parses(run, command):
    example = run(command, "--help").out.split("example:")[1].partition(">")[0].split()
    assert build_parser().parse_args(example[1:]).command == command


def test_help_and_version_import_nothing_heavy():
    heavy_modules = ["scipy", "sklearn", "tqdm", "polars"]
    assert run_without(heavy_modules, "--version").stdout == f"fastnmf {fastnmf.__version__}\n"
    assert all(command in run_without(heavy_modules, "--help").stdout for command in COMMANDS)


def test_demo_runs_on_the_base_install():
    process = run_without(EXTRAS, "demo")
    assert process.returncode == 0, process.stderr
    assert process.stdout.count("\n  fastnmf ") == process.stdout.count("\n  scikit-learn ") == 2
    assert 'pip install ".[speech]"' in process.stdout


def test_demo_runs_both_speech_systems_and_saves_figures(run, tmp_path):
    status, out, _ = run("demo", "--out", "figures")
    assert status == 0
    assert "Vocalizations" in out
    assert "Words" in out
    assert {path.name for path in tmp_path.glob("figures/*")} == {
        "race.png",
        "vocalizations.png",
        "words.png",
    }


def test_factorize_works_on_the_base_install(tmp_path):
    (tmp_path / "x.csv").write_text("1,2\n2,4\n")
    process = run_without(EXTRAS, "factorize", tmp_path / "x.csv", "--rank", 1, "--out", tmp_path)
    assert process.returncode == 0
    assert (tmp_path / "H.csv").exists()
    assert 'pip install ".[plot]"' in process.stderr


@pytest.mark.parametrize(
    ("command", "extras"),
    [
        ("train words corpus --out model", "speech"),
        ("predict model a.wav", "speech"),
        ("factorize a.wav --rank 1 --out parts", "speech"),
        ("factorize a.h5ad --rank 1 --out parts", "anndata"),
        ("evaluate words corpus --out report", "speech,plot"),
        ("demo --out figures", "plot"),
    ],
)
def test_missing_extra_error_is_one_line_with_the_install_command(command, extras):
    process = run_without(EXTRAS, *command.split())
    assert process.returncode == 1
    assert process.stderr.count("\n") == 1
    assert f'pip install ".[{extras}]"' in process.stderr


def test_info_shows_the_build(run, capsys):
    fastnmf.show_config()
    build = capsys.readouterr().out
    assert run("info") == (0, build, "")


def test_info_shows_what_a_model_holds(run):
    fastnmf.save(fastnmf.NMF(1).fit([[1.0, 2.0], [2.0, 4.0]]), "model.npz")
    lines = run("info", "model.npz").out.splitlines()
    assert {"NMF", "    n_components: 1", "    components_: float64 array, 1 x 2"} <= set(lines)


def test_interrupt_message_is_one_line(run, monkeypatch):
    def interrupt(path):
        raise KeyboardInterrupt

    monkeypatch.setattr("fastnmf.load", interrupt)
    assert run("info", "model.npz") == (130, "", "fastnmf: interrupted\n")
