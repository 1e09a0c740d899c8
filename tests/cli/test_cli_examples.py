"""A user's own env, network and algorithm, as docs/extending.md adds them."""

import json
import math
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from cli.harness import REPO, SMOKE, info, jobs

import rlexp
from rlexp.core.situation import Situation, situated

EXAMPLES = REPO / "examples"
MODULES = ["corridor", "mellow", "residual"]


@pytest.fixture
def cli(cli):
    shutil.copytree(EXAMPLES, ".", dirs_exist_ok=True)
    return cli


def test_the_docs_show_each_example_whole():
    pages = "".join(
        (REPO / f"docs/{n}.md").read_text(encoding="utf-8")
        for n in ("battery", "extending", "algorithms/variants", "tuning", "tensor-envs")
    )
    for path in [*EXAMPLES.glob("*.py"), *EXAMPLES.glob("conf/*/*.yaml")]:
        assert path.read_text(encoding="utf-8") in pages, path.name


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
    agent.target = lambda obs: torch.tensor([[0.0, 1.0]])
    value = float(agent.next_value(torch.zeros(1, 4)))
    assert value == pytest.approx(math.log((1 + math.e**2) / 2) / 2)
    assert "Did you mean algo.omega?" in cli(f"{SMOKE} algo=mellow algo.omga=2", expect=2).err


def test_the_soft_maximum_is_over_the_allowed_actions(cli):
    run = rlexp.train("experiment=smoke steps=1 algo=mellow env.id=Taxi-v4 eval.episodes=0")
    agent, mask = run.policy.agent, torch.tensor([[True, False, True, False, False, False]])
    for weight in agent.target.network.parameters():
        weight.zero_()
    obs = situated(torch.eye(500)[:1], Situation({"mask": mask}))
    assert float(agent.next_value(obs)) == pytest.approx(0)


def test_a_network_that_cant_be_captured_trains_in_eager_torch(cli):
    source = Path("residual.py").read_text().replace(".relu()", ".cummax(1).values.tanh()")
    Path("exotic.py").write_text(source)
    line = f"{SMOKE} steps=130 env.twin=false network.torso=exotic:Residual"
    assert "ran in eager torch, because" in cli(f"{line} hydra.run.dir=a").err
    cli(f"{line} device.capture=false hydra.run.dir=b")
    assert info("a")["executor"] == "eager"
    ours, eager = (rlexp.load(run).train.loss.tolist() for run in "ab")
    assert ours == pytest.approx(eager, rel=1e-4)


def test_a_variant_refuses_what_it_doesnt_support(cli):
    assert "doesn't support algo.double" in cli(f"{SMOKE} algo=mellow algo.double=true", 2).err
    source = Path("mellow.py").read_text(encoding="utf-8")
    Path("one_step.py").write_text(source.replace('"double"', '"n_step"'), encoding="utf-8")
    line = "train algo.agent=one_step:MellowDQN env=cartpole_v1"  # whose preset has n_step=3
    assert "n_step: 1\n" in cli(f"{line} --cfg job").out
    assert "doesn't support algo.n_step" in cli(f"{line} algo.n_step=3", 2).err
    assert "replaces the method" in cli(f"{line} algo.double=true", 2).err


def test_maxmin_takes_the_lowest_estimate_and_trains_every_network(cli):
    run = rlexp.train("experiment=smoke algo=maxmin algo.networks=2 network.hidden=[]")
    agent = run.policy.agent
    assert run.info["eager_because"] == {}
    new = rlexp.train("experiment=smoke algo=maxmin algo.networks=2 network.hidden=[] steps=1")
    pairs = zip(agent.online.parameters(), new.policy.agent.online.parameters(), strict=True)
    assert not any(trained.equal(untrained) for trained, untrained in pairs)
    agent.target.network = [lambda _, q=q: torch.tensor([q]) for q in ([1, 9], [5, 2])]
    assert agent.next_value(None).tolist() == [2]


def test_curiosity_is_learned_from_but_never_recorded_as_return(cli):
    line = "experiment=smoke algo=curious env=mountaincar algo.normalise_rewards=false steps=1600"
    curious, plain = (rlexp.train(f"{line} algo.curiosity={weight}") for weight in (50, 0))
    assert curious.info["eager_because"] == {}
    assert (curious.episodes["return"] == -curious.episodes.length).all()
    assert curious.train.novelty.iloc[-1] < curious.train.novelty.iloc[0] / 2
    assert curious.eval.value_realised[0] > plain.eval.value_realised[0] + 10


def test_q_learning_enters_the_casino_more_often_than_double_q_learning(cli):
    cli("train experiment=maximisation_bias 'seed=range(8)' eval.episodes=0 hydra.sweep.dir=s")
    shares = {
        name: np.mean(
            [pd.read_csv(f).length - 1 for f in Path("s").glob(f"algo={name},*/episodes.csv")]
        )
        for name in ("q_learning", "double_q_learning")
    }
    assert shares["q_learning"] > 0.6 and shares["double_q_learning"] < 0.4
    assert info("s/algo=q_learning,seed=0")["eager_because"] == {}
