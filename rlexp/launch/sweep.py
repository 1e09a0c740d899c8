"""The Hydra launcher: it checks every job and writes its config before the first one starts."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, JobStatus
from hydra.plugins.launcher import Launcher
from omegaconf import OmegaConf
from pydantic import Field

from rlexp.config.arguments import is_for_hydra, key_of, tidy
from rlexp.config.compose import SWEEP_KEYS, Composer, as_dict, plain_errors
from rlexp.config.schema import validate
from rlexp.core.settings import PositiveCount, Settings
from rlexp.errors import UserError
from rlexp.launch import jobs as job_lists
from rlexp.launch.cluster import Cluster, plugin_arguments
from rlexp.launch.pool import Results, Work, run_jobs
from rlexp.launch.request import Request
from rlexp.launch.resolve import Resolver
from rlexp.runs.folder import RunFolder, write_json


class ReportSettings(Settings):
    baseline: str | None = None
    columns: list[str] = []
    estimator_figure: bool = False
    references: list[dict[str, Any]] = []


class SweepSettings(Settings):
    workers: PositiveCount | None = None
    max_seeds: PositiveCount | None = None
    first_seed: int | None = None
    cases: list[str] = []
    report: ReportSettings = Field(default_factory=ReportSettings)


class SweepLauncher(Launcher):
    """Runs the jobs in the local pool, or hands their folders to the launcher that was chosen."""

    def __init__(self, request: Request, settings: SweepSettings) -> None:
        self.request, self.settings = request, settings
        self.folder, self.created = request.new_folder("sweep")
        self.resolver = Resolver(threads_for_images=1)
        self.cluster: Cluster | None = None
        self.names: dict[str, str] = {}  # by their case-folded form, as some file systems go
        self.varied: dict[str, None] = {}
        self.results: Results = {}

    def sweep(self) -> Results:
        """Let Hydra's sweeper choose the jobs. It calls `launch` with each batch."""
        request = self.request
        try:
            self.cluster = Cluster.chosen(request, self.folder)
            with request.hooks.around_sweep(), plain_errors():
                arguments = plugin_arguments(request, self.folder)
                sweeper: Any = Plugins.instance().instantiate_sweeper(**arguments)
                sweeper.launcher = self
                sweeper.validate_batch_is_legal = lambda batch: None  # ours checks more
                sweeper.sweep([o for o in request.overrides if not is_for_hydra(o)])
        finally:
            if not (self.folder / "sweep.json").exists():
                self._leave_nothing()
        return self.results

    def _leave_nothing(self) -> None:
        for path in list(self.folder.iterdir()):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        with suppress(OSError):  # another run has moved into a parent
            for path in self.created:
                path.rmdir()

    def setup(self, **context: Any) -> None:
        """Nothing to do: the constructor has it all."""

    def launch(
        self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int
    ) -> list[JobReturn]:
        typed = {key_of(override) for override in self.request.overrides}
        jobs = [tuple(overrides) for overrides in job_overrides]
        if self.settings.cases:
            jobs = job_lists.with_cases(jobs, self._cases(), typed)
        prepared = self._prepare(jobs)
        if self.cluster:
            self.results |= self.cluster.run(prepared)
        else:
            self.results |= run_jobs(prepared, self.settings.workers, self.request.hooks)
        return [JobReturn(job, status=JobStatus.COMPLETED) for job in jobs]

    def _cases(self) -> list[job_lists.Job]:
        return [job_lists.parse_case(self.request.composer, case) for case in self.settings.cases]

    def _prepare(self, jobs: list[job_lists.Job]) -> Work:
        common = set(jobs[0]).intersection(*jobs) if len(jobs) > 1 else set(self.request.overrides)
        checked = []
        for number, job in enumerate(jobs, len(self.names)):
            varying = [override for override in job if override not in common]
            try:
                checked.append((varying, self.request.check(self.resolver, number, job)))
            except UserError as error:
                where = f" (In the job {' '.join(varying)}.)" if varying else ""
                raise UserError(f"{error}{where}") from None
        prepared = {}
        for job, (varying, job_config) in zip(jobs, checked, strict=True):
            number = len(self.names)
            if name := self.request.job_subdir(job_config.config, number, job):
                job_lists.check_subdir(name, self.names)
            name = name or job_lists.folder_name(varying, self.names)
            self.names[name.casefold()] = name
            self.varied |= dict.fromkeys(map(job_lists.config_key, varying))
            (self.folder / name).mkdir(parents=True)
            prepared[run := RunFolder(self.folder / name)] = job_config
            run.write_config(job_config.config.as_dict())
            self.request.hooks.enrol(run, number, job)
        description = {
            "name": self.request.hydra.hydra.runtime.choices.get("experiment"),
            "varied": list(self.varied),
            "runs": list(self.names.values()),
            "report": self.settings.report.model_dump(),
        }
        write_json(self.folder / "sweep.json", description)
        return prepared


def _settings(request: Request) -> SweepSettings:
    with plain_errors():
        values = as_dict(OmegaConf.masked_copy(request.hydra, list(SWEEP_KEYS)), resolve=True)
    return validate(SweepSettings, values)


def make_launcher(request: Request) -> SweepLauncher:
    if "hydra.mode=RUN" in request.overrides:
        raise UserError("hydra.mode=RUN asks for one run, and -m for a sweep. Drop one of them.")
    settings = _settings(request)
    params = request.hydra.hydra.sweeper.get("params") or {}
    swept = [*tidy(f"{key}={value}" for key, value in params.items()), *request.overrides]
    job_lists.check_size(request.composer, swept, len(settings.cases))
    return SweepLauncher(request, settings)


def resume_launcher(overrides: Sequence[str], folder: Path) -> Callable[[Work], Results]:
    """Runs what is left of a sweep, where `workers` or `hydra/launcher` says."""
    for key in map(key_of, filter(is_for_hydra, overrides)):
        if not key.startswith(("hydra/launcher", "hydra.launcher.", "hydra.searchpath")):
            raise UserError(f"{key} has no effect on a resume. It can change hydra/launcher.")
    request = Request(overrides, Composer())
    cluster, workers = Cluster.chosen(request, folder), _settings(request).workers
    return cluster.run if cluster else partial(run_jobs, workers=workers)
