"""A run of a search. Only its score is wanted, so it spends its time on training."""

from collections.abc import Callable

import numpy as np

from rlexp.analysis.traces import read_columns
from rlexp.training.evaluator import Evaluation
from rlexp.training.loop import Trainer


class TrialTrainer(Trainer):
    def train(self, on_progress: Callable[[Trainer], None]) -> dict[str, float]:
        final = super().train(on_progress)
        if episodes := read_columns(self.folder / "episodes.csv"):
            final["auc"] = float(np.average(episodes["return"], weights=episodes["length"]))
        return final

    def _watch_state(self) -> None:
        pass

    def save(self) -> None:
        """Nothing is kept. One that is stopped starts again, which is exact on every env."""

    def _record_trace(self) -> None:
        pass

    def _evaluate(self, final: bool) -> Evaluation:
        return super()._evaluate(final=False)  # which plays the env's twin, if there is one
