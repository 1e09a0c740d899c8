"""A user's agent or torso trains the same natively as in eager torch, and resumes exactly."""

import random

import numpy as np
import pytest
import torch
from probes import algo, make_trainer, table, train
from variants import agents, torsos

from rlexp.core.holdings import tensors
from rlexp.errors import UserError

STEPS = 48
ENV = {"id": "CartPole-v1"}
# Random actions, so that both sides learn from the same data.
SETTINGS = {"learning_starts": 16, "random_steps": STEPS, "batch_size": 8, "target_every": 5}


def trained(folder, steps=STEPS, capture=True, agent=None, torso=None):
    random.seed(0), np.random.seed(0)  # noqa: NPY002
    settings = algo("dqn", buffer_size=64, lr=3e-3, adam_eps=1e-4, **SETTINGS)
    settings |= {"agent": f"variants.agents:{agent}"} if agent else {}
    network = {"hidden": [8], "activation": "tanh"}
    network = {"torso": f"variants.torsos:{torso}"} if torso else network
    return train(folder, settings, ENV, steps, capture, network=network)


def assert_trains_the_same(tmp_path, native, **case):
    captured, eager = (trained(tmp_path / str(on), capture=on, **case) for on in (True, False))
    ours, theirs = (table(run, "q_values")["max_q"] for run in (captured, eager))
    assert np.abs(ours - theirs).max() < 1e-3 * np.abs(theirs).max()
    executor = captured.agent.executor
    assert (executor.name_for(captured.agent) == "native") == native, executor.reasons()
    return captured


def assert_resumes_exactly(tmp_path, whole, **case):
    trained(tmp_path / "cut", agents.LATE + 7, **case)
    resumed = trained(tmp_path / "cut", **case)
    for name in ("q_values", "train"):
        assert table(resumed, name).tobytes() == table(whole, name).tobytes()
    torch.testing.assert_close(tensors(resumed.agent), tensors(whole.agent), rtol=0, atol=0)


@pytest.mark.parametrize("name", agents.CASES)
def test_agent(name, tmp_path):
    native, loses = agents.CASES[name]
    whole = assert_trains_the_same(tmp_path, native, agent=name)
    if loses:
        with pytest.raises(UserError, match=f"can't keep .*{loses}"):
            assert_resumes_exactly(tmp_path, whole, agent=name)
    else:
        assert_resumes_exactly(tmp_path, whole, agent=name)


@pytest.mark.filterwarnings("ignore:.*weight_norm:FutureWarning")
@pytest.mark.parametrize("name", torsos.CASES)
def test_torso(name, tmp_path):
    whole = assert_trains_the_same(tmp_path, torsos.CASES[name], torso=name)
    assert_resumes_exactly(tmp_path, whole, torso=name)


@pytest.mark.parametrize("name", ["OnlyPlainValuesInLearn", "LateFreeze", "LateNewData"])
def test_the_quicker_check_is_only_for_code_that_cant_reach_tensors(name, tmp_path):
    assert trained(tmp_path, agent=name).agent.executor.exposed == name.startswith("Late")


def test_only_the_function_at_fault_runs_eager(tmp_path):
    reasons = trained(tmp_path, agent="OnSelf").agent.executor.reasons()
    assert reasons == {"OnSelf.captured_update": "it changes self.n, which a replay would skip"}


@pytest.mark.parametrize(
    ("name", "env"),
    [
        *((name, "CartPole-v1") for name in ("clipped_double_dqn", "qr_dqn", "rainbow", "sac")),
        *((name, "CartPole-v1") for name in ("reinforce", "actor_critic", "trpo", "ppo", "pqn")),
        *((name, "Pendulum-v1") for name in ("td3", "sac", "ppo")),
    ],
)
def test_rlexps_own_code_is_pure(name, env, tmp_path):
    """It is replayed without a guard, so here it is held to one."""
    everything = SETTINGS | {"lr_decay_steps": 9, "max_grad_norm": 1, "epochs": 1, "atoms": 3}
    everything |= {"normalise_observations": True, "normalise_rewards": True, "rollout_steps": 16}
    settings, env = algo(name, everything), {"id": env, "max_episode_steps": 9}
    trainer = make_trainer(tmp_path, settings, env, STEPS, True, eval={"every": 20, "episodes": 1})
    executor = trainer.agent.executor
    executor.guarded = executor.interleaved = True
    trainer.train(lambda _: None)
    trainer.close()
    assert executor.reasons() == {}
    assert [key for key, history in executor.histories.items() if history.setbacks] == []


@pytest.mark.parametrize("name", ["Harmless", "ChangesANumber", "FreezesALayer"])
def test_what_an_env_changes_between_replays_is_noticed(name, tmp_path):
    def traced(capture):
        settings = algo("dqn", agent="variants.meddlers:Listed", lr=0.01, **SETTINGS)
        run = train(
            tmp_path / str(capture), settings, {"id": f"variants.meddlers:{name}"}, 60, capture
        )
        return table(run, "q_values")["max_q"], run.agent.executor

    (ours, executor), (theirs, _) = traced(True), traced(False)
    np.testing.assert_allclose(ours, theirs, atol=1e-4)
    assert executor.reasons() == {} and executor.exposed == (name == "FreezesALayer")
