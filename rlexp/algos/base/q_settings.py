"""The settings of DQN and of the parts that can be added to it."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from rlexp.algos.base.agent import Correlation
from rlexp.algos.base.off_policy import OffPolicySettings, Tau
from rlexp.algos.base.parts import Adds
from rlexp.core.settings import Count, Needs, Number, Positive, PositiveCount, Share
from rlexp.networks.values import Dueling

_PARTS = "rlexp.algos.rainbow"
DECAY = Needs("algo.epsilon_decay_steps above 0", lambda s, _: s.epsilon_decay_steps)
PRIORITISED = Needs("algo.prioritised=true", lambda s, _: s.prioritised)
NOISY = Needs("algo.noisy=true", lambda s, _: s.noisy)
SCALAR = Needs("algo.distribution=none", lambda s, _: s.distribution == "none")
DISTRIBUTION = Needs("an algo.distribution", lambda s, _: s.distribution != "none")
CATEGORICAL = Needs("algo.distribution=categorical", lambda s, _: s.distribution == "categorical")


class DQNSettings(OffPolicySettings):
    double: bool = False  # the online network picks the next action
    dueling: Annotated[Dueling, BeforeValidator(lambda v: "mean" if v is True else v)] = False
    loss: Annotated[Literal["squared", "huber"], SCALAR] = "squared"
    epsilon: Share = 0.01
    epsilon_start: Annotated[Share, DECAY] = 1.0
    epsilon_decay_steps: Count = 0
    noise_correlation: Correlation = 0.0  # the chance that ε-greedy keeps its last roll
    target_every: PositiveCount = 100  # env steps
    tau: Tau = 1.0  # how far the target moves each time: 1 is a hard copy

    # Each `Adds` names a class in rainbow.py. One that comes earlier overrides a later one.
    noisy: Annotated[bool, Adds(f"{_PARTS}:Noisy", ("q_network",))] = False
    noisy_sigma: Annotated[Positive, NOISY] = 0.5
    prioritised: Annotated[bool, Adds(f"{_PARTS}:Prioritised", ("update", "batch"))] = False
    priority_exponent: Annotated[Share, PRIORITISED] = 0.5
    importance_start: Annotated[Share, PRIORITISED] = 0.4  # β, which rises to 1
    importance_steps: Annotated[Count, PRIORITISED] = 100_000
    clipped: Annotated[bool, Adds(f"{_PARTS}:Clipped", ("next_value", "losses"))] = False
    distribution: Annotated[
        Literal["none", "categorical", "quantile"],
        Adds(f"{_PARTS}:C51", when="categorical"),
        Adds(f"{_PARTS}:QuantileRegression", when="quantile"),
    ] = "none"
    atoms: Annotated[PositiveCount, Field(ge=2, le=1_000), DISTRIBUTION] = 51
    v_min: Annotated[Number, CATEGORICAL] = -10.0
    v_max: Annotated[Number, CATEGORICAL] = 10.0

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.v_min >= self.v_max:
            raise ValueError("algo.v_min must be below algo.v_max")
        return self
