import gc
import shlex
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from cli.harness import Result

from rlexp.cli.main import main


@pytest.fixture
def cli(tmp_path, monkeypatch, capfd, request):
    """Runs `rlexp ...` in this process, in an empty folder.

    Drawing takes longer than a smoke run, so only tests that ask for `figures` draw.
    """
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    if "figures" not in request.fixturenames:
        no_report = SimpleNamespace(text="", page=Path("index.html"))
        monkeypatch.setattr("rlexp.training.run.draw_run", lambda folder: None)
        monkeypatch.setattr("rlexp.analysis.report.write_report", lambda *_, **__: no_report)

    def run(line: str, expect: int | None = 0) -> Result:
        capfd.readouterr()
        status = main(shlex.split(line))
        gc.unfreeze()  # or earlier tests' runs would never be freed
        result = Result(status, *(text.replace("\r\n", "\n") for text in capfd.readouterr()))
        assert expect is None or status == expect, result.err
        return result

    return run


@pytest.fixture
def figures():
    """Keeps the real curves and report."""
