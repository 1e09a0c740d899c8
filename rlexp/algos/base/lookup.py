"""With discrete states, a network's first layer needs no product: it looks the state up."""

from torch import nn

from rlexp.algos.base.agent import Agent
from rlexp.core.holdings import walk
from rlexp.networks.torsos import MLP

_FEWEST_STATES = 100  # with fewer, the product is as quick


def look_up_states(agent: Agent, is_safe: bool) -> None:
    """It isn't safe if the networks may be given anything but one-hot rows."""
    (states, *_), parts = agent.spec.obs_shape, walk(agent, "", {})
    if agent.spec.one_hot and states >= _FEWEST_STATES and not agent.builder.settings.memory:
        for mlp in [part for _, part in parts if isinstance(part, MLP) and len(part) > 1]:
            is_plain = type(mlp[1]) is nn.Linear and mlp[1].in_features == states
            mlp.takes_one_hot = is_safe and is_plain
