"""V(s') of a rollout's steps, without a second pass over them all."""

from typing import Any

import torch
from torch import Tensor

from rlexp.capture import captured
from rlexp.core.transition import Transition

_FEWEST_ROWS = 16  # a narrower batch takes as long


class NextValues:
    """Mostly s' is the s of the same env's next step, whose value is known. The critic has to be
    asked only where a time limit, or the end of the rollout, cuts an episode off."""

    only_learns = True
    transient = ("rows", "at_cuts")  # each rollout makes them anew

    def __init__(self, agent: Any) -> None:
        self.agent, self.executor = agent, agent.executor
        self.steps, self.envs = agent.buffer.steps, agent.spec.num_envs
        self.rows = torch.zeros(max(self.envs, _FEWEST_ROWS), dtype=torch.int64)
        self.at_cuts = torch.zeros_like(self.steps.reward)

    def prepare(self) -> None:
        """Call this when the rollout is full."""
        end, discount = self.steps.end.numpy(), self.steps.discount.numpy()  # far quicker
        is_cut, width = end.copy(), len(self.rows)
        is_cut[-self.envs :] = True
        cuts = (is_cut & (discount > 0)).nonzero()[0]
        for start in range(0, len(cuts), width):
            rows = cuts[start : start + width]
            self.rows.numpy()[: len(rows)] = rows  # any others are asked about again: no harm
            self._ask()

    @captured
    def _ask(self) -> None:
        with torch.no_grad():
            self.at_cuts[self.rows] = self.agent.state_value(self.steps.rows(self.rows).next_obs)

    def __call__(self, rollout: Transition, values: Tensor) -> Tensor:
        """For a rollout that has been given `at_cuts` as its column `value_at_cut`."""
        following = torch.cat([values[self.envs :], rollout.value_at_cut[-self.envs :]])
        return torch.where(rollout.end, rollout.value_at_cut, following)
