"""What the policy-gradient algorithms share: a stochastic actor and a critic."""

from functools import partial
from typing import Annotated, Any, ClassVar

from torch import Tensor

from rlexp.algos.base.agent import AgentSettings, Assessment, Context
from rlexp.algos.base.rollouts import RolloutLearner, RolloutSettings
from rlexp.core.randomness import CorrelatedNoise, HeldNoise, Random
from rlexp.core.settings import CONTINUOUS, Layers, Needs, Positive
from rlexp.core.transition import Transition
from rlexp.networks.policies import StochasticPolicy
from rlexp.networks.values import ValueNetwork

CRITIC = Needs("an algo.weight that uses a critic", lambda s, _: s.has_critic)


class OnPolicySettings(RolloutSettings):
    critic_lr: Annotated[Positive, CRITIC] = 1e-3
    critic_hidden: Annotated[Layers | None, CRITIC] = None  # network.hidden if unset
    normalise_advantages: bool = False
    initial_std: Annotated[Positive | None, CONTINUOUS] = None  # unset: the state sets it


class OnPolicy(RolloutLearner):
    Settings: ClassVar[type[AgentSettings]] = OnPolicySettings
    critic_is_greedy = False

    def __init__(self, settings: Any, context: Context) -> None:
        super().__init__(settings, context)
        spec, builder = context.spec, context.builder
        self.actor = StochasticPolicy(builder, spec, spec.bounded, settings.initial_std)
        if self.has_critic:
            self.critic = ValueNetwork(builder, spec, settings.critic_hidden)
            self.critic_optimiser = self.adam(self.critic, settings.critic_lr)
        self.noise: HeldNoise | CorrelatedNoise
        correlation, shape = settings.noise_correlation, (spec.num_envs, sum(spec.choices))
        if correlation and spec.discrete:
            self.noise = HeldNoise(self.random, partial(self.random.gumbel, *shape), correlation)
        elif correlation:
            self.noise = CorrelatedNoise(
                self.random, (spec.num_envs, spec.action_size), correlation
            )

    def act(self, obs: Tensor) -> tuple[Tensor, None]:
        policy = self.actor(obs)
        correlated = self.settings.noise_correlation
        return policy.sample(self.noise.draw() if correlated else policy.noise(self.random)), None

    def greedy(self, obs: Tensor) -> Tensor:
        return self.actor(obs).mode()

    def assess(self, obs: Tensor, random: Random) -> Assessment:
        policy = self.actor(obs)
        return Assessment(policy.sample(policy.noise(random)), self.critic(obs))

    def state_value(self, obs: Tensor) -> Tensor:
        return self.critic(obs)

    def standardised(self, rollout: Transition, advantages: Tensor) -> Tensor:
        if not self.settings.normalise_advantages:
            return advantages
        spread = rollout.variance(advantages).sqrt()
        return (advantages - rollout.mean(advantages)) / (spread + 1e-8)
