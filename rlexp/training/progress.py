"""How far a run has come."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Progress:
    """The plain values of a run's state."""

    step: int = 0
    episodes: int = 0
    recent_returns: list[float] = field(default_factory=list)
    logged_at: int = 0
    evaluated_at: int = 0
    saved_at: int = 0
    evaluation_steps: int = 0
    evaluation_episodes: list[int] = field(default_factory=list)  # for each row of eval.csv
    bias_missing: str | None = None
    began_in_format_1: bool = False  # whose rows have values with their scaling left in
    best_return: float | None = None
    best_step: int = 0
    train_seconds: float = 0.0
    inexact_resumes: list[int] = field(default_factory=list)
    inexact_because: str | None = None
    init_from: dict[str, Any] | None = None  # the run, step and checksum of the first weights
    code: dict[str, str] = field(default_factory=dict)  # the fingerprints of the user's modules
