"""`rlexp ls`."""

import json
from pathlib import Path

import pytest
from cli.harness import SMOKE, info, interrupt, started, wait_until


def listed(cli, folder=""):
    return json.loads(cli(f"ls {folder} --json").out)


def test_runs_and_sweeps_are_listed_newest_first(cli):
    assert cli("ls").out == "There are no runs in outputs.\n"
    assert "There is no folder nowhere" in cli("ls nowhere", expect=2).err
    cli(one := f"{SMOKE} hydra.run.dir=outputs/z")
    cli(f"{SMOKE} -m algo.epsilon=0,1 seed=0,1 hydra.sweep.dir=outputs/a")
    sweep, run = listed(cli)
    assert (run["path"], run["typed"], run["status"]) == ("outputs/z", one.split(), "finished")
    assert (run["done"], run["total"], run["progress"]) == (400, 400, 1)
    assert run["score"] == info("outputs/z")["final"]["return_mean"]
    assert (sweep["kind"], sweep["done"], sweep["unit"]) == ("sweep", 4, "runs")
    epsilon = round(float(sweep["score_of"].removeprefix("dqn, algo.epsilon=")))
    best = [Path(f"outputs/a/algo.epsilon={epsilon},seed={seed}") for seed in (0, 1)]
    scores = [info(run)["final"] for run in best]
    assert sweep["score"] == pytest.approx(sum(final["return_mean"] for final in scores) / 2)
    assert [entry["kind"] for entry in listed(cli, "outputs/a")] == ["sweep"] + ["run"] * 4

    (best[0] / "run.json").write_text('{"status": "failed"}')
    assert listed(cli)[0]["score_of"] == f"dqn, algo.epsilon={1.0 - epsilon}"

    Path("outputs/z/run.json").write_text("{")
    (best[0] / "run.json").unlink()
    _, _, first, second = cli("ls").out.splitlines()
    assert "interrupted" in first and "3/4 runs" in first and "algo.epsilon=0,1" in first
    assert "damaged" in second


def test_a_live_run_is_current_and_an_interrupted_one_has_its_figures(cli, figures):
    with started(f"{SMOKE} steps=1e9 eval.episodes=0 hydra.run.dir=outputs/a") as process:
        wait_until(lambda: Path("outputs/a/run.json").exists() and info("outputs/a")["steps"], 100)
        (live,) = listed(cli)
        assert not Path("outputs/a/checkpoint").exists()
        interrupt(process)
        process.join(180)
    assert live["status"] == "running" and live["done"] > 0 and live["score"] > 0
    (stopped,) = listed(cli)
    assert stopped["status"] == "interrupted" and stopped["done"] >= live["done"]
    assert Path("outputs/a/returns.png").exists() and Path("outputs/a/q_values.png").exists()
