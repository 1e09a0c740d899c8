"""rlexp from Python. Importing this is quick: torch and pandas load when first needed."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlexp.config.arguments import Overrides, from_python, tidy
from rlexp.errors import RunFailed, UserError

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from rlexp.analysis.report import Analysis, Report
    from rlexp.export.write import Exported
    from rlexp.launch.request import Request
    from rlexp.training.saved_policy import SavedPolicy

Folder = str | os.PathLike[str]
Names = str | Sequence[str]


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

    def plot(self) -> "Figure":
        """Its returns and its Q values. A notebook shows the figure; `savefig` saves it."""
        from rlexp.analysis.curves import plot_run

        return plot_run(self.path)

    @cached_property
    def policy(self) -> "SavedPolicy":
        return self.load_policy()

    def load_policy(
        self, best: bool = False, device: str = "cpu", overrides: Overrides = ()
    ) -> "SavedPolicy":
        """`overrides` change the env that it plays, as in `env.kwargs.prices=test.csv`."""
        return self._policy(best, device, overrides, held_out=True)

    def _policy(
        self, best: bool, device: str, overrides: Overrides, held_out: bool
    ) -> "SavedPolicy":
        from rlexp.core.plugins import require_trust
        from rlexp.runs.folder import RunFolder
        from rlexp.training.other_env import typed_changes
        from rlexp.training.saved_policy import SavedPolicy

        require_trust([self.config], self.imports)
        folder = RunFolder(self.path)
        folder.require_variables()
        return SavedPolicy(folder, best, device, typed_changes(from_python(overrides)), held_out)

    def export(
        self, out: Folder | None = None, best: bool = False, overrides: Overrides = ()
    ) -> "Exported":
        """`rlexp export`: write the policy as an ONNX file, by default `policy.onnx` in the run."""
        from rlexp.export.write import export

        path = _path(out) if out else self.path / "policy.onnx"
        return export(self._policy(best, "cpu", overrides, held_out=False), path)


class Sweep:
    """A sweep's or a search's folder. Its tables are DataFrames, and `sweep[i]` is row i's run."""

    def __init__(self, path: Path, imports: Sequence[str]) -> None:
        self.path, self.imports = path.resolve(), imports

    def __repr__(self) -> str:
        return f"<Sweep {self.path}: {len(self)} runs. {self.answer}>"

    def _repr_html_(self) -> str:
        return self.report.html

    def __len__(self) -> int:
        return len(self._analysis.runs)

    def __getitem__(self, row: int) -> Run:
        return Run(self._analysis.runs[row].path, self.imports)

    def __iter__(self) -> Iterator[Run]:
        return (self[row] for row in range(len(self)))

    @cached_property
    def _analysis(self) -> "Analysis":
        from rlexp.analysis.report import Analysis

        return Analysis([self.path])

    def _table(self, name: str) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self._analysis.rows().get(name, []))

    runs = cached_property(lambda self: self._table("runs"))
    summary = cached_property(lambda self: self._table("summary"))
    comparisons = cached_property(lambda self: self._table("comparisons"))
    trials = cached_property(lambda self: self._table("trials"))

    @property
    def answer(self) -> str:
        return " ".join(self._analysis.answer)

    @property
    def best(self) -> dict[str, Path]:
        """After a search, each method's best/METHOD.yaml, for `rlexp.train(config=...)`."""
        return {t.method.name: t.best_file for t in self._analysis.tuned if t.search.has_ended}

    @cached_property
    def report(self) -> "Report":
        return report(self.path)


def load(folder: Folder, imports: Names = ()) -> Run | Sweep:
    """Open a run, a sweep or a search. Its policies may import only what `imports` names."""
    from rlexp.search.record import is_one_run

    path = _path(folder)
    return (Run if is_one_run(path) else Sweep)(path, _trusted(imports))


def train(
    overrides: Overrides = (),
    *,
    config: Folder | None = None,
    config_dir: Folder | Sequence[Folder] = (),
    imports: Names = (),
) -> Run:
    """Train one run. The overrides are those of `rlexp train`: a string, a list or a dict."""
    from rlexp.core.randomness import globals_restored
    from rlexp.launch.request import train_one

    request = _request(["train"], from_python(overrides), config, config_dir, imports)
    if request.is_study or request.swept:
        raise UserError("This is a sweep. Run it with rlexp.sweep, or write a list as [64,64].")
    with globals_restored():
        folder, info = train_one(request)
    return _ended(folder.path, info)


def sweep(
    overrides: Overrides = (),
    *,
    config: Folder | None = None,
    config_dir: Folder | Sequence[Folder] = (),
    imports: Names = (),
) -> Sweep:
    """`rlexp train -m`. In a dict, a list or a range is swept over, and a value may be a class."""
    from rlexp.launch.sweep import make_launcher

    words = from_python(overrides, sweeps=True)
    launcher = make_launcher(_request(["train", "-m"], words, config, config_dir, imports))
    return _swept(launcher.folder, launcher.sweep)


def tune(overrides: Overrides = (), *, config_dir: Folder | Sequence[Folder] = ()) -> Sweep:
    """`rlexp tune`: search for each method's best settings, then compare them on fresh seeds."""
    from rlexp.launch.tune import SearchLauncher

    words = from_python(overrides, sweeps=True)
    launcher = SearchLauncher(words, ["tune", *words], _paths(config_dir))
    return _swept(launcher.folder, launcher.sweep)


def resume(
    folder: "Folder | Run | Sweep", overrides: Overrides = (), imports: Names = ()
) -> Run | Sweep:
    """`rlexp resume`: continue a run, a sweep or a search, or give it more steps or seeds."""
    from rlexp.core.randomness import globals_restored
    from rlexp.launch.continuing import resume_all
    from rlexp.launch.request import resume_one
    from rlexp.runs.folder import RunFolder
    from rlexp.search.record import is_one_run

    path, words = _path(folder), tidy(from_python(overrides, sweeps=True))
    trusted = [*_trusted(imports), *getattr(folder, "imports", ())]
    with globals_restored():
        if is_one_run(path):
            info = resume_one(RunFolder(path), words, trusted) or {"status": "finished"}
            resumed: Run | Sweep = _ended(path, info)
        else:
            resumed = _swept(path, resume_all(path, words, trusted))
    if isinstance(folder, Run | Sweep):  # or it would go on showing the old results
        folder.__dict__ = resumed.__dict__
    return resumed


def report(
    *folders: "Folder | Run | Sweep | Sequence[Folder | Run | Sweep]",
    out: Folder | None = None,
    **options: Any,
) -> "Report":
    """`rlexp report`. The options are its flags, or the `report.*` keys: `metrics="auc"`, say."""
    from rlexp.analysis.report import write_report

    if not (paths := [path for folder in folders for path in _paths(folder)]):
        raise UserError("Give the folder of a run or a sweep to report on.")
    plural = {key + "s" * (key in ("metric", "column", "name")): v for key, v in options.items()}
    return write_report(paths, out and _path(out), **plural)


def _path(folder: Any) -> Path:
    return folder.path if isinstance(folder, Run | Sweep) else Path(folder).expanduser()


def _paths(folders: Any) -> list[Path]:
    is_one = isinstance(folders, str | os.PathLike | Run | Sweep)
    return list(map(_path, [folders] if is_one else folders))


def _trusted(imports: Names) -> list[str]:
    """The caller's own classes have run already, so there is nothing left to agree to."""
    return ["__main__", *([imports] if isinstance(imports, str) else imports)]


def _request(
    command: list[str], words: list[str], config: Folder | None, config_dir: Any, imports: Names
) -> "Request":
    from rlexp.launch.request import training_request

    typed = [*command, *(["--config", os.fspath(config)] if config else []), *words]
    saved = _path(config) if config else None
    return training_request(words, typed, _paths(config_dir), saved, _trusted(imports))


def _ended(path: Path, info: dict[str, Any]) -> Run:
    from rlexp.core.plugins import user_modules
    from rlexp.runs.folder import RunFolder

    if info["status"] == "interrupted":
        raise KeyboardInterrupt(f"The run so far is in {path}")
    if info["status"] == "failed":
        raise RunFailed(f"{info.get('traceback', '')}{info['error']} The run is in {path}")
    return Run(path, user_modules(RunFolder(path).config()))


def _swept(path: Path, run_all: Callable[[], dict[Any, Any]]) -> Sweep:
    """Runs that failed are results too, unless none finished."""
    from rlexp.core.plugins import user_modules
    from rlexp.core.randomness import globals_restored
    from rlexp.launch.notes import print_notes
    from rlexp.runs.folder import find_runs

    again = f"Continue with: rlexp.resume({path.as_posix()!r})"
    try:
        with globals_restored():
            results = run_all()
    except (KeyboardInterrupt, RunFailed) as error:
        raise type(error)(f"{error}\n{again}".strip()) from None
    infos = {run: results.get(run) or run.info() for run in find_runs(path)}
    print_notes(infos.values())
    if broken := [info for info in infos.values() if info["status"] != "finished"]:
        cause = f"{len(broken)} of {len(infos)} runs didn't finish. {broken[0].get('error', '')}"
        if len(broken) == len(infos):
            raise RunFailed(f"{broken[0].get('traceback', '')}{cause}\n{again}")
        print(f"Warning: {cause}", file=sys.stderr)
    found = Sweep(path, sorted({name for run in infos for name in user_modules(run.config())}))
    found.report = report(path)
    return found
