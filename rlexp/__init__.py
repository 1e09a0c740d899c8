"""Reinforcement-learning experiments: `rlexp.train(overrides)` and `rlexp.load(folder)`."""

from rlexp.api import Run, load, train
from rlexp.errors import RunFailed, UserError

__all__ = ["Run", "RunFailed", "UserError", "load", "train"]
