"""Several passes over each rollout, in minibatches."""

from abc import abstractmethod
from typing import Any

from torch import Tensor

from rlexp.algos.base.agent import Context
from rlexp.algos.base.rollouts import RolloutLearner
from rlexp.buffers.minibatches import Minibatches, SequenceMinibatches
from rlexp.capture import captured
from rlexp.core.transition import Transition


class InEpochs(RolloutLearner):
    """`update` notes what stays fixed during the epochs, and `update_minibatch` learns."""

    def __init__(self, settings: Any, context: Context) -> None:
        super().__init__(settings, context)
        self.reuse = settings.epochs
        sizes = self.buffer.size, settings.epochs, settings.batch_size
        sequences = self.buffer.sequences
        self.minibatches = (
            SequenceMinibatches(*sizes, sequences) if sequences else Minibatches(*sizes)
        )

    def annotate(self, **columns: Tensor) -> None:
        """Give the rollout's steps these columns, which each minibatch then has too."""
        for name, column in columns.items():
            self.buffer.write(slice(len(column)), {name: column})

    @abstractmethod
    def update_minibatch(self, batch: Transition) -> None:
        """One gradient step."""

    def update_actor(self, rollout: Transition) -> None:
        """For an actor that takes one step a rollout. It is plain Python, so it can branch."""

    def learn_from(self, size: int, padded: bool) -> None:
        super().learn_from(size, padded)
        if type(self).update_actor is not InEpochs.update_actor:  # slicing takes a while
            self.update_actor(self.buffer.first(size, padded))
        count, seed = int(self.buffer.count), [self.seed, int(self.step)]
        for times, *shape in self.minibatches.deal(count, size, self.may_pad, seed):
            self.next_minibatch.repeat(times, *shape)

    @captured
    def next_minibatch(self, width: int, padded: bool) -> None:
        self.update_minibatch(self.minibatches.take(self.buffer.steps, width, padded))
