"""A user's own env, network and algorithm, as docs/extending.md adds them."""

import json
import math
import shutil
from pathlib import Path

import pytest
import torch
from cli.harness import REPO, SMOKE, info, jobs

import rlexp

EXAMPLES = REPO / "examples"
MODULES = ["corridor", "mellow", "residual"]


@pytest.fixture
def cli(cli):
    shutil.copytree(EXAMPLES, ".", dirs_exist_ok=True)
    return cli


def test_the_docs_show_each_example_whole():
    page = (REPO / "docs/extending.md").read_text(encoding="utf-8")
    paths = [*EXAMPLES.glob("*.py"), *EXAMPLES.glob("conf/*/*.yaml")]
    assert len(paths) == 6
    for path in paths:
        text = path.read_text(encoding="utf-8")
        assert text in page and len(text.splitlines()) < 30


def test_all_three_are_swept_natively_and_learn(cli):
    cli(f"{SMOKE} -m env=corridor network=residual algo=dqn,mellow steps=1500 hydra.sweep.dir=s")
    assert jobs("s") == ["algo=dqn", "algo=mellow"]
    for name in jobs("s"):
        result = info(f"s/{name}")
        assert (result["executor"], result["eager_because"]) == ("native", {})
        assert result["final"]["return_mean"] == -5
    imports = " ".join(f"--import {module}" for module in MODULES)
    assert cli("eval s/algo=mellow", expect=2).err.endswith(f"{imports}\n")
    assert json.loads(cli(f"eval s/algo=mellow --json {imports}").out)["return_mean"] == -5


def test_the_soft_maximum(cli):
    agent = rlexp.train("experiment=smoke steps=5 algo=mellow algo.omega=2").policy.agent
    agent.target.network = [lambda obs: torch.tensor([[0.0, 1.0]])]
    assert float(agent.next_value(None)) == pytest.approx(math.log((1 + math.e**2) / 2) / 2)
    assert "Did you mean algo.omega?" in cli(f"{SMOKE} algo=mellow algo.omga=2", expect=2).err


def test_a_network_that_cant_be_captured_trains_in_eager_torch(cli):
    source = Path("residual.py").read_text().replace(".relu()", ".erfc().lgamma().tanh()")
    Path("exotic.py").write_text(source)
    line = f"{SMOKE} steps=130 network.torso=exotic:Residual"
    assert "ran in eager torch, because" in cli(f"{line} hydra.run.dir=a").err
    cli(f"{line} device.capture=false hydra.run.dir=b")
    assert info("a")["executor"] == "eager"
    ours, eager = (rlexp.load(run).train.loss.tolist() for run in "ab")
    assert ours == pytest.approx(eager, rel=1e-4)
