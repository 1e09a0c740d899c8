"""The Hydra launcher: it checks every job and writes its config before the first one starts."""

import math
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra._internal.core_plugins.basic_launcher import BasicLauncher
from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, JobStatus
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf
from pydantic import Field

from rlexp.config.arguments import key_of, quote
from rlexp.config.compose import as_dict, plain_errors
from rlexp.config.resolve import Checked, Resolver
from rlexp.config.schema import RunConfig, validate
from rlexp.errors import UserError
from rlexp.launch import Request
from rlexp.runs.folder import RunFolder, write_json
from rlexp.settings import PositiveCount, Settings
from rlexp.sweep import jobs as job_lists
from rlexp.sweep.pool import run_jobs
from rlexp.training.run import continue_run


class ReportSettings(Settings):
    baseline: str | None = None
    columns: list[str] = []
    estimator_figure: bool = False
    references: list[dict[str, Any]] = []


class SweepSettings(Settings):
    workers: PositiveCount | None = None
    cases: list[str] = []
    report: ReportSettings = Field(default_factory=ReportSettings)


def run_prepared(job: DictConfig) -> None:
    """The task on a cluster. A requeued job comes here again, and finds its checkpoint."""
    folder = RunFolder(Path(job.run_folder))
    if folder.info()["status"] != "finished":
        info = continue_run(folder, RunConfig.from_dict(folder.config()))
        if info["status"] == "interrupted":
            raise SystemExit(1)  # a result would tell the submitter that the job is over


class SweepLauncher(Launcher):
    """Runs the jobs in the local pool, or hands their folders to the launcher that was chosen."""

    def __init__(self, request: Request, settings: SweepSettings, folder: Path) -> None:
        self.request, self.settings, self.folder = request, settings, folder
        self.resolver = Resolver(threads_for_images=1)
        self.cluster: Launcher | None = None
        self.names: dict[str, str] = {}  # by their case-folded form, as some file systems go
        self.varied: dict[str, None] = {}
        self.results: dict[RunFolder, dict[str, Any]] = {}

    def setup(self, **context: Any) -> None:
        """Nothing to do: the constructor has it all."""

    def launch(
        self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int
    ) -> list[JobReturn]:
        typed = {key_of(override) for override in self.request.overrides}
        jobs = [tuple(overrides) for overrides in job_overrides]
        if self.settings.cases:
            jobs = job_lists.with_cases(jobs, self.settings.cases, typed)
        prepared = self._prepare(jobs)
        if self.cluster:
            handed = [[f"+run_folder={quote(str(run.path.resolve()))}"] for run in prepared]
            with plain_errors():
                self.cluster.launch(handed, initial_job_idx)
            self.results |= {run: run.info() for run in prepared}
        else:
            self.results |= run_jobs(prepared, self.settings.workers)
        return [
            JobReturn(job, status=JobStatus.COMPLETED, _return_value=_score(self.results[run]))
            for job, run in zip(jobs, prepared, strict=True)
        ]

    def _prepare(self, jobs: list[job_lists.Job]) -> dict[RunFolder, Checked]:
        common = set(jobs[0]).intersection(*jobs) if len(jobs) > 1 else set(self.request.overrides)
        checked = []
        for job in jobs:
            varying = [override for override in job if override not in common]
            try:
                checked.append((varying, self.resolver.resolve(self.request.composer.compose(job))))
            except UserError as error:
                raise UserError(f"{error} (In the job {' '.join(varying)}.)") from None
        prepared = {}
        for varying, job_config in checked:
            name = job_lists.folder_name(varying, self.names)
            self.names[name.casefold()] = name
            self.varied |= dict.fromkeys(map(job_lists.config_key, varying))
            (self.folder / name).mkdir()
            prepared[run := RunFolder(self.folder / name)] = job_config
            run.write_config(job_config.config.as_dict())
        description = {
            "name": self.request.hydra.hydra.runtime.choices.get("experiment"),
            "varied": list(self.varied),
            "runs": list(self.names.values()),
            "report": self.settings.report.model_dump(),
        }
        write_json(self.folder / "sweep.json", description)
        return prepared


def _score(info: dict[str, Any]) -> float:
    """What Hydra's sweepers optimise. They take NaN for a failed trial."""
    final = info.get("final", {})
    return final.get("return_mean", final.get("train_return", math.nan))


def make_launcher(request: Request) -> SweepLauncher:
    with plain_errors():
        values = as_dict(
            OmegaConf.masked_copy(request.hydra, list(SweepSettings.model_fields)), True
        )
    settings = validate(SweepSettings, values)
    params = request.hydra.hydra.sweeper.get("params") or {}
    swept = [f"{key}={value}" for key, value in params.items()]
    job_lists.check_size(request.composer, [*swept, *request.overrides], len(settings.cases))
    return SweepLauncher(request, settings, request.new_folder("sweep"))


def sweep(launcher: SweepLauncher) -> None:
    request, config = launcher.request, launcher.request.hydra
    config.hydra.sweep.dir = str(launcher.folder.resolve()).replace("${", r"\${")
    config.hydra.overrides.hydra.append(f"hydra.sweep.dir={quote(config.hydra.sweep.dir)}")
    context = HydraContext(request.composer.loader, Callbacks(config))
    try:
        with plain_errors():
            sweeper: Any = Plugins.instance().instantiate_sweeper(
                config=config, hydra_context=context, task_function=run_prepared
            )
            if not isinstance(sweeper.launcher, BasicLauncher):
                launcher.cluster = sweeper.launcher
            sweeper.launcher = launcher
            sweeper.validate_batch_is_legal = lambda batch: None  # ours checks more, and sooner
            sweeper.sweep([o for o in request.overrides if not key_of(o).startswith("hydra")])
    finally:
        if not launcher.names:  # refused: leave nothing behind
            shutil.rmtree(launcher.folder)
            with suppress(OSError):
                if launcher.folder.parent.name == "outputs":
                    launcher.folder.parent.rmdir()
