"""Action masks. A network scores each forbidden action so low that no maximum picks it, and that
a softmax gives it a probability of exactly 0."""

from typing import Any

import torch
from torch import Tensor

from rlexp.core.situation import known_of
from rlexp.core.spec import Spec

FORBIDDEN = -1e30  # not -inf, since 0 * -inf is NaN
FAR_TOO_LARGE = 1e20  # a number beyond this came from a forbidden action's score


class Mask:
    """Applies the mask that came with an observation. In an env without one it does nothing."""

    def __init__(self, spec: Spec, joint: bool = True) -> None:
        """An action with several dimensions is scored once for each combination if `joint`, and
        otherwise once for each option of each dimension."""
        self.applies, self.choices, self.joint = spec.masked, spec.choices, joint

    def flags(self, mask: Tensor) -> Tensor:
        """The env's mask, with a flag for each score."""
        if not self.joint or len(self.choices) == 1:
            return mask
        flags, *others = mask.split(list(self.choices), 1)
        for part in others:
            flags = (flags[:, :, None] & part[:, None, :]).flatten(1)
        return flags

    def allowed(self, obs: Tensor) -> Tensor:
        return self.flags(known_of(obs, "mask"))

    def __call__(self, scores: Tensor, obs: Tensor) -> Tensor:
        """`scores` is (rows, actions), and may have more axes."""
        if not self.applies:
            return scores
        allowed = self.allowed(obs)
        return torch.where(
            allowed.view(*allowed.shape, *[1] * (scores.ndim - 2)), scores, FORBIDDEN
        )

    def on_output(self, network: Any, inputs: tuple[Tensor, ...], output: Any) -> Any:
        """A forward hook, for a user's network that knows nothing of masks."""
        is_per_action = isinstance(output, Tensor) and output.ndim > 1
        if is_per_action and output.shape[1] == torch.Size(self.choices).numel():
            return self(output, inputs[0])
        return output


def is_allowed(scores: Tensor) -> Tensor:
    return scores > -FAR_TOO_LARGE


def any_allowed(allowed: Tensor, uniform: Tensor) -> Tensor:
    """One of each row's allowed actions, chosen by a number between 0 and 1."""
    counted = allowed.float().cumsum(1)
    return (counted <= uniform[:, None] * counted[:, -1:]).sum(1)
