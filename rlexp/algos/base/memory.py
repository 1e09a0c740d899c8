"""Connects the memories of an agent's networks to its carry and its rollouts."""

from typing import Any

from torch import Tensor

from rlexp.algos.base.agent import Agent
from rlexp.core.holdings import walk
from rlexp.errors import UserError
from rlexp.networks.builder import RecurrentFeatures

_USUAL_LENGTH, _LONGEST = 32, 256


def connect_memories(agent: Agent) -> None:
    """Name each memory of a new agent after its network, as in `actor_memory`."""
    if not agent.builder.settings.memory:
        return
    agent.memories = {}
    for path, part in list(walk(agent, "", {})):
        if isinstance(part, RecurrentFeatures):
            part.memory.name = f"{path.removesuffix('.features').replace('.', '_')}_memory"
            agent.memories[part.memory.name] = part
    for name, state in initial_memories(agent).items():  # captured code can't make room itself
        agent.buffer.write(slice(1), {name: state[None], f"next_{name}": state[None]})


def initial_memories(agent: Agent) -> dict[str, Tensor]:
    return {name: features.memory.initial_state() for name, features in agent.memories.items()}


def sequence_length(settings: Any) -> int:
    """How many steps back a gradient can reach. Each rollout is cut into sequences that long."""
    steps, asked = settings.rollout_steps, settings.sequence_length
    if steps is None:
        raise UserError("A memory needs fixed-length rollouts: set algo.rollout_steps=128.")
    lengths = [asked] if asked else range(min(_USUAL_LENGTH, steps), _LONGEST + 1)
    for length in lengths:
        if steps % length == 0:
            return length
    raise UserError(
        f"algo.rollout_steps={steps} can't be cut into sequences of {lengths[0]} steps. Make it a "
        "multiple of that, or change algo.sequence_length."
    )
