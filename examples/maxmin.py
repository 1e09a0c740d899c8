"""Several networks: `rlexp train algo=maxmin env=pendulum`."""

import torch

from rlexp.algos import DQN, DQNSettings, PositiveCount, pick


class MaxminSettings(DQNSettings):
    networks: PositiveCount = 4


class Maxmin(DQN):
    """Q is the lowest of several estimates, so the more there are, the less it overestimates
    (Lan et al., 2020). Here every network learns in every update, from a batch of its own."""

    Settings = MaxminSettings
    unsupported = ("double", "clipped", "distribution", "prioritised", "noisy")

    def make_networks(self):
        return [self.q_network() for _ in range(self.settings.networks)]

    def q(self, obs):
        return lowest(self.online, obs)

    def next_value(self, next_obs):
        return lowest(self.target.network, next_obs).amax(1)

    def update(self):
        loss = 0
        for network in self.online:
            batch = self.batch()
            q = pick(network(batch.obs), batch.action)
            loss = loss + self.compare(q, self.td_target(batch))[0].mean()
        self.descend(loss)


def lowest(networks, obs):
    return torch.stack([network(obs) for network in networks]).amin(0)
