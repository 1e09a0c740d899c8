"""rlexp from Python. Importing this is quick: torch and pandas load when first needed."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlexp.errors import RunFailed, UserError

if TYPE_CHECKING:
    import pandas as pd

    from rlexp.training.saved_policy import SavedPolicy


class Run:
    """A run folder: `config`, `info` (run.json), its tables as DataFrames, and its `policy`."""

    def __init__(self, path: Path, imports: Sequence[str]) -> None:
        from rlexp.runs.folder import RunFolder

        folder = RunFolder(path)
        self.path, self.imports = path.resolve(), imports
        self.config, self.info = folder.config(), folder.info()

    def __repr__(self) -> str:
        return f"<Run {self.path}: {self.info.get('status')}, {self.info.get('steps')} steps>"

    def _table(self, name: str) -> "pd.DataFrame":
        import pandas as pd

        path = self.path / f"{name}.csv"
        return pd.read_csv(path) if path.exists() and path.stat().st_size else pd.DataFrame()

    episodes = cached_property(lambda self: self._table("episodes"))
    q_values = cached_property(lambda self: self._table("q_values"))
    eval = cached_property(lambda self: self._table("eval"))
    train = cached_property(lambda self: self._table("train"))

    @cached_property
    def policy(self) -> "SavedPolicy":
        return self.load_policy()

    def load_policy(self, best: bool = False, device: str = "cpu") -> "SavedPolicy":
        from rlexp.core.plugins import require_trust
        from rlexp.runs.folder import RunFolder
        from rlexp.training.saved_policy import SavedPolicy

        require_trust([self.config], self.imports)
        folder = RunFolder(self.path)
        folder.require_variables()
        return SavedPolicy(folder, best, device)


def load(folder: str | os.PathLike[str], imports: Sequence[str] = ()) -> Run:
    """Open a run. Its policy may import only those of your modules that `imports` names."""
    from rlexp.runs.folder import find_runs

    path = Path(folder).expanduser()
    if (first := find_runs(path)[0]).path != path:
        raise UserError(f"{path} holds runs, but isn't one. Choose one, such as {first.path}")
    return Run(path, [imports] if isinstance(imports, str) else imports)


def train(overrides: str | Sequence[str] | Mapping[str, Any] = ()) -> Run:
    """Train one run. The overrides are those of `rlexp train`: a string, a list or a dict."""
    from rlexp.config.arguments import as_override
    from rlexp.config.compose import Composer
    from rlexp.core.plugins import user_modules
    from rlexp.core.randomness import globals_restored
    from rlexp.core.shell import split_words
    from rlexp.launch.request import Request, train_one

    if isinstance(overrides, str):
        overrides = split_words(overrides)
    elif isinstance(overrides, Mapping):
        overrides = [as_override(key, value) for key, value in overrides.items()]
    request = Request(overrides, Composer())
    if request.is_study:
        raise UserError("This experiment is a sweep. Run it with the `rlexp train` command.")
    with globals_restored():
        folder, info = train_one(request)
    if info["status"] == "interrupted":
        raise KeyboardInterrupt(f"The run so far is in {folder.path}")
    if info["status"] == "failed":
        raise RunFailed(f"{info.get('traceback', '')}{info['error']} The run is in {folder.path}")
    return Run(folder.path, user_modules(folder.config()))
