"""Equally good actions are common, and rounding decides between them."""

import numpy as np
import torch
from gymnasium import spaces
from probes import Echo, algo, make_trainer, registered, set_linear


@registered
class Level(Echo):
    def step(self, action):
        obs, *rest = super().step(action)
        return np.full_like(obs, obs[0]), *rest


def test_tied_q_values_are_not_taken_for_a_fault_of_native_replay(tmp_path):
    kwargs = {"observations": spaces.Box(0, 1, (64,)), "actions": spaces.Discrete(8)}
    settings = algo("dqn", epsilon=0, learning_starts=10**6, buffer_size=10)
    trainer = make_trainer(tmp_path, settings, {"id": Level.id, "kwargs": kwargs}, 3_000, True)
    weights = torch.randn(64)  # each action adds up the same numbers, in an order of its own
    set_linear(trainer.agent.online[0].actions, torch.stack([weights.roll(i) for i in range(8)]))
    trainer.train(lambda _: None)
    trainer.close()
    assert trainer.agent.executor.reasons() == {}
