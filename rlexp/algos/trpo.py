"""Trust Region Policy Optimisation (Schulman et al., 2015).

Maximise the surrogate L(θ) subject to KL(θ_old, θ) ≤ δ. To second order the answer is
θ_old + sqrt(2δ / xᵀFx) x, where Fx = ∇L and F is the Fisher matrix.
"""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import torch
from torch import Tensor

from rlexp.algos.base.advantage import AdvantageLearner, AdvantageSettings
from rlexp.algos.base.agent import Context
from rlexp.capture import captured
from rlexp.core.settings import Count, Needs, NonNegative, Positive, PositiveCount
from rlexp.core.transition import Transition
from rlexp.networks.vectors import flat_gradient, flat_weights, set_flat_weights

_TINY = 1e-20  # where a gradient of 0 would give 0 / 0


class TRPOSettings(AdvantageSettings):
    lr: Annotated[Positive, Needs("another algo: see algo.max_kl", lambda *_: False)] = 1e-3
    max_kl: Positive = 0.01
    damping: NonNegative = 0.1
    cg_steps: PositiveCount = 10
    max_backtracks: Count = 15


class TRPO(AdvantageLearner):
    Settings = TRPOSettings
    logged = ("critic_loss", "kl", "surrogate_gain", "backtracks", "failed_share")

    def __init__(self, settings: Any, context: Context) -> None:
        super().__init__(settings, context)
        self.actor.eval()  # dropout would make the KL bound a lottery

    def update_actor(self, rollout: Transition) -> None:
        """TRPO's step: the natural gradient, scaled to the bound."""
        fisher_product = partial(self.fisher_product, rollout)
        gradient = self.surrogate_gradient(rollout)
        direction = conjugate_gradient(fisher_product, gradient, self.settings.cg_steps)
        curvature = (direction @ fisher_product(direction)).clamp(min=_TINY)
        self.line_search(rollout, (2 * self.settings.max_kl / curvature).sqrt() * direction)

    def update_minibatch(self, batch: Transition) -> None:
        self.fit_critic(batch)

    def surrogate(self, rollout: Transition, policy: Any) -> Tensor:
        ratio = (policy.log_prob(rollout.action) - rollout.old_log_prob).exp()
        return rollout.mean(ratio * rollout.advantage)

    def kl(self, rollout: Transition, policy: Any) -> Tensor:
        return rollout.mean(self.actor.distribution(rollout.old_policy).kl(policy))

    @captured
    def surrogate_gradient(self, rollout: Transition) -> Tensor:
        return flat_gradient(self.surrogate(rollout, self.actor(rollout.obs)), self.actor)

    @captured
    def fisher_product(self, rollout: Transition, vector: Tensor) -> Tensor:
        """Fv = ∇(∇KL · v), which never forms F."""
        kl = self.kl(rollout, self.actor(rollout.obs))
        slope = (flat_gradient(kl, self.actor, create_graph=True) * vector).sum()
        return flat_gradient(slope, self.actor) + self.settings.damping * vector

    @captured
    @torch.no_grad()
    def try_weights(self, rollout: Transition, weights: Tensor) -> tuple[Tensor, Tensor]:
        set_flat_weights(self.actor, weights)
        policy = self.actor(rollout.obs)
        return self.surrogate(rollout, policy), self.kl(rollout, policy)

    def line_search(self, rollout: Transition, step: Tensor) -> None:
        """Halve the step until it gains within the bound. If it never does, stay."""
        start = flat_weights(self.actor)
        before, _ = self.try_weights(rollout, start)
        for halvings in range(self.settings.max_backtracks + 1):
            after, kl = self.try_weights(rollout, start + 0.5**halvings * step)
            if after > before and kl <= self.settings.max_kl:
                return self.log(
                    kl=kl, surrogate_gain=after - before, backtracks=halvings, failed_share=0
                )
        set_flat_weights(self.actor, start)
        self.log(kl=0, surrogate_gain=0, backtracks=halvings, failed_share=1)


def conjugate_gradient(product: Callable[[Tensor], Tensor], b: Tensor, steps: int) -> Tensor:
    """Solves Fx = b, given only the function v → Fv."""
    x, residual, direction, error = torch.zeros_like(b), b, b, float(b @ b)
    for _ in range(steps):
        along = product(direction)
        if not (curvature := float(direction @ along)) > _TINY:
            break
        x = x.add(direction, alpha=error / curvature)
        residual = residual.sub(along, alpha=error / curvature)
        error, last_error = float(residual @ residual), error
        direction = residual.add(direction, alpha=error / (last_error + _TINY))
    return x
