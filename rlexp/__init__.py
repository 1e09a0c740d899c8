"""Reinforcement-learning experiments: `train`, `sweep`, `tune`, `resume`, `report` and `load`."""

from rlexp.api import Run, Sweep, load, report, resume, sweep, train, tune
from rlexp.errors import RunFailed, UserError

__all__ = [
    "Run",
    "RunFailed",
    "Sweep",
    "UserError",
    "load",
    "report",
    "resume",
    "sweep",
    "train",
    "tune",
]
