"""The algorithms, a file for each, and all that a variant needs (docs/algorithms/variants.md)."""

from rlexp.algos.base.advantage import AdvantageLearner, AdvantageSettings
from rlexp.algos.base.agent import Agent, AgentSettings, Assessment
from rlexp.algos.base.exploration import EpsilonGreedy
from rlexp.algos.base.off_policy import OffPolicy, OffPolicySettings
from rlexp.algos.base.on_policy import OnPolicy, OnPolicySettings
from rlexp.algos.dqn import DQN, DQNSettings
from rlexp.algos.losses import huber_error, squared_error
from rlexp.algos.policy_gradient import PolicyGradient, PolicyGradientSettings
from rlexp.algos.ppo import PPO, PPOSettings
from rlexp.algos.pqn import PQN, PQNSettings
from rlexp.algos.sac import SAC, SACSettings
from rlexp.algos.td3 import TD3, TD3Settings
from rlexp.algos.trpo import TRPO, TRPOSettings
from rlexp.capture import captured
from rlexp.core.settings import Count, NonNegative, Positive, PositiveCount, Share
from rlexp.core.situation import like
from rlexp.core.transition import Transition
from rlexp.errors import UserError
from rlexp.networks.target import Target
from rlexp.networks.values import pick

__all__ = [
    "DQN",
    "PPO",
    "PQN",
    "SAC",
    "TD3",
    "TRPO",
    "AdvantageLearner",
    "AdvantageSettings",
    "Agent",
    "AgentSettings",
    "Assessment",
    "Count",
    "DQNSettings",
    "EpsilonGreedy",
    "NonNegative",
    "OffPolicy",
    "OffPolicySettings",
    "OnPolicy",
    "OnPolicySettings",
    "PPOSettings",
    "PQNSettings",
    "PolicyGradient",
    "PolicyGradientSettings",
    "Positive",
    "PositiveCount",
    "SACSettings",
    "Share",
    "TD3Settings",
    "TRPOSettings",
    "Target",
    "Transition",
    "UserError",
    "captured",
    "huber_error",
    "like",
    "pick",
    "squared_error",
]
