"""Atari with the standard preprocessing, done by ale-py's own C++ code."""

from typing import Any

import gymnasium as gym
import numpy as np

from rlexp.errors import UserError


class Atari(gym.Env):
    """84x84 grey frames, four emulator frames a step, the maximum of the last two, and up to 30
    no-ops at the start. The id gives the game and its sticky actions, but never the frame skip."""

    def __init__(self, registration: Any, render_mode: str | None = None, **kwargs: Any) -> None:
        if "ale_py" not in str(registration.entry_point):
            raise UserError(f"{registration.id} is not an Atari game. Use env=gym.")
        from ale_py import ALEInterface, LoggerMode
        from ale_py.vector_env import AtariVectorEnv

        ALEInterface.setLoggerMode(LoggerMode.Error)
        kept = ("game", "repeat_action_probability", "full_action_space")
        options = {key: registration.kwargs[key] for key in kept} | kwargs
        self.emulator = AtariVectorEnv(
            num_envs=1, num_threads=1, stack_num=1, reward_clipping=False, **options
        )
        self.observation_space = self.emulator.single_observation_space
        self.action_space = self.emulator.single_action_space
        self.render_mode = render_mode
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 15}

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        frames, info = self.emulator.reset(seed=seed)
        self.frame = frames[0]
        return self.frame, {key: values[0] for key, values in info.items()}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        frames, reward, terminated, truncated, info = self.emulator.step(np.array([action]))
        self.frame = frames[0]
        info = {key: values[0] for key, values in info.items()}
        return self.frame, float(reward[0]), bool(terminated[0]), bool(truncated[0]), info

    def render(self) -> Any:
        """What the agent sees."""
        return np.repeat(self.frame[0, :, :, None], 3, axis=2)
