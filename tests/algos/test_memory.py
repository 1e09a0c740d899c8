"""Recurrent networks: their cells, their sequences, and what they remember."""

from dataclasses import replace

import pytest
import torch
from probes import DISCRETE, Recall, algo, make_agent, table, train, train_guarded
from torch import nn
from torch.testing import assert_close

import rlexp
from rlexp.algos import PPO
from rlexp.core.holdings import tensors
from rlexp.errors import UserError
from rlexp.networks.recurrent import GRU, LSTM

CELLS = ["gru", "lstm"]
SEQUENCES = {"rollout_steps": 8, "sequence_length": 4, "batch_size": 16, "epochs": 2}
ENV = {"id": "CartPole-v1", "max_episode_steps": 5, "num_envs": 3}


def network(memory):
    return {"network": {"hidden": [8], "memory": memory, "memory_size": 8}}


@pytest.mark.parametrize(
    ("ours", "theirs", "gates"), [(GRU, nn.GRUCell, [1, 0, 2]), (LSTM, nn.LSTMCell, [1, 0, 2, 3])]
)
def test_the_cells_are_torchs(ours, theirs, gates):
    cell, reference = ours(3, 4), theirs(3, 4)

    def reordered(weight):
        return weight.unflatten(0, (-1, 4))[gates].flatten(0, 1)

    weights = cell.from_input.weight, cell.from_state.weight, cell.from_input.bias
    for parameter, weight in zip(reference.parameters(), [*weights, 0 * weights[2]], strict=True):
        parameter.data = reordered(weight)
    x, state = torch.randn(5, 3), [*torch.randn(cell.state_parts, 5, 4)]
    expected = [*reference(x, state)] if ours is LSTM else [reference(x, *state)]
    assert_close(cell.step(cell.from_input(x), state), expected)


def collected(tmp_path, memory):
    """An agent with one rollout, of episodes that are cut off, which it hasn't learned from."""
    settings = algo("ppo", SEQUENCES, lr=1e-30, critic_lr=1e-30)
    return train(tmp_path, settings, ENV, 24, **network(memory)).agent


def naive_values(agent, rollout):
    """V of each step's obs and next_obs, playing each env's episodes from their starts."""
    features, values, next_values = agent.critic.features, [], []

    def value(obs, state):
        state = features.memory.step(features.memory.from_input(obs[None]), state)
        return agent.critic.value(features.combine(torch.cat([obs[None], state[0]], 1))), state

    start = [*torch.zeros(features.memory.state_parts, 1, 8)]
    states = [start] * 3
    for row in range(24):
        now, state = value(rollout.obs[row], states[row % 3])
        values.append(now), next_values.append(value(rollout.next_obs[row], state)[0])
        states[row % 3] = start if rollout.end[row] else state
    return torch.cat(values).flatten(), torch.cat(next_values).flatten()


@pytest.mark.parametrize("memory", CELLS)
def test_memory_resets_with_episodes_and_reaches_past_a_time_limit(memory, tmp_path):
    agent = collected(tmp_path, memory)
    rollout = agent.buffer.first(24)
    assert rollout.end.sum() == 3 and rollout.discount.all()
    values, next_values = naive_values(agent, rollout)
    assert_close(agent.critic(rollout.obs), values)
    td_errors = rollout.reward + 0.99 * next_values - values
    assert_close(agent.td_errors(rollout, values), td_errors)


@pytest.mark.parametrize("memory", CELLS)
def test_minibatches_are_whole_sequences_that_cover_the_rollout(memory, tmp_path):
    agent = collected(tmp_path, memory)
    values, _ = naive_values(agent, agent.buffer.first(24))
    agent.annotate(row=torch.arange(24))
    seen = []
    for times, *shape in agent.minibatches.deal(24, 24, True, [0]):
        for _ in range(times):
            batch = agent.minibatches.take(agent.buffer.steps, *shape)
            assert_close(agent.critic(batch.obs)[batch.real], values[batch.row[batch.real]])
            seen += batch.row[batch.real].tolist()
    assert sorted(seen) == sorted([*range(24)] * 2)


def test_a_gradient_reaches_back_to_the_start_of_a_sequence_or_episode(tmp_path):
    agent = collected(tmp_path, "gru")
    rollout = agent.buffer.first(24)
    obs = rollout.obs.clone().requires_grad_()
    values = agent.critic(rollout.replace(obs=obs).obs)
    for step, reached in {3: [0, 1, 2, 3], 4: [4], 7: [5, 6, 7]}.items():
        (gradient,) = torch.autograd.grad(values[3 * step + 1], obs, retain_graph=True)
        assert gradient.any(1).nonzero().flatten().tolist() == [3 * t + 1 for t in reached]
    with pytest.raises(UserError, match="picked one by one"):
        agent.critic(rollout.rows(torch.tensor([3, 1])).obs)


@pytest.mark.parametrize(("name", "memory"), [("ppo", "gru"), ("trpo", "lstm")])
def test_memory_is_native_and_resumes_exactly(name, memory, tmp_path):
    settings, rest = algo(name, SEQUENCES, normalise_observations=True), network(memory)
    whole = train_guarded(tmp_path / "whole", settings, ENV, 72, **rest)
    for budget in (39, 72):
        cut = train(tmp_path / "cut", settings, ENV, budget, capture=True, **rest)
    assert table(cut, "train").tobytes() == table(whole, "train").tobytes()
    assert_close(tensors(cut.agent), tensors(whole.agent), rtol=0, atol=0)


class SecondCritic(PPO):
    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.second = self.network(outputs=1)
        self.second_optimiser = self.adam(self.second, settings.lr)

    def update_minibatch(self, batch):
        super().update_minibatch(batch)
        errors = self.second(batch.obs)[:, 0] - batch.value_target
        self.second_optimiser.minimise(batch.mean(errors**2))


@pytest.mark.parametrize(
    ("name", "settings", "third"),
    [
        ("ppo", {"agent": f"{__name__}:SecondCritic"}, "second_0"),
        ("actor_critic", {"weight": "q"}, "q_before"),
    ],
)
def test_any_network_of_an_on_policy_agent_has_a_memory(name, settings, third, tmp_path):
    env = ENV | {"id": "Pendulum-v1"}
    agent = train(tmp_path, algo(name, SEQUENCES, **settings), env, 24, **network("gru")).agent
    stored = agent.buffer.steps.extras[f"{third}_memory"]
    assert agent.finished_updates == 1 and stored[3:15].all() and not stored[15:18].any()


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("dqn", {}, "env.frame_stack"),
        ("sac", {}, "env.frame_stack"),
        ("reinforce", {}, "set algo.rollout_steps"),
        ("ppo", {"rollout_steps": 100, "sequence_length": 32}, "can't be cut"),
    ],
)
def test_what_cant_train_a_memory_is_refused(name, settings, message):
    with pytest.raises(UserError, match=message):
        make_agent(name, memory="gru", **settings)


@pytest.mark.parametrize(("rollout_steps", "length"), [(256, 32), (100, 50), (5, 5)])
def test_the_default_sequence_fits_the_rollout(rollout_steps, length):
    spec = replace(DISCRETE, num_envs=2)
    agent = make_agent("ppo", spec, memory="gru", rollout_steps=rollout_steps)
    assert agent.buffer.sequences == (length, 2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "low", "high"), [("gru", 0.99, 1), ("lstm", 0.99, 1), ("mlp", 0.4, 0.6)]
)
def test_the_defaults_recall_a_cue_after_20_steps(name, low, high, tmp_path):
    settings = {"algo": "ppo", "network": name, "env.id": Recall.id, "steps": 50_000}
    run = rlexp.train(settings | {"hydra.run.dir": tmp_path / "run"})
    assert low <= run.policy.evaluate(400)["return_mean"] <= high
