"""A new family, with no network: `rlexp train experiment=maximisation_bias`."""

import torch

from rlexp.algos import Agent, AgentSettings, Assessment, EpsilonGreedy, Share, pick


class TabularSettings(AgentSettings):
    epsilon: Share = 0.1
    double: bool = False


class QLearning(Agent):
    """Q(s, a) += lr (r + γ max Q(s', ·) - Q(s, a)). Double Q-learning keeps two tables, and a
    coin says which one learns. That one chooses the next action, and the other values it."""

    Settings = TabularSettings
    unsupported = ("lr_decay_steps", "max_grad_norm", "adam_eps", "normalise_observations")
    has_q = True

    def __init__(self, settings, context):
        super().__init__(settings, context)
        count, states = 2 if settings.double else 1, self.spec.obs_shape[0]
        self.tables = 1e-6 * torch.randn(count, states, self.spec.n_actions)  # breaks ties
        self.epsilon_greedy = EpsilonGreedy(self)

    def q(self, obs):
        return self.masked(obs @ self.tables.mean(0), obs)  # a discrete state is a one-hot row

    def act(self, obs):
        return self.epsilon_greedy(self.q(obs), self.settings.epsilon), self.q(obs).amax(1)

    def greedy(self, obs):
        return self.q(obs).argmax(1)

    def assess(self, obs, random):
        return Assessment(self.greedy(obs), self.q(obs).amax(1))

    def remember(self, step):
        state, next_state = step.obs.argmax(1), step.next_obs.argmax(1)
        learner = self.random.integers(len(self.tables), len(state))
        other = len(self.tables) - 1 - learner
        best = self.masked(self.tables[learner, next_state], step.next_obs).argmax(1)
        y = step.reward + step.discount * pick(self.tables[other, next_state], best)
        place = learner, state, step.action
        self.tables[place] += self.settings.lr * (y - self.tables[place])

    def learn(self, step, episode_ended):
        pass  # `remember` has done it
