"""Users' code that is natural to write and easy to get quietly wrong."""

from collections import defaultdict

import numpy as np
import torch
from torch import nn

from rlexp.algos import DQN, PPO, TD3, OffPolicy


class TwoOptimisers(DQN):
    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.auxiliary = self.adam(self.online[0].features, 1e-3)

    def update(self):
        super().update()
        self.auxiliary.minimise(0 * self.online[0].features(torch.ones(1, 4)).sum())


class AssignsData(DQN):
    def update(self):
        super().update()
        for p in self.online.parameters():
            p.data = p.data.clamp(-100, 100)


class NewOptimiser(DQN):
    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.optimiser = self.adam(self.online, settings.lr)


class NoNetwork(OffPolicy):
    has_q = has_critic = False

    def act(self, obs):
        return self.random_actions(), None

    def update(self):
        pass


class InATensor(NoNetwork):
    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.table = torch.zeros(4, 3)

    def remember(self, step):
        self.table[step.obs.argmax(1), step.action] = step.reward

    def greedy(self, obs):
        return (obs @ self.table).argmax(1)


class InADict(NoNetwork):
    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.table = defaultdict(float)

    def remember(self, step):
        self.table[int(step.obs.argmax()), int(step.action)] = float(step.reward)

    def greedy(self, obs):
        return torch.tensor([max(range(3), key=lambda a: self.table[int(obs.argmax()), a])])


class InTheBuffer(NoNetwork):
    def greedy(self, obs):
        past = self.buffer[torch.arange(60)]
        return past.action[(obs @ past.obs.T * past.reward).argmax(1)]


class CountsItsSteps(NoNetwork):
    def initial_carry(self):
        return {"time": torch.tensor(0)}

    def greedy(self, obs):
        self.carry["time"] = (time := self.carry["time"]) + 1
        return time.clone()

    def act(self, obs):
        return self.greedy(obs), None


class InPlace(nn.Module):
    def __init__(self, shape):
        super().__init__()
        self.frozen = nn.Linear(shape[0], 8).requires_grad_(False)
        self.first, self.second = nn.Linear(8, 8, bias=False), nn.Linear(8, 8, bias=False)
        self.second.weight = self.first.weight

    def forward(self, x):
        x *= 2
        return self.second(self.first(self.frozen(x)).relu())


class Pretrained(nn.Module):
    def __init__(self, shape):
        super().__init__()
        self.encoder = nn.Linear(shape[0], 8).requires_grad_(False)
        self.encoder.weight.fill_(0.5)
        self.norm = nn.BatchNorm1d(8).eval()

    def forward(self, obs):
        return self.norm(self.encoder(obs))


class CountsRows(nn.Linear):
    def __init__(self, shape):
        super().__init__(shape[0], 8)
        self.register_buffer("rows", torch.tensor(0))

    def forward(self, obs):
        self.rows += len(obs) * self.training
        return super().forward(obs)


class Projected(NoNetwork):
    def __init__(self, settings, context):
        self.optimisers = []  # before the network that it trains
        super().__init__(settings, context)
        self.projection = np.random.default_rng().normal(size=(4, 2))
        self.net = nn.Linear(2, 2)
        self.optimisers.append(torch.optim.SGD(self.net.parameters(), 0.1))

    def greedy(self, obs):
        return self.net(obs @ torch.from_numpy(self.projection).float()).argmax(1)


class OwnUpdate(DQN):
    def update(self):
        {}.update()
        self.descend(self.online(self.batch().obs).square().mean())


class OwnLosses(DQN):
    def losses(self, batch):
        return self.compare(self.online(batch.obs)[:, 0], self.td_target(batch))


class OwnBatch(DQN):
    def batch(self):
        batch = super().batch()
        return batch.replace(reward=2 * batch.reward)


class OwnObjective(PPO):
    def actor_loss(self, batch):
        return -batch.mean(self.actor(batch.obs).log_prob(batch.action) * batch.advantage)


class Occasional(PPO):
    times = 0

    def learn(self, step, episode_ended):
        super().learn(step, episode_ended)
        self.times += step % 10 == 0


class TwoCriticSteps(TD3):
    def update(self):
        self.update_critics()
        super().update()
