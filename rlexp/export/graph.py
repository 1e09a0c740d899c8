"""A saved policy as one pure function, from the env's own observations to the env's own actions."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlexp.algos.base.policy import Carry, Policy, decide
from rlexp.envs.parts import Flattened, Numbers
from rlexp.training.saved_policy import SavedPolicy

Feed = dict[str, np.ndarray]  # the inputs, by name
_TAKEN = ("mask", "carry", "action", "next_carry")
_FRAMES, _HAS_BEGUN = " frames", " has begun"  # no name of a user's has a space


def input_name(part: Numbers) -> str:
    """`obs`, or a Dict's key. Where that alone won't do, as for a Tuple, it is `obs.0`."""
    name = ".".join(map(str, part.keys))
    is_plain = name and isinstance(part.keys[0], str) and name not in _TAKEN
    return name if is_plain else f"obs.{name}".removesuffix(".")


def input_dtype(part: Numbers) -> np.dtype:
    return np.dtype(np.float64 if isinstance(part, Flattened) else part.space.dtype)


class Graph(nn.Module):
    """Its inputs are each part of the observation, then any mask, then any carry.

    The carry is one row of floats for each env, all 0 as an episode starts. It holds whatever the
    policy remembers, earlier frames included.
    """

    def __init__(self, policy: SavedPolicy) -> None:
        super().__init__()
        self.agent, self.spec = policy.agent, policy.spec
        self.observations, self.actions = policy.observations, policy.actions
        self.start = self._remembered()
        self.sizes = [value.numel() for value in self.start.values()]
        self.inputs = [input_name(part) for part in self.observations.parts]
        self.inputs += ["mask"] * self.spec.masked + ["carry"] * bool(self.start)
        self.outputs = ["action", *["next_carry"] * bool(self.start)]

    def _remembered(self) -> Carry:
        """At the start of an episode. A critic's memory is left out."""
        agent, spec, policy = self.agent, self.spec, Policy(self.agent, 1)

        def untouched(obs: Tensor) -> list[str]:
            agent.greedy(obs)
            return [name for name in agent.memories if agent.carry[name] is policy.carry[name]]

        obs = torch.zeros(1, *spec.obs_shape, dtype=spec.obs_dtype)
        mask = torch.ones(1, sum(spec.choices), dtype=torch.bool) if spec.masked else None
        unused, _ = decide(agent, untouched, obs, mask, policy.carry)
        start = {name: value for name, value in policy.start.items() if name not in unused}
        if spec.frame_stack > 1:
            start[_FRAMES] = obs[0, self.observations.shape[0] :]
        if start.keys() - agent.memories.keys():  # these don't start at 0
            start[_HAS_BEGUN] = torch.tensor(False)
        return start

    def feed(self, obs: Any, mask: np.ndarray | None, carry: np.ndarray | None) -> Feed:
        """The inputs for one observation. With no `carry`, it is the first of an episode."""
        read = zip(self.observations.parts, self.observations.read(obs), strict=True)
        rows = {input_name(part): np.array([array], input_dtype(part)) for part, array in read}
        rows["mask"] = np.array([mask])
        rows["carry"] = np.zeros((1, sum(self.sizes)), np.float32) if carry is None else carry
        return {name: rows[name] for name in self.inputs}

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        count = len(self.observations.parts)
        obs = self.observations.features(inputs[:count]).to(self.spec.obs_dtype)
        mask = inputs[count] if self.spec.masked else None
        carry = self._unpacked(inputs[-1], obs) if self.start else {}
        own = {name: carry.pop(name) for name in (_FRAMES, _HAS_BEGUN) if name in carry}
        if _FRAMES in own:
            obs = torch.cat([own[_FRAMES], obs], 1)
        action, carry = decide(self.agent, self.agent.greedy, obs, mask, carry)
        if not self.start:
            return (self._for_the_env(action),)
        carry[_FRAMES] = obs[:, self.observations.shape[0] :]
        carry[_HAS_BEGUN] = torch.ones_like(inputs[-1][:, 0])
        rows = [carry[name].float().unsqueeze(-1).flatten(1) for name in self.start]
        return self._for_the_env(action), torch.cat(rows, 1)

    def _unpacked(self, packed: Tensor, frame: Tensor) -> Carry:
        pieces = zip(self.start.items(), packed.split(self.sizes, 1), strict=True)
        carry = {name: piece.reshape(-1, *first.shape) for (name, first), piece in pieces}
        if _HAS_BEGUN not in carry:
            return carry
        has_begun, start = carry[_HAS_BEGUN] > 0, dict(self.start)
        if _FRAMES in start:  # an episode starts with its first frame repeated
            start[_FRAMES] = torch.cat([frame] * (self.spec.frame_stack - 1), 1)
        for name, value in carry.items():
            rows = has_begun.view(-1, *[1] * (value.ndim - 1))
            carry[name] = torch.where(rows, value, start[name].float()).to(start[name].dtype)
        return carry

    def _for_the_env(self, action: Tensor) -> Tensor:
        space = self.actions.space
        command = self.actions.command(action)
        command = command if space.dtype.kind == "f" else command.round()
        return command.reshape(-1, *space.shape).to(getattr(torch, space.dtype.name))
