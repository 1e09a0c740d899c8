"""The set-up commands, with pip and venv stood in for."""

import runpy
import shutil
import sys
import tomllib
from pathlib import Path

import pytest
from cli.harness import REPO
from packaging.specifiers import SpecifierSet


@pytest.fixture
def make(tmp_path, monkeypatch):
    """Returns the steps that a task takes. `make.working` holds the Pythons that would do."""
    for name in ("make.py", "pyproject.toml", "constraints.txt"):
        shutil.copy(REPO / name, tmp_path)
    monkeypatch.chdir(tmp_path)
    script = runpy.run_path(str(tmp_path / "make.py"))["main"].__globals__
    steps = []

    def call(*command):
        if "venv" in command:
            shutil.rmtree(".venv", ignore_errors=True)
            Path(".venv").mkdir()
            run.working.add(script["PYTHON"])
        steps.append(" ".join([Path(command[0]).name.removesuffix(".exe"), *command[1:]]))

    def run(*words):
        steps.clear()
        script["main"](*words)
        return steps

    run.working, run.script, run.is_supported = {sys.executable}, script, script["is_supported"]
    script.update(call=call, is_supported=lambda python, *_: " ".join(python) in run.working)
    return run


def test_it_installs_once_and_again_when_requirements_change(make):
    venv, pip, train = make("run")
    assert "-m venv" in venv and pip.endswith("--editable .")
    assert train == "rlexp train algo=double_dqn env=pendulum"
    assert make("run", "algo=ppo") == ["rlexp train algo=ppo"]
    assert make("test")[0].endswith("--editable .[dev]")
    Path("constraints.txt").write_text("numpy==2.0")
    assert make("run") == [pip, train]


def test_it_recovers_from_the_wrong_python(make):
    Path(".venv").mkdir()  # as a first try left it
    make.working.clear()
    with pytest.raises(SystemExit, match=r"needs Python 3\.11 to 3\.13"):
        make("run")
    make.working.add("py -3.12")
    assert make("run")[0] == "py -3.12 -m venv --clear .venv"


def test_it_knows_the_supported_pythons(make):
    project = tomllib.loads((REPO / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    allowed = SpecifierSet(project["requires-python"]).filter(f"3.{minor}" for minor in range(30))
    assert set(make.script["SUPPORTED"]) == set(allowed)
    assert make.is_supported([sys.executable], "sys") and not make.is_supported(["no-such-python"])
