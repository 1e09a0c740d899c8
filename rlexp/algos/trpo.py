"""Trust Region Policy Optimisation (Schulman et al., 2015).

Maximise the surrogate L(θ) subject to KL(θ_old, θ) ≤ δ. To second order the answer is
θ_old + sqrt(2δ / xᵀFx) x, where Fx = ∇L and F is the Fisher matrix.
"""

from typing import Annotated, Any

import torch
from torch import Tensor

from rlexp.algos.base.advantage import AdvantageLearner, AdvantageSettings
from rlexp.algos.base.agent import Context
from rlexp.capture import captured
from rlexp.core.settings import Count, Needs, NonNegative, Positive, PositiveCount
from rlexp.networks.weights import Weights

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
        self.weights = Weights(self.actor.eval())  # dropout would make the KL bound a lottery
        self.old_weights, self.gradient, self.solution, self.residual, self.direction = (
            torch.zeros_like(self.weights.vector) for _ in range(5)
        )
        self.old_surrogate = torch.zeros(())
        self.backtracks = torch.zeros(())
        self.kl, self.gain = torch.zeros(()), torch.zeros(())
        self.accepted = torch.tensor(False)

    def surrogate_and_kl(self, size: int) -> tuple[Tensor, Tensor]:
        batch = self.buffer.first(size)
        policy, old_policy = self.actor(batch.obs), self.actor.distribution(self.old_policy[:size])
        log_ratio = policy.log_prob(batch.action) - self.old_log_prob[:size]
        ratio = torch.where(self.buffer.real(size), log_ratio, 0).exp()
        surrogate = self.buffer.mean(ratio * self.advantage[:size])
        return surrogate, self.buffer.mean(old_policy.kl(policy))

    def fisher_product(self, vector: Tensor, size: int) -> Tensor:
        """Fv = ∇(∇KL · v), which never forms F."""
        _, kl = self.surrogate_and_kl(size)
        slope = (self.weights.gradient(kl, create_graph=True) * vector).sum()
        return self.weights.gradient(slope) + self.settings.damping * vector

    def update(self, size: int) -> None:
        self.estimate_advantages(size)
        self.begin(size)
        self.conjugate_gradient_step.repeat(self.settings.cg_steps, size)
        self.try_step.repeat(self.settings.max_backtracks + 1, size, until=self.accepted)
        self.report()
        self.run_epochs(size)

    @captured
    def begin(self, size: int) -> None:
        surrogate, _ = self.surrogate_and_kl(size)
        self.gradient.copy_(self.weights.gradient(surrogate))
        self.residual.copy_(self.gradient)
        self.direction.copy_(self.gradient)
        self.solution.zero_()
        self.old_surrogate.copy_(surrogate.detach())
        self.old_weights.copy_(self.weights.vector)
        self.backtracks.zero_()

    @captured
    def conjugate_gradient_step(self, size: int) -> None:
        """One step towards the solution x of Fx = ∇L."""
        product = self.fisher_product(self.direction, size)
        error, curvature = self.residual.square().sum(), (self.direction * product).sum()
        length = torch.where(curvature > _TINY, error / curvature, 0)
        self.solution.add_(length * self.direction)
        self.residual.sub_(length * product)
        self.direction.mul_(self.residual.square().sum() / (error + _TINY)).add_(self.residual)

    @captured
    def try_step(self, size: int) -> None:
        """The line search: keep the step if it gains within the bound, else halve it."""
        curvature = (self.solution * (self.gradient - self.residual)).sum()  # xᵀFx
        length = (2 * self.settings.max_kl / curvature.clamp(min=_TINY)).sqrt()
        weights = self.weights.vector
        weights.copy_(self.old_weights + 0.5**self.backtracks * length * self.solution)
        with torch.no_grad():
            surrogate, kl = self.surrogate_and_kl(size)
        gain = surrogate - self.old_surrogate
        self.accepted.copy_((gain > 0) & (kl <= self.settings.max_kl))
        weights.copy_(torch.where(self.accepted, weights, self.old_weights))
        self.kl.copy_(torch.where(self.accepted, kl, 0))
        self.gain.copy_(torch.where(self.accepted, gain, 0))
        self.backtracks.add_(~self.accepted)

    @captured
    def report(self) -> None:
        failed = (~self.accepted).float()
        backtracks = self.backtracks - failed
        self.log(kl=self.kl, surrogate_gain=self.gain, backtracks=backtracks, failed_share=failed)

    def learn_minibatch(self, rows: Tensor, share: Tensor) -> None:
        self.fit_critic(rows, share)
