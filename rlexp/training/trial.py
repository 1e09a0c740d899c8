"""A run of a search. Only its score is wanted, so it spends its time on training."""

from rlexp.training.evaluator import Evaluation
from rlexp.training.loop import Trainer


class TrialTrainer(Trainer):
    def save(self) -> None:
        """Nothing is kept. One that is stopped starts again, which is exact on every env."""

    def _record_trace(self) -> None:
        pass

    def _evaluate(self, final: bool) -> Evaluation:
        return super()._evaluate(final=False)  # which plays the env's twin, if there is one
