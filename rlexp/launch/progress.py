"""Progress bars, on stderr or in a notebook's cell."""

import html
import io
import sys
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

if TYPE_CHECKING:
    from rlexp.training.loop import Trainer

_BESIDE_THE_BAR = "{desc}: {percentage:.0f}%, {elapsed}<{remaining}{postfix}"


def _notebook() -> Any:
    """IPython's display module, if this runs in a notebook."""
    shell = "ipykernel" in sys.modules and sys.modules["IPython"].get_ipython()
    return sys.modules["IPython.display"] if hasattr(shell, "kernel") else None


class Bar(tqdm):
    monitor_interval = 0  # no thread, since sweeps fork

    def __init__(self, title: str) -> None:
        notebook = _notebook()
        self.inline = notebook and notebook.display({"text/plain": ""}, raw=True, display_id=True)
        is_watched = self.inline or sys.stderr.isatty()
        super().__init__(
            total=1.0,
            desc=title,
            bar_format="{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}",
            file=io.StringIO() if self.inline else None,
            mininterval=0.1 if is_watched else 10,  # a log file needs fewer lines
            miniters=0,
            smoothing=0.05,
            dynamic_ncols=True,
        )

    def display(self, msg: str | None = None, pos: int | None = None) -> None:
        if not self.inline:
            super().display(msg, pos)
            return
        meter: dict[str, Any] = {**self.format_dict, "bar_format": _BESIDE_THE_BAR, "ncols": None}
        text = self.format_meter(**meter)
        page = f'<progress value="{self.n:.3f}"></progress> {html.escape(text)}'
        self.inline.update({"text/html": page, "text/plain": text}, raw=True)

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
