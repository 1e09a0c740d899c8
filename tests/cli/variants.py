"""Users' code that is natural to write and easy to get quietly wrong."""

from collections import defaultdict

import torch
from torch import nn

from rlexp.algos import DQN, OffPolicy, OffPolicySettings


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
    Settings = OffPolicySettings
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
