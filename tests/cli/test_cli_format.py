"""Folders that users already have must keep working, so these are never made again.

Release 0.1.0 wrote them, and `expected.json` holds what it got by evaluating and resuming each.
`code/` has that release's examples, and the variant that `keeper` was trained with.
"""

import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
import torch
from cli.harness import WINDOWS

import rlexp
from rlexp.core.randomness import derive_seed
from rlexp.envs.tensor_batch import TensorBatch
from rlexp.runs import checkpoint

FIXTURES = Path(__file__).parent / "fixtures/format_1"
EXPECTED = json.loads((FIXTURES / "expected.json").read_text())
MODULES = ["keeper", "mellow", "corridor", "residual"]
TRUST = " ".join(f"--import {module}" for module in MODULES)


@pytest.fixture
def old_code(cli):
    shutil.copytree(FIXTURES / "code", ".", dirs_exist_ok=True)
    yield
    for module in MODULES:
        sys.modules.pop(module, None)


@pytest.fixture
def old_starts(monkeypatch):
    """That release's twins had Gymnasium draw their starts. The rest must go on as it did."""

    def start(envs):
        for index in envs.end.nonzero()[:, 0].tolist():
            original = envs.simulation.env.original
            original.reset(seed=derive_seed(envs.seed, index, int(envs.episode[index]) + 1) % 2**31)
            envs.simulation.state["state"][index] = torch.tensor(original.state)
        envs._see()

    monkeypatch.setattr(TensorBatch, "start", start)


@pytest.mark.parametrize("name", EXPECTED)
def test_each_family_evaluates_and_resumes_as_its_own_release_did(cli, old_code, old_starts, name):
    shutil.copytree(FIXTURES / name, "old")
    expected, before = EXPECTED[name], rlexp.load("old", MODULES)
    for key, best in (("returns", False), ("best_returns", True)):
        returns = before.load_policy(best).evaluate(3)["returns"]
        assert returns == pytest.approx(expected[key], rel=1e-4)
    episodes = before.episodes

    cli(f"resume old steps=300 {TRUST}")
    after = rlexp.load("old", MODULES)
    assert (after.info["steps"], after.info["inexact_resumes"]) == (300, [])
    assert after.episodes[: len(episodes)].equals(episodes)
    assert len(after.episodes) == expected["episodes_at_300"]
    last_row = after.train.iloc[-1].dropna().to_dict()
    # A normaliser goes on by today's rule, which so few steps are enough to show.
    rel = 0.2 if after.config["algo"]["normalise_observations"] else 5e-3
    assert last_row == pytest.approx(expected["last_train_row_at_300"], rel=rel, abs=1e-6)
    # Its earlier rows still hold scaled values.
    is_scaled = after.config["env"]["reward_scale"] != 1 or after.config["algo"].get(
        "normalise_rewards"
    )
    assert ("partly scaled" in after.info["value_units"]) == bool(is_scaled)
    assert after.load_policy(best=True).evaluate(1)["returns"]


def test_all_of_them_are_reported_and_the_sweep_is_resumed(cli, figures):
    shutil.copytree(FIXTURES, "old")
    cli("report old")
    statuses = pd.read_csv("old/report/runs.csv").status.value_counts().to_dict()
    assert statuses == {"finished": 14, "interrupted": 1}
    cli("resume old/sweep steps=250")
    assert pd.read_csv("old/sweep/report/runs.csv").steps.tolist() == [250] * 4


def test_the_first_examples_run_unchanged(cli, old_code):
    cli("train experiment=smoke env=corridor network=residual algo=mellow hydra.run.dir=run")
    assert rlexp.load("run").info["eager_because"] == {}


def test_format_1_is_loaded_evaluated_reported_and_resumed(cli, figures):
    shutil.copytree(FIXTURES / "double_dqn", "old")
    before = rlexp.load("old")
    episodes = before.episodes
    assert before.eval.return_mean.tolist() == [24, 13]
    assert json.loads(cli("eval old --episodes 3 --json").out)["returns"] == [13, 17, 16]

    cli("report old")
    assert pd.read_csv("old/report/runs.csv").status.tolist() == ["finished"]

    cli("resume old steps=300")
    after = rlexp.load("old")
    assert (after.info["steps"], after.info["inexact_resumes"]) == (300, [])
    assert after.episodes[:17].equals(episodes) and len(after.episodes) > 17
    assert after.eval.step.tolist() == [200, 300]
    assert after.q_values.step.tolist() == list(range(1, 301))


def test_a_checkpoint_can_be_read_while_a_run_replaces_it(tmp_path):
    def keep_saving():
        for step in range(30 if WINDOWS else 300):  # there, each waits for the reader
            checkpoint.save(tmp_path, {"weights": torch.full((9,), step)}, {"step": step})

    checkpoint.save(tmp_path, {"weights": torch.zeros(9)}, {"step": 0})
    with ThreadPoolExecutor() as threads:
        writer = threads.submit(keep_saving)
        while not writer.done():
            saved = checkpoint.Checkpoint(tmp_path)
            assert saved.small["weights"][0] == saved.values["step"]
    writer.result()
