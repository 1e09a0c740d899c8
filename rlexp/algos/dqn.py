"""Deep Q-learning. Double, clipped double, Dueling and the parts of Rainbow are its settings."""

from functools import partial
from typing import Annotated, Any

import torch
from pydantic import BeforeValidator
from torch import Tensor, nn

from rlexp.algos.base.agent import Assessment, Context, Correlation
from rlexp.algos.base.off_policy import OffPolicy, OffPolicySettings, Tau
from rlexp.algos.losses import QLossSettings, q_representation
from rlexp.buffers.priorities import Priorities
from rlexp.capture import captured
from rlexp.core.randomness import HeldNoise, Random
from rlexp.core.settings import Count, Needs, Positive, PositiveCount, Share
from rlexp.core.spec import Transition
from rlexp.errors import UserError
from rlexp.networks.noisy import draw_noise, make_noisy
from rlexp.networks.values import Dueling, QNetwork, pick
from rlexp.networks.weights import Target

DECAY = Needs("algo.epsilon_decay_steps above 0", lambda s, _: s.epsilon_decay_steps)
PRIORITISED = Needs("algo.prioritised=true", lambda s, _: s.prioritised)
NOISY = Needs("algo.noisy=true", lambda s, _: s.noisy)


class DQNSettings(QLossSettings, OffPolicySettings):
    double: bool = False  # the online network picks the next action
    clipped: bool = False  # two networks; the target takes the smaller value
    dueling: Annotated[Dueling, BeforeValidator(lambda v: "mean" if v is True else v)] = False
    epsilon: Share = 0.01
    epsilon_start: Annotated[Share, DECAY] = 1.0
    epsilon_decay_steps: Count = 0
    noise_correlation: Correlation = 0.0  # the chance that ε-greedy keeps its last roll
    target_every: PositiveCount = 100  # env steps
    tau: Tau = 1.0  # how far the target moves each time: 1 is a hard copy
    prioritised: bool = False
    priority_exponent: Annotated[Share, PRIORITISED] = 0.5
    importance_start: Annotated[Share, PRIORITISED] = 0.4  # β, which rises to 1
    importance_steps: Annotated[Count, PRIORITISED] = 100_000
    noisy: bool = False
    noisy_sigma: Annotated[Positive, NOISY] = 0.5


class DQN(OffPolicy):
    Settings = DQNSettings
    logged = ("loss", "epsilon")

    def __init__(self, settings: Any, context: Context) -> None:
        if not context.spec.discrete:
            raise UserError(
                f"{settings.name} needs discrete actions, and this env's are continuous. "
                "Set env.n_actions=11, or use algo=sac."
            )
        super().__init__(settings, context)
        self.values = q_representation(settings)  # one number, or a distribution
        self.online = nn.ModuleList(
            QNetwork(context.builder, self.spec, settings.dueling, self.values.atoms)
            for _ in range(2 if settings.clipped else 1)
        )
        if settings.noisy:
            make_noisy(self.online, settings.noisy_sigma)
        self.optimiser = self.adam(self.online, settings.lr)
        self.target = Target(self.online, self.optimiser)
        roll = partial(self.random.uniform, self.spec.num_envs, 2)
        self.dice = HeldNoise(self.random, roll, settings.noise_correlation)
        if settings.prioritised:
            self.priorities = Priorities(self.buffer.size, settings.priority_exponent)

    def q(self, obs: Tensor, noise: Random | None = None) -> Tensor:
        draw_noise(self.online[0], noise)
        return self.values.mean(self.online[0](obs))

    def epsilon(self) -> Tensor | float:
        s = self.settings
        return self.schedule(s.epsilon_start, s.epsilon, s.epsilon_decay_steps)

    def act(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        max_q, best = self.q(obs, self.random).max(1)
        whether, which = self.dice.draw().unbind(1)
        action = torch.where(whether < self.epsilon(), (which * self.spec.n_actions).long(), best)
        return self.after_warm_up(action), max_q

    def greedy(self, obs: Tensor) -> Tensor:
        return self.q(obs).argmax(1)

    def assess(self, obs: Tensor, random: Random) -> Assessment:
        max_q, best = self.q(obs).max(1)
        return Assessment(best, max_q)

    def next_value(self, next_obs: Tensor) -> Tensor:
        """Q⁻(s', a*), where a* maximises Q⁻(s', ·), or Q(s', ·) in Double DQN."""
        targets = [network(next_obs) for network in self.target.network]
        chooser = self.online[0](next_obs) if self.settings.double else targets[0]
        best = self.values.mean(chooser).argmax(1)
        values = [pick(target, best) for target in targets]
        return self.values.smaller(*values) if self.settings.clipped else values[0]

    def losses(self, batch: Transition) -> tuple[Tensor, Tensor]:
        """Each transition's loss of Q(s, a) against r + γ Q⁻(s', a*), and its error's size."""
        with torch.no_grad():
            target = self.values.target(
                batch.reward, batch.discount, self.next_value(batch.next_obs)
            )
        first, *others = (pick(network(batch.obs), batch.action) for network in self.online)
        loss, error = self.values.loss(first, target)
        return sum((self.values.loss(other, target)[0] for other in others), loss), error

    def update(self) -> None:
        s = self.settings
        draw_noise(self.online, self.random)
        draw_noise(self.target.network, self.random)
        if s.prioritised:
            slots = self.priorities.draw(self.random, s.batch_size)
            losses, errors = self.losses(self.batch(slots))
            beta = self.schedule(s.importance_start, 1.0, s.importance_steps)
            losses = losses * self.priorities.weights(slots, beta)
            self.priorities.update(slots, errors)
        else:
            losses, _ = self.losses(self.batch())
        loss = losses.mean()
        self.optimiser.minimise(loss)
        self.log(loss=loss, epsilon=self.epsilon() + torch.zeros_like(loss))

    def remember(self, step: Transition) -> None:
        slots = self.buffer.add(step)
        if self.settings.prioritised:
            self.priorities.add(slots)

    def learn(self, step: int, episode_ended: bool) -> None:
        super().learn(step, episode_ended)
        if due := self.times_due(step, self.settings.target_every):
            self.update_target.repeat(due)

    @captured
    def update_target(self) -> None:
        self.target.follow(self.settings.tau)
