"""Folders that users already have must keep working, so this one is never made again. It came from

rlexp train experiment=smoke algo=double_dqn network.hidden=[8] algo.buffer_size=100 steps=250
"""

import json
import multiprocessing
import shutil
from pathlib import Path

import pandas as pd
import torch

import rlexp
from rlexp.runs import checkpoint

FIXTURE = Path(__file__).parent / "fixtures/format_1"


def test_format_1_is_loaded_evaluated_reported_and_resumed(cli, figures):
    shutil.copytree(FIXTURE, "old")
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
        for step in range(300):
            checkpoint.save(tmp_path, {"weights": torch.full((9,), step)}, {"step": step})

    checkpoint.save(tmp_path, {"weights": torch.zeros(9)}, {"step": 0})
    writer = multiprocessing.get_context("fork").Process(target=keep_saving)
    writer.start()
    while writer.is_alive():
        saved = checkpoint.Checkpoint(tmp_path)
        assert saved.small["weights"][0] == saved.values["step"]
