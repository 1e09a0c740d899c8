"""The worked example of docs/battery.md, by the page's own commands."""

import re
import runpy
import shutil
import sys
from pathlib import Path

import pytest
from cli.harness import REPO, info

COMMANDS = re.findall(r"^(rlexp|python) (.*)", (REPO / "docs/battery.md").read_text("utf-8"), re.M)


def follow(cli, monkeypatch, commands):
    shutil.copytree(REPO / "examples", ".", dirs_exist_ok=True)
    for program, line in commands:
        if program == "rlexp":
            cli(line)
        else:
            monkeypatch.setattr(sys, "argv", line.split())
            runpy.run_path(line.split()[0], run_name="__main__")


def test_the_battery_learns_to_trade_on_unseen_prices(cli, monkeypatch):
    follow(
        cli,
        monkeypatch,
        [(p, line.replace("20000", "8000 eval.every=8000")) for p, line in COMMANDS[:2]],
    )
    assert info("first")["final"]["return_mean"] > 300  # trading at random loses money
    assert info("first")["eager_because"] == {}


@pytest.mark.slow
def test_the_whole_page(cli, monkeypatch, figures, capfd):
    follow(cli, monkeypatch, COMMANDS)
    assert int(capfd.readouterr().out.rpartition("profit: ")[2]) > 1_000
    assert Path("search/report/index.html").exists()
