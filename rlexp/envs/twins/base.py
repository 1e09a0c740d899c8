"""What the twins share."""

from typing import Any

from rlexp.envs.tensor_env import TensorEnv


class Twin(TensorEnv):
    out_of_users_reach = True  # so capture needn't watch it
    transient = ("original", "observation_space", "action_space")
    keywords: tuple[str, ...] = ()  # those of the original's that the twin follows

    def __init__(self, original: Any) -> None:
        self.original = original
        self.observation_space = original.observation_space
        self.action_space = original.action_space

    @classmethod
    def honours(cls, kwargs: dict[str, Any]) -> bool:
        return kwargs.keys() <= {*cls.keywords}
