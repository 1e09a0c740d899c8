"""Methods, envs and keys as a paper would write them. The CSV files keep what was typed."""

import re
from collections.abc import Mapping

from rlexp.analysis.comparisons import Comparison
from rlexp.analysis.text import printable

UNTUNED = "untuned "  # before a method's name, where its preset meets the winner of its search
_BUILT_IN = {
    **{name: name.upper() for name in ("dqn", "c51", "reinforce", "trpo", "ppo", "pqn")},
    **{name: name.upper() for name in ("ddpg", "td3", "sac")},
    "double_dqn": "Double DQN",
    "dueling_dqn": "Dueling DQN",
    "clipped_double_dqn": "Clipped Double DQN",
    "qr_dqn": "QR-DQN",
    "rainbow": "Rainbow",
    "actor_critic": "Actor-Critic",
    "cartpole": "CartPole",
    "cartpole_v1": "CartPole-v1",
    "cartpole_shaped": "Shaped CartPole",
    "pendulum": "Pendulum",
    "acrobot": "Acrobot",
    "mountaincar": "MountainCar",
    "mountaincar_continuous": "MountainCarContinuous",
    "lunarlander": "LunarLander",
}


class Names:
    def __init__(self, chosen: Mapping[str, str]) -> None:
        self.shown = _BUILT_IN | {name: printable(shown) for name, shown in chosen.items()}

    def __call__(self, text: str) -> str:
        """A name, or a list of names and settings such as `dqn, env.n_actions=11`."""
        if text in self.shown:
            return self.shown[text]
        if text.startswith(UNTUNED):
            return UNTUNED + self(text.removeprefix(UNTUNED))
        parts = (part.partition("=") for part in text.replace("__main__:", "").split(", "))
        return ", ".join(self.shown.get(key, key) + equals + value for key, equals, value in parts)

    def in_prose(self, group: str) -> str:
        """With its setting in brackets, where a comma would read as one more of a list."""
        method, *setting = re.split(r", (?=[\w.]+=)", group, maxsplit=1)
        return f"{self(method)} ({self(*setting)})" if setting else self(group)

    def setting(self, c: Comparison) -> str:
        if c.trend:
            return self(c.trend.key) + c.setting.removeprefix(c.trend.key)
        return self(c.setting)
