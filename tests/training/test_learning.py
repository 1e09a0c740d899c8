"""Small tasks that must be solved outright."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from probes import algo, registered, train


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(s, marks=pytest.mark.slow) for s in (1, 2, 3, 4))]
)
def test_dqn_solves_frozen_lake_without_slipping(seed, tmp_path):
    settings = algo("dqn", gamma=0.9, lr=1e-3, target_every=100, batch_size=32, buffer_size=20_000)
    settings |= {"learning_starts": 500, "epsilon": 0.1, "epsilon_decay_steps": 10_000}
    env = {"id": "FrozenLake-v1", "kwargs": {"is_slippery": False}}
    rest = {"seed": seed, "network": {"hidden": [64]}, "eval": {"every": 12_000, "episodes": 1}}
    final = train(tmp_path, settings, env, 12_000, capture=True, **rest).final
    assert final["return_mean"] == 1
    assert final["value_realised"] == pytest.approx(
        np.mean(0.9 ** np.arange(6))
    )  # the shortest way
    assert final["bias"] == pytest.approx(0, abs=0.05)


@registered
class WhichWay(gym.Env):
    """A bar slides left or right and wraps around. Each step pays 1 for naming its direction.

    It starts anywhere, so no single frame says anything about the direction."""

    observation_space = spaces.Box(0, 255, (84, 84), np.uint8)
    action_space = spaces.Discrete(2)

    def _frame(self):
        frame = np.zeros((84, 84), np.uint8)
        frame[30:54, (self.place + np.arange(12)) % 84] = 255
        return frame

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.rightward, self.time = *self.np_random.integers([84, 2]), 0
        return self._frame(), {}

    def step(self, action):
        self.place += 6 if self.rightward else -6
        self.time += 1
        reward = float(action == self.rightward and self.time > 1)  # the first shows no motion
        return self._frame(), reward, self.time == 5, False, {}


@pytest.mark.slow
@pytest.mark.parametrize(("frames", "lowest", "highest"), [(4, 3.8, 4), (1, 1.5, 2.5)])
def test_the_conv_dqn_needs_several_frames_to_see_motion(frames, lowest, highest, tmp_path):
    settings = algo("dqn", gamma=0.5, lr=5e-4, batch_size=16, buffer_size=2_000, epsilon=0.5)
    settings |= {"learning_starts": 200, "train_every": 2, "target_every": 100}
    network = {"torso": "rlexp.networks.torsos:NatureCNN", "hidden": [512]}
    rest = {"network": network, "eval": {"every": 2_200, "episodes": 200}}
    env = {"id": WhichWay.id, "frame_stack": frames}
    score = train(tmp_path, settings, env, 2_200, capture=True, **rest).final["return_mean"]
    print(f"{frames} frames: {score} of 4, where guessing gets 2")
    assert lowest <= score <= highest
