"""What people type and paste, on each system."""

import os
import subprocess
import sys
from pathlib import PureWindowsPath

import pytest
import yaml

import rlexp
from rlexp.config.arguments import tidy
from rlexp.config.compose import Composer
from rlexp.core.shell import command_line, split_words

AWKWARD = ["my runs/a (1)", "a,b=c", "it's", 'say "so"', "ends with\\", "a&b", "实验", ""]


def test_a_printed_command_survives_this_systems_shell():
    show = "import sys; print(ascii(sys.argv[1:]))"
    line = command_line([sys.executable, "-c", show, *AWKWARD])
    assert subprocess.check_output(line, shell=True, text=True).strip() == ascii(AWKWARD)


def test_windows_gets_double_quotes_and_forward_slashes(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    words = ["rlexp", "resume", PureWindowsPath(r"outputs\a"), PureWindowsPath(r"C:\my runs\b")]
    assert command_line(words) == 'rlexp resume outputs/a "C:/my runs/b"'


@pytest.mark.parametrize("path", [r"data\new.csv", r"C:\Users\ME~1\(old)\a.csv", r"\\lab\a.csv"])
def test_a_windows_path_is_a_value(path):
    assert Composer().typed(tidy([f"file={path}"])) == {"file": path}


def test_an_apostrophe_opens_no_quotes():
    line = """dir=Bob's/run label=Bob's a='b c' "d='e f'" """
    assert split_words(line) == ["dir=Bob's/run", "label=Bob's", "a=b c", "d='e f'"]


def test_a_backslash_in_a_string_of_overrides_is_kept(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = rlexp.train(r"experiment=smoke steps=5 hydra.run.dir=runs\first 'label=a b'")
    assert run.path == (tmp_path / r"runs\first").resolve() and run.config["label"] == "a b"


@pytest.mark.parametrize(
    "locale", [{"PYTHONIOENCODING": "cp1252"}, {"LC_ALL": "C", "PYTHONUTF8": "0"}], ids=str
)
def test_redirected_output_is_utf8_whatever_the_locale(locale):
    command = [sys.executable, "-m", "rlexp", "train", "label=γ", "--cfg", "job"]
    printed = subprocess.check_output(command, env=os.environ | locale)
    assert yaml.safe_load(printed)["label"] == "γ"
