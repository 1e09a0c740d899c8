"""Makes a MinAtar episode depend on its seed alone, which an exact resume needs."""

from typing import Any

import gymnasium as gym


class ForgetLastAction(gym.Wrapper):
    """MinAtar's sticky actions would carry one episode's last action into the next."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        self.get_wrapper_attr("game").last_action = 0
        return super().reset(seed=seed, options=options)
