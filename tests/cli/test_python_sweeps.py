"""Sweeps, searches and reports from Python, and from a notebook."""

import base64
import html
import sys
from pathlib import Path

import gymnasium as gym
import nbclient
import nbformat
import numpy as np
import pytest
from cli.harness import REPO, SCRIPTED, assert_same_run

import rlexp
from rlexp.config.arguments import from_python
from rlexp.launch import pool

SMALL = {"experiment": "smoke", "steps": 120, "device.capture": False}
CELL = """
import gymnasium as gym
from rlexp.algos import DQN, DQNSettings

prizes, draws = [0.0, 7.0], []

class Lottery(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.prizes = prizes
        return 0, {}

    def step(self, action):
        draws.append(action)
        return 0, self.prizes[action], True, False, {}

class ShySettings(DQNSettings):
    share: float = 0.5

class Shy(DQN):
    Settings = ShySettings

    def td_target(self, batch):
        return self.settings.share * super().td_target(batch)

gym.register("Lottery-v0", Lottery)
"""


@pytest.fixture
def cells(monkeypatch):
    """As in a notebook: a `__main__` that no other process can import."""
    module = type(sys)("__main__")
    monkeypatch.setitem(sys.modules, "__main__", module)
    exec(CELL, vars(module))
    yield module
    del gym.registry["Lottery-v0"]


def test_a_dict_sweeps_over_lists_but_for_keys_that_take_one():
    given = {"algo": ["dqn", "ppo"], "seed": range(3), "network.hidden": [8, 8]}
    given |= {"algo.lr": np.array([0.1, 0.5]), "algo.critic_hidden": [[4], [4, 4]]}
    given |= {"search": {"algo.gamma": "uniform(0,1)"}, "hydra.sweep.dir": Path("a b")}
    assert from_python(given, sweeps=True) == [
        *("algo=dqn,ppo", "seed=range(0,3)", "network.hidden=[8,8]", "algo.lr=0.1,0.5"),
        *("algo.critic_hidden=[4],[4,4]", "search.algo.gamma=uniform(0,1)"),
        "hydra.sweep.dir='a b'",
    ]


def test_a_sweep_as_data_frames(cli, figures):
    sweep = rlexp.sweep(SMALL | {"algo.lr": [0.1, 0.01], "hydra.sweep.dir": "s"})
    assert len(sweep.runs) == 2
    rlexp.resume(sweep, "seed=0,1")
    for frame in (sweep.runs, rlexp.load("s").runs):
        assert frame["algo.lr"].tolist() == [run.config["algo"]["lr"] for run in sweep]
        assert frame.seed.tolist() == [0, 0, 1, 1]
        assert frame.eval_return.tolist() == [run.info["final"]["return_mean"] for run in sweep]
    assert set(sweep.summary.seeds) == {2} and sweep.trials.empty
    assert sweep[0].plot()._repr_png_().startswith(b"\x89PNG") and len(sweep[0].plot().axes) == 2
    assert "<img" in sweep._repr_html_() and "<html" not in sweep._repr_html_()
    with pytest.raises(rlexp.UserError, match=r"Did you mean report\.margin"):
        rlexp.report("s", margn=3)
    with pytest.raises(rlexp.RunFailed, match="the simulator broke"):
        rlexp.sweep(f"experiment=smoke {SCRIPTED} env.kwargs.fault=raise -m seed=0,1")


@pytest.mark.slow
def test_classes_from_cells_reach_spawned_workers(cli, cells, monkeypatch):
    shy = SMALL | {"algo": cells.Shy, "env.id": "Lottery-v0", "algo.epsilon": 1}
    alone = rlexp.train(shy)
    assert alone.config["algo"]["share"] == 0.5 and alone.config["preset"] == "tuned"
    monkeypatch.setattr(pool, "_start_method", lambda jobs: "spawn")
    sweep = rlexp.sweep(shy)
    assert set(sweep[0].episodes["return"]) == {0, 7}
    assert_same_run(alone.path, sweep[0].path)
    assert alone.info["code"] == sweep[0].info["code"]
    assert "a notebook or a script" in cli(f"resume {alone.path.as_posix()}", expect=2).err


@pytest.mark.slow
def test_a_search_over_classes_from_cells(cli, cells):
    asked = {"algo": ["dqn", cells.Shy], "env": cells.Lottery, "seed": [0, 1], "trials": 2}
    search = rlexp.tune(SMALL | asked | {"tune.seeds": 1, "search.algo.share": [0.1, 0.2]})
    assert search.trials.query("method == 'Shy'")["algo.share"].tolist() in ([0.5, 0.1], [0.5, 0.2])
    assert_same_run(rlexp.train(config=search.best["Shy"]).path, search[2].path)
    exec(CELL.replace("share * super", "share + super").partition("gym.register")[0], vars(cells))
    with pytest.raises(rlexp.UserError, match="Shy has changed since this sweep ran"):
        rlexp.resume(search, "seed=2")
    with pytest.raises(rlexp.UserError, match=r"log\(0.1,1\)"):
        rlexp.tune({"search.algo.lr": (0.1, 1)})


def test_a_cell_that_is_changed_makes_another_version(cli, cells):
    asked = SMALL | {"algo": "__main__:Shy", "env.id": "Lottery-v0", "steps": 5}

    def versions(old="", new=""):
        del gym.registry["Lottery-v0"]
        exec(CELL.replace(old, new), vars(cells))
        return rlexp.train(asked).info["code"]

    first = versions()
    assert rlexp.train(asked).info["code"] == first  # though `draws` has grown
    assert versions("\n\n", "\n\n# a comment\n") == first
    prize, target = versions("7.0", "8.0"), versions("share * super", "share + super")
    assert prize["Shy"] == first["Shy"] != target["Shy"]
    assert target["Lottery"] == first["Lottery"] != prize["Lottery"]


def test_the_first_lesson_runs_and_says_what_it_shows(tmp_path, monkeypatch):
    monkeypatch.setenv("JUPYTER_PLATFORM_DIRS", "1")
    lesson = nbformat.read(REPO / "examples/first_lesson.ipynb", as_version=4)
    nbclient.NotebookClient(lesson, timeout=600).execute(cwd=tmp_path)
    outputs = [output for cell in lesson.cells for output in cell.get("outputs", [])]
    shown = [output.get("data", {}) for output in outputs]
    pages = " ".join(data.get("text/html", "") for data in shown)
    assert "<progress" in pages and "Warning" not in " ".join(o.get("text", "") for o in outputs)
    assert any(base64.b64decode(data.get("image/png", "")).startswith(b"\x89PNG") for data in shown)

    first, second = map(rlexp.load, sorted(p.parent for p in tmp_path.glob("*/*/sweep.json")))
    assert first.comparisons.query("metric == 'q_above_zero_share'").difference.item() < -0.1
    assert first._analysis.answer[0] in html.unescape(pages)
    assert set(second.runs.method) == {"Cautious"} and set(second.runs.status) == {"finished"}
