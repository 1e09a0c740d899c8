"""What an agent gets from each step, and learns from."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from rlexp.core.situation import Sequences, Situation, known_before_and_after, situated


class Transition(NamedTuple):
    """Steps, a row for each. A learning target is `reward + discount * value(next_obs)`."""

    obs: Tensor
    action: Tensor
    reward: Tensor
    next_obs: Tensor  # the true one, also when the episode ends
    discount: Tensor  # γ, or 0 on real termination: a time limit leaves it at γ
    end: Tensor  # whether the episode ended here, for either reason
    extras: dict[str, Tensor] = {}  # whatever else is known of each step; read as attributes
    real: Tensor | None = None  # which rows aren't padding, if any are
    sequences: Sequences | None = None  # how the rows follow one another, for a memory

    def __getattr__(self, name: str) -> Any:
        if name not in self.extras:
            raise AttributeError(f"A batch has no {name}. It has: {', '.join(self.columns())}.")
        return self.extras[name]

    def columns(self) -> dict[str, Tensor]:
        return {name: getattr(self, name) for name in BASIC} | self.extras

    def replace(self, **columns: Tensor) -> "Transition":
        """A batch in which these columns are replaced, or added."""
        for name, column in columns.items():
            if column.shape[:1] != self.reward.shape:
                raise ValueError(
                    f"{name} needs a row for each of {len(self.reward)} steps, and has the shape "
                    f"{tuple(column.shape)}."
                )
            if name in ("reward", "discount", "end") and column.ndim > 1:
                raise ValueError(f"{name} needs one number a step, not {tuple(column.shape)}.")
            if name not in BASIC and hasattr(Transition, name):
                raise ValueError(f"A batch has a use of its own for the name {name}.")
        return from_columns(self.columns() | columns, self.real, self.sequences)

    def rows(
        self, index: Tensor | slice, real: Tensor | None = None, sequences: Sequences | None = None
    ) -> "Transition":
        columns = {name: column[index] for name, column in self.columns().items()}
        return from_columns(columns, real, sequences)

    def sum(self, values: Tensor) -> Tensor:
        """Of one value for each step."""
        if values.shape != self.reward.shape:
            raise ValueError(
                f"Expected one value for each of {len(self.reward)} steps, and got the shape "
                f"{tuple(values.shape)}."
            )
        return (values if self.real is None else torch.where(self.real, values, 0)).sum()

    def mean(self, values: Tensor) -> Tensor:
        return self.sum(values) / (len(values) if self.real is None else self.real.sum())

    def variance(self, values: Tensor) -> Tensor:
        return self.mean((values - self.mean(values)) ** 2)


BASIC = Transition._fields[:6]


def from_columns(
    columns: dict[str, Tensor], real: Tensor | None = None, sequences: Sequences | None = None
) -> Transition:
    extras = {name: column for name, column in columns.items() if name not in BASIC}
    obs, action, reward, next_obs, discount, end = (columns[name] for name in BASIC)
    before, after = known_before_and_after(extras)
    obs = situated(obs, Situation(before, end, sequences))
    next_obs = situated(next_obs, Situation(after, is_next=True))
    return Transition(obs, action, reward, next_obs, discount, end, extras, real, sequences)
