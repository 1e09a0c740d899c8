"""Variants of DQN as researchers write them. Each must train the same with capture on and off.

`@case` says whether its update stays native, and what a resume would lose, if anything.
"""

import copy
import dataclasses
import functools
import itertools
import os
import random
import types
from collections import defaultdict, deque, namedtuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from variants import elsewhere

from rlexp.algos import DQN, Target, captured, pick

CASES = {}
PERIOD, LATE = 12, 30  # in updates, and in steps
COUNT, TABLE, HOLDER = 0, {}, types.SimpleNamespace()


def case(native=False, loses=None):
    def register(kind):
        CASES[kind.__name__] = native, loses
        return kind

    return register


class Base(DQN):
    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.prepare()

    def prepare(self):
        pass


# Counters, each hidden somewhere else. The branch is too rare for a spot check to meet it.


class Counting(Base):
    def update(self):
        super().update()
        if self.count() % PERIOD == 0:
            with torch.no_grad():
                for p in self.online.parameters():
                    p.mul_(0.5)


@case()
class OnSelf(Counting):
    n = 0

    def count(self):
        self.n += 1
        return self.n


@case()
class OnItsClass(Counting):
    def prepare(self):
        OnItsClass.n = 0

    def count(self):
        OnItsClass.n += 1
        return OnItsClass.n


@case()
class OnABaseClass(OnItsClass):
    pass


@case()
class InAGlobal(Counting):
    def prepare(self):
        global COUNT
        COUNT = 0

    def count(self):
        global COUNT
        COUNT += 1
        return COUNT


@case()
class InAGlobalDict(Counting):
    def prepare(self):
        TABLE["n"] = 0

    def count(self):
        TABLE["n"] += 1
        return TABLE["n"]


@case()
class InAGlobalObject(Counting):
    def prepare(self):
        HOLDER.n = 0

    def count(self):
        HOLDER.n += 1
        return HOLDER.n


@case()
class InAnotherModule(Counting):
    def prepare(self):
        elsewhere.count = 0

    def count(self):
        elsewhere.count += 1
        return elsewhere.count


@case()
class InAClosure(Counting):
    def prepare(self):
        n = 0

        def count():
            nonlocal n
            n += 1
            return n

        self.count = count


@case(loses="numbers")
class InAnIterator(Counting):
    def prepare(self):
        self.numbers = itertools.count(1)

    def count(self):
        return next(self.numbers)


@dataclasses.dataclass(slots=True)
class Clock:
    n: int = 0


@case()
class InSlots(Counting):
    def prepare(self):
        self.clock = Clock()

    def count(self):
        self.clock.n += 1
        return self.clock.n


@case()
class InATensor(Counting):
    def count(self):
        return self.step


@case()
class InADefaultArgument(Counting):
    def prepare(self):
        self.count.__defaults__[0].clear()

    def count(self, calls=[]):  # noqa: B006
        calls.append(0)
        return len(calls)


@case()
class InAnAttributeWithoutAName(Counting):
    def count(self):
        setattr(self, "n" * 2, getattr(self, "n" * 2, 0) + 1)
        return vars(self)["n" * 2]


@case()
class OnALayer(Counting):
    def prepare(self):
        self.online[0].actions.calls = 0

    def count(self):
        self.online[0].actions.calls += 1
        return self.online[0].actions.calls


@case()
class InAnArray(Counting):
    def prepare(self):
        self.n = np.zeros(1)

    def count(self):
        torch.from_numpy(self.n).add_(1)
        return int(self.n[0])


@case(loses="count")
class BehindALibraryFunction(Counting):
    def prepare(self):
        self.count = functools.partial(next, itertools.count(1))


Memory = namedtuple("Memory", "step reward")


@case()
class InGrowingContainers(Counting):
    def prepare(self):
        self.recent, self.seen = deque(maxlen=3), set()
        self.table = defaultdict(lambda: np.zeros(2))

    def count(self):
        self.recent.append(Memory(int(self.step), self.batch().reward))
        self.seen.add(self.recent[0].step)
        self.table[np.int64(len(self.seen) % 5), "key"] += 1
        return len(self.seen) + int(self.table[1, "key"][0] + self.recent[0].reward.sum())


@case()
class UnderAPrefixThatPydanticUses(Counting):
    def prepare(self):
        type(self).model_updates = 0

    def count(self):
        type(self).model_updates += 1
        return self.model_updates


class Tally(list):
    n = 0


@case()
class OnAListSubclass(Counting):
    def prepare(self):
        self.tally = Tally([1])

    def count(self):
        self.tally.n += 1
        return self.tally.n


# A number that scales the target, and changes late, each in another way.


class Scaled(Base):
    def next_value(self, next_obs):
        return super().next_value(next_obs) * self.factor()

    def learn(self, step, episode_ended):
        if step == LATE:
            self.change()
        super().learn(step, episode_ended)

    def factor(self):
        return 1.0

    def change(self):
        pass


@case(native=True)
class LateAttribute(Scaled):
    k = 1.0

    def factor(self):
        return self.k

    def change(self):
        self.k = -3.0


@case(native=True)
class OnlyPlainValuesInLearn(Base):
    """Its `learn` names no tensor or module, so it gets the quicker check."""

    def prepare(self):
        self.k, self.options, self.lists = 1.0, {"k": 1.0}, [[1.0]]

    def next_value(self, next_obs):
        return super().next_value(next_obs) * self.k * self.options["k"] * sum(self.lists[0])

    def learn(self, step, episode_ended):
        if step == LATE:
            self.k = -2.0
        super().learn(step, episode_ended)
        if step == LATE + 4:
            self.options["k"] = -2.0
        if step == LATE + 10:
            self.lists[0].append(-3.0)


@case(native=True)
class LateItem(Scaled):
    def prepare(self):
        self.options = {"k": 1.0}

    def factor(self):
        return self.options["k"]

    def change(self):
        self.options["k"] = -3.0


@case(native=True)
class LateGlobalItem(Scaled):
    def prepare(self):
        TABLE["k"] = 1.0

    def factor(self):
        return TABLE["k"]

    def change(self):
        TABLE["k"] = -3.0


@case(native=True)
class LateInAnotherModule(Scaled):
    def prepare(self):
        elsewhere.settings["factor"] = 1.0

    def factor(self):
        return elsewhere.factor()

    def change(self):
        elsewhere.settings["factor"] = -3.0


@case(native=True)
class LateNewAttribute(Scaled):
    def factor(self):
        return -3.0 if hasattr(self, "grown_up") else 1.0

    def change(self):
        self.grown_up = True


@case(native=True)
class LateEqualTensor(Scaled):
    """The new tensor equals the old one at first."""

    def prepare(self):
        self.k = torch.ones(())

    def factor(self):
        return self.k

    def learn(self, step, episode_ended):
        self.k = self.k.clone() if step == LATE else self.k.sub_(0.5 * (step > LATE))
        super().learn(step, episode_ended)


@case(native=True)
class LateMoveBetweenLists(Scaled):
    def prepare(self):
        self.active, self.waiting = [1.0], [-4.0]

    def factor(self):
        return sum(self.active) + 0 * len(self.waiting)

    def change(self):
        self.active.append(self.waiting.pop())


@case(native=True)
class LateRenamedKey(Scaled):
    def prepare(self):
        self.phase = {"early": True}

    def factor(self):
        return 1.0 if "early" in self.phase else -3.0

    def change(self):
        self.phase["late"] = self.phase.pop("early")


@case(native=True, loses="factor")
class LateMethod(Scaled):
    def change(self):
        self.factor = lambda: -3.0


@case(native=True)
class LateSettings(Scaled):
    def change(self):
        self.settings = self.settings.model_copy(update={"gamma": 0.0, "double": True})


@case(native=True)
class LateLearningRate(Scaled):
    def change(self):
        self.optimiser.lr = 0.1


@case(native=True)
class LateTranspose(Scaled):
    """Neither the tensor nor its address changes."""

    def prepare(self):
        self.square = torch.tensor([[0.0, 1.0], [-3.0, 0.0]])

    def factor(self):
        return self.square[0, 1]

    def change(self):
        self.square.data = self.square.data.t()


@case(native=True)
class LateActivation(Scaled):
    def change(self):
        self.online[0].features.torso[2] = nn.Flatten()


@case(native=True, loses="hooks")
class LateGradientHook(Scaled):
    def change(self):
        for p in self.online[0].features.parameters():
            p.register_hook(lambda gradient: -gradient)


@case(native=True, loses="_forward_hooks")
class LateForwardHook(Scaled):
    def change(self):
        self.online[0].features.register_forward_hook(lambda *call: call[2] * 0.5)


@case(native=True, loses="_forward_hooks")
class LateHookRemoval(Scaled):
    def prepare(self):
        self.handle = self.online[0].features.register_forward_hook(lambda *call: call[2] * 0.5)

    def change(self):
        self.handle.remove()


@case(native=True)
class LateFreeze(Scaled):
    def change(self):
        self.online[0].features.requires_grad_(False)


@case(native=True)
class LateThaw(Scaled):
    def prepare(self):
        self.online[0].features.requires_grad_(False)

    def change(self):
        self.online.requires_grad_(True)


@case(native=True)
class LateReset(Scaled):
    def change(self):
        self.online[0].actions.reset_parameters()
        self.optimiser.reset()


@case(native=True)
class LateNewLayer(Scaled):
    def change(self):
        self.online[0].actions = nn.Linear(self.online[0].actions.in_features, 2)


@case(native=True)
class LateNewOptimiser(Scaled):
    def prepare(self):
        self.first = copy.deepcopy(self.online.state_dict())

    def change(self):
        self.online.load_state_dict(self.first)
        self.optimiser = self.adam(self.online, 1e-3)


@case(native=True)
class LateNewData(Scaled):
    def change(self):
        for p in self.online.parameters():
            p.data = 0.5 * p.data


@case(native=True)
class LateVector(Scaled):
    def change(self):
        vector = nn.utils.parameters_to_vector(self.online.parameters()).detach()
        nn.utils.vector_to_parameters(0.5 * vector, self.online.parameters())


@case(native=True)
class LateSnapshot(Scaled):
    def prepare(self):
        self.past = []

    def next_value(self, next_obs):
        return sum((past(next_obs).amax(1) for past in self.past), super().next_value(next_obs))

    def change(self):
        self.past += [copy.deepcopy(self.online), Target(self.online)]


@case(native=True)
class LateAttributeOfAParameter(Scaled):
    def prepare(self):
        self.online[0].actions.bias.k = 1.0

    def factor(self):
        return self.online[0].actions.bias.k

    def change(self):
        self.online[0].actions.bias.k = -3.0


@case(native=True)
class LateView(Scaled):
    def prepare(self):
        self.view = torch.ones(1)
        self.by_parameter = {p: p.detach().clone() for p in self.online.parameters()}

    def factor(self):
        return self.view

    def change(self):
        self.view = self.online[0].actions.bias.data[1:]


@case()
class LateEnvironmentVariable(Scaled):
    def learn(self, step, episode_ended):
        os.environ["RLEXP_TEST_FACTOR"] = "1" if step < LATE else "-3"
        super().learn(step, episode_ended)

    def factor(self):
        return float(os.environ["RLEXP_TEST_FACTOR"])


@case(loses="factors")
class FromAGenerator(Scaled):
    def prepare(self):
        self.factors = (1.0 if n < PERIOD else -3.0 for n in itertools.count())

    def factor(self):
        for factor in self.factors:
            return factor


@case()
class FromNumPysGenerator(Scaled):
    def factor(self):
        return -9.0 if np.random.rand() < 0.1 else 1.0  # noqa: NPY002


@case()
class FromAnImportInside(Scaled):
    def factor(self):
        from random import random

        return -9.0 if random() < 0.1 else 1.0


@case()
class FromGeneratorsOfItsOwn(Scaled):
    def prepare(self):
        self.torchs, self.numpys = torch.Generator().manual_seed(0), np.random.default_rng(0)
        self.pythons = random.Random(0)

    def factor(self):
        return torch.randn((), generator=self.torchs) + self.numpys.random() + self.pythons.random()


@case(native=True)
class FromATensorMadeInside(Scaled):
    def factor(self):
        return torch.Tensor([0.5]).add_(0.5) * np.sqrt(2)


# Other losses.


class Penalised(Base):
    def losses(self, batch):
        losses, errors = super().losses(batch)
        return losses + self.penalty(batch), errors


@case(native=True)
class WeightDecay(Penalised):
    def penalty(self, batch):
        return sum(p.view(-1).square().sum() for p in self.online.parameters())


@case(native=True)
class NormDecay(Penalised):
    def penalty(self, batch):
        return sum(p.norm() for p in self.online.parameters())


@case(native=True)
class Conservative(Penalised):
    def penalty(self, batch):
        return F.cross_entropy(self.online(batch.obs), batch.action, reduction="none")


@case(native=True)
class SmoothL1(Penalised):
    def penalty(self, batch):
        return F.smooth_l1_loss(pick(self.online(batch.obs), batch.action), batch.reward)


@case(native=True)
class OneHot(Penalised):
    def penalty(self, batch):
        return (self.online(batch.obs) * F.one_hot(batch.action, 2)).sum(1) ** 2


@case(native=True)
class GradientPenalty(Penalised):
    def penalty(self, batch):
        obs = batch.obs.clone().requires_grad_()
        (slope,) = torch.autograd.grad(self.online(obs).sum(), obs, create_graph=True)
        return slope.square().sum(1)


@case(native=True)
class Munchausen(Base):
    def losses(self, batch):
        log_p = pick((self.target(batch.obs) / 0.03).log_softmax(1), batch.action)
        return super().losses(batch.replace(reward=batch.reward + (0.03 * log_p).clamp(-1, 0)))


@case(native=True)
class SoftValue(Base):
    def next_value(self, next_obs):
        policy = torch.distributions.Categorical(logits=(q := self.target(next_obs)))
        return (policy.probs * q).sum(1) + 0.1 * policy.entropy()


# Other updates.


@case(native=True)
class DecoupledDecay(Base):
    def update(self):
        super().update()
        for p in self.online.parameters():
            p.data.mul_(0.99)


@case(native=True)
class Averaged(Base):
    def prepare(self):
        self.average = copy.deepcopy(self.online)

    def next_value(self, next_obs):
        return self.average(next_obs).amax(1)

    def update(self):
        super().update()
        for slow, p in zip(self.average.parameters(), self.online.parameters(), strict=True):
            self.move(slow, 0.9 * slow.data + 0.1 * p.data)

    def move(self, slow, value):
        slow.data.copy_(value)


@case()
class AveragedByAssigning(Averaged):
    def move(self, slow, value):
        slow.data = value


@case()
class TorchAdamW(Base):
    def prepare(self):
        self.torchs = torch.optim.AdamW(self.online.parameters(), 1e-2)

    def descend(self, loss):
        self.torchs.zero_grad()
        loss.backward()
        self.torchs.step()
        self.log(loss=loss)


@case()
class TorchSGD(TorchAdamW):
    def prepare(self):
        self.torchs = torch.optim.SGD(self.online.parameters(), 1e-2, momentum=0.5)


@case()
class TorchScheduler(TorchSGD):
    def prepare(self):
        super().prepare()
        self.scheduler = torch.optim.lr_scheduler.StepLR(self.torchs, PERIOD, 0.3)

    def learn(self, step, episode_ended):
        super().learn(step, episode_ended)
        if step > self.settings.learning_starts:
            self.scheduler.step()


@case()
class Accumulating(Base):
    def descend(self, loss):
        loss.backward()
        self.log(loss=loss)

    def learn(self, step, episode_ended):
        super().learn(step, episode_ended)
        if step % 4 == 0 and step >= self.settings.learning_starts:
            with torch.no_grad():
                for p in self.online.parameters():
                    p -= 1e-2 * p.grad
            self.online.zero_grad()


@case(native=True)
class OverridesACapturedMethod(Base):
    def update_target(self):
        super().update_target()
        self.online[0].actions.bias.data.add_(0.1)

    def learn(self, step, episode_ended):
        super(DQN, self).learn(step, episode_ended)
        if step % 5 == 0:
            self.update_target()


@case(native=True)
class WithCapturedMethodsOfItsOwn(Base):
    @captured
    def size_of(self, obs, power):
        return self.online(obs).detach().pow(power).mean()

    @captured
    def shift(self, by):
        self.online[0].actions.bias.data.sub_(by)

    def learn(self, step, episode_ended):
        super().learn(step, episode_ended)
        self.shift(0.1 * self.size_of(torch.full((2, 4), step / 50), power=2))
        self.shift.repeat(0, torch.ones(()))
