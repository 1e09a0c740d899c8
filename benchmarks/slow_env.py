"""CartPole, with a step that keeps a core busy for 1 ms."""

import time
from typing import Any

from gymnasium.envs.classic_control import CartPoleEnv


class SlowCartPole(CartPoleEnv):
    def step(self, action: Any) -> Any:
        until = time.thread_time() + 0.001
        result = super().step(action)
        while time.thread_time() < until:
            pass
        return result
