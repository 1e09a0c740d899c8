"""Memory: a layer whose state is carried from each step of an episode to the next.

The cells are written out in plain ops, which run as native code. torch's fused ones don't.
"""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from rlexp.core.situation import known_of, situation_of
from rlexp.errors import UserError

_SLOWEST = 4.0  # the highest bias of a gate that keeps the state: it fades over e⁴ = 55 steps
_OPEN = 2.0


class Recurrent(nn.Module, ABC):
    gates: int
    state_parts: int

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self.size, self.name = size, "memory"  # the name of its state in the carry
        self.from_input = nn.Linear(inputs, self.gates * size)
        self.from_state = nn.Linear(size, self.gates * size, bias=False)
        with torch.no_grad():
            for gate in self.from_state.weight.chunk(self.gates):
                nn.init.orthogonal_(gate)
            # The first gate keeps the state. Some units start out quick, and others slow.
            self.from_input.bias.zero_()[:size] = torch.linspace(-_SLOWEST, _SLOWEST, size)

    @abstractmethod
    def step(self, drive: Tensor, state: list[Tensor]) -> list[Tensor]:
        """The next state, whose first part is the output. `drive` is `from_input(x)`."""

    def initial_state(self) -> Tensor:
        return torch.zeros(self.state_parts * self.size)

    def forward(self, x: Tensor, obs: Tensor) -> Tensor:
        """`x` has the features of `obs`, which knows the state that each row started from."""
        drive, state, situation = self.from_input(x), known_of(obs, self.name), situation_of(obs)
        assert situation is not None
        if situation.sequences and situation.end is not None:
            return self.unroll(drive, state, situation.end, *situation.sequences)
        if situation.end is not None and drive.requires_grad:
            raise UserError(
                "A network with memory learns from steps in time order, and these rows were "
                "picked one by one. Learn from a whole rollout, or from its minibatches."
            )
        parts = self.step(drive, [*state.chunk(self.state_parts, 1)])
        if situation.carry is not None:
            situation.carry[self.name] = torch.cat(parts, 1)
        return parts[0]

    def unroll(self, drive: Tensor, stored: Tensor, end: Tensor, length: int, width: int) -> Tensor:
        """Each sequence goes on from the state that was stored with its first step."""

        def by_time(rows: Tensor) -> Tensor:
            return rows.view(-1, length, width, rows.shape[1]).transpose(0, 1).flatten(1, 2)

        state, outputs = [*by_time(stored)[0].chunk(self.state_parts, 1)], []
        for drive_now, goes_on in zip(by_time(drive), by_time(~end[:, None]).float(), strict=True):
            state = self.step(drive_now, state)
            outputs.append(state[0])
            state = [part * goes_on for part in state]  # a new episode starts from zeros
        by_block = torch.stack(outputs).view(length, -1, width, self.size).transpose(0, 1)
        return by_block.flatten(0, 2)


class GRU(Recurrent):
    """The gated recurrent unit (Cho et al., 2014), with the reset after the product as in torch."""

    gates, state_parts = 3, 1

    def step(self, drive: Tensor, state: list[Tensor]) -> list[Tensor]:
        (h,) = state
        (x_keep, x_reset, x_new), (h_keep, h_reset, h_new) = (
            drive.chunk(3, 1),
            self.from_state(h).chunk(3, 1),
        )
        keep, reset = (x_keep + h_keep).sigmoid(), (x_reset + h_reset).sigmoid()
        new = (x_new + reset * h_new).tanh()
        return [new + keep * (h - new)]


class LSTM(Recurrent):
    """Long short-term memory (Hochreiter and Schmidhuber, 1997), with a forget gate."""

    gates, state_parts = 4, 2

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__(inputs, size)
        keep, write, _, show = self.from_input.bias.detach().chunk(4)
        write.sub_(keep)  # as in a GRU, a unit that keeps little writes much
        show.fill_(_OPEN)

    def step(self, drive: Tensor, state: list[Tensor]) -> list[Tensor]:
        h, cell = state
        keep, write, new, show = (drive + self.from_state(h)).chunk(4, 1)
        cell = keep.sigmoid() * cell + write.sigmoid() * new.tanh()
        return [show.sigmoid() * cell.tanh(), cell]


CELLS: dict[str, type[GRU] | type[LSTM]] = {"gru": GRU, "lstm": LSTM}
