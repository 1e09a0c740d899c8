"""Networks that estimate values."""

from collections.abc import Sequence
from typing import Literal, Self

import torch
from torch import Tensor, nn

from rlexp.core.spec import Spec
from rlexp.networks.builder import Builder
from rlexp.networks.masks import Mask

Dueling = Literal[False, "mean", "max"]


def pick(per_action: Tensor, action: Tensor) -> Tensor:
    """Each row's entry for its own action: (batch, actions, ...) to (batch, ...)."""
    if action.shape != per_action.shape[:1]:  # torch would gather from the first rows alone
        raise ValueError(f"Can't pick {tuple(action.shape)} from {tuple(per_action.shape)}.")
    rest = per_action.shape[2:]
    index = action.reshape(-1, 1, *[1] * len(rest)).expand(-1, 1, *rest)
    return per_action.gather(1, index).squeeze(1)


class Ensemble(nn.ModuleList):
    """One network or several. Calling it calls the first."""

    def masked(self, spec: Spec) -> Self:
        """Makes a user's own Q-networks apply the env's mask, as ours do."""
        for network in self:
            if spec.masked and not isinstance(network, QNetwork):
                network.register_forward_hook(Mask(spec).on_output)
        return self

    def forward(self, obs: Tensor) -> Tensor:
        return self[0](obs)


class QNetwork(nn.Module):
    """Q(s, a) for every discrete action: (batch, actions), and atoms if there are any."""

    def __init__(
        self,
        builder: Builder,
        spec: Spec,
        dueling: Dueling = False,
        atoms: tuple[int, ...] = (),
        hidden: Sequence[int] | None = None,
    ) -> None:
        super().__init__()
        self.dueling, self.atoms, self.mask = dueling, atoms, Mask(spec)
        per_action = torch.Size(atoms).numel()
        self.features = builder.features(spec.obs_shape, hidden)
        self.actions = builder.linear(self.features.size, spec.n_actions * per_action)
        if dueling:
            self.state = builder.linear(self.features.size, per_action)

    def forward(self, obs: Tensor) -> Tensor:
        features = self.features(obs)
        q = self.actions(features).unflatten(1, (-1, *self.atoms))
        if self.dueling:  # Q = V + A - mean A (Wang et al., 2016)
            value, advantage = self.state(features).unflatten(1, (1, *self.atoms)), q
            centre = torch.mean if self.dueling == "mean" else torch.amax
            q = value + advantage - centre(advantage, 1, keepdim=True)
        return self.mask(q, obs)

    def of(self, obs: Tensor, action: Tensor) -> Tensor:
        return pick(self(obs), action)


class ContinuousQNetwork(nn.Module):
    """Q(s, a) with the action as an input. It joins after a conv network or a memory."""

    def __init__(self, builder: Builder, spec: Spec, hidden: Sequence[int] | None = None) -> None:
        super().__init__()
        if spec.image or spec.pictures or builder.settings.memory:
            self.before: nn.Module = (features := builder.features(spec.obs_shape, hidden))
            joined = builder.linear(features.size + spec.action_size, features.size)
            self.after: nn.Module = nn.Sequential(joined, nn.ReLU())
        else:
            self.before = nn.Identity()
            features = builder.features([spec.obs_shape[0] + spec.action_size], hidden)
            self.after = features
        self.value = builder.linear(features.size, 1)

    def of(self, obs: Tensor, action: Tensor) -> Tensor:
        return self.value(self.after(torch.cat([self.before(obs), action], 1))).squeeze(1)


def action_value_network(
    builder: Builder, spec: Spec, hidden: Sequence[int] | None = None
) -> QNetwork | ContinuousQNetwork:
    return (QNetwork if spec.discrete else ContinuousQNetwork)(builder, spec, hidden=hidden)


class ValueNetwork(nn.Module):
    """V(s)."""

    def __init__(self, builder: Builder, spec: Spec, hidden: Sequence[int] | None = None) -> None:
        super().__init__()
        self.features = builder.features(spec.obs_shape, hidden)
        self.value = builder.linear(self.features.size, 1)

    def forward(self, obs: Tensor) -> Tensor:
        return self.value(self.features(obs)).squeeze(1)
