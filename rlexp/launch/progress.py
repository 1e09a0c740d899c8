"""Progress bars, on stderr."""

import sys
from typing import TYPE_CHECKING

from tqdm import tqdm

if TYPE_CHECKING:
    from rlexp.training.loop import Trainer


class Bar(tqdm):
    monitor_interval = 0  # no thread, since sweeps fork

    def __init__(self, title: str) -> None:
        super().__init__(
            total=1.0,
            desc=title,
            bar_format="{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}",
            mininterval=0.1 if sys.stderr.isatty() else 10,  # a log file needs fewer lines
            miniters=0,
            smoothing=0.05,
            dynamic_ncols=True,
        )

    def move_to(self, share: float, note: str) -> None:
        self.set_postfix_str(note, refresh=False)
        self.update(min(share, 1.0) - self.n)


class RunBar(Bar):
    def show(self, trainer: "Trainer") -> None:
        progress = trainer.progress
        note = f"{progress.step / max(progress.train_seconds, 1e-9):,.0f} steps/s"
        if recent := progress.recent_returns:
            note = f"return {sum(recent) / len(recent):,.1f}, {note}"
        self.move_to(trainer.share_done(), note)
