"""The Hydra launcher: it checks every job and writes its config before the first one starts."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, JobStatus
from hydra.plugins.launcher import Launcher
from omegaconf import OmegaConf

from rlexp.analysis.metrics import BUILT_IN, is_column
from rlexp.analysis.sequential import planned_looks
from rlexp.analysis.statistics import FEWEST_SEEDS
from rlexp.config.arguments import is_for_hydra, key_of, tidy
from rlexp.config.compose import SWEEP_KEYS, as_dict, plain_errors
from rlexp.config.schema import RunConfig
from rlexp.errors import UserError, suggest
from rlexp.launch import jobs as job_lists
from rlexp.launch.cluster import Cluster, plugin_arguments
from rlexp.launch.pool import Results, Work, run_jobs
from rlexp.launch.request import Request
from rlexp.launch.resolve import Checked, Resolver
from rlexp.launch.seeds import run_rounds
from rlexp.launch.sweep_settings import MAX_SEEDS, SweepSettings, sweep_settings, unswept
from rlexp.runs.folder import RunFolder, write_json


class SweepLauncher(Launcher):
    """Runs the jobs in the local pool, or hands their folders to the launcher that was chosen."""

    record = "sweep.json"  # once this is written, the folder is worth keeping

    def __init__(self, request: Request, settings: SweepSettings) -> None:
        self.request, self.settings = request, settings
        self.folder, self.created = request.new_folder("sweep")
        self.resolver = Resolver(threads_for_images=1, runs_here=request.runs_here)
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
                arguments = plugin_arguments(request, self.folder, [])
                sweeper: Any = Plugins.instance().instantiate_sweeper(**arguments)
                sweeper.launcher = self
                sweeper.validate_batch_is_legal = lambda batch: None  # ours checks more
                sweeper.sweep([o for o in request.overrides if not is_for_hydra(o)])
        finally:
            if not (self.folder / self.record).exists():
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
        jobs = self._expanded(job_overrides)
        self.results |= run_rounds(self.folder, self._prepare(jobs), self._run, not self.cluster)
        return [JobReturn(job, status=JobStatus.COMPLETED) for job in jobs]

    def _expanded(self, job_overrides: Sequence[Sequence[str]]) -> list[job_lists.Job]:
        typed = {key_of(override) for override in self.request.overrides}
        jobs = [tuple(overrides) for overrides in job_overrides]
        if self.settings.cases:
            jobs = job_lists.with_cases(jobs, self._cases(), typed)
        if self.settings.max_seeds:
            first = self.settings.first_seed or 0
            jobs = job_lists.with_seeds(jobs, range(first, first + FEWEST_SEEDS))
        return jobs

    def _run(self, work: Work) -> Results:
        if self.cluster:
            return self.cluster.run(work)
        return run_jobs(work, self.settings.workers, self.request.hooks)

    def _cases(self) -> list[job_lists.Job]:
        return [job_lists.parse_case(self.request.composer, case) for case in self.settings.cases]

    def _checked(self, jobs: list[job_lists.Job]) -> list[tuple[list[str], Checked]]:
        """For each job, the overrides that set it apart, and its config."""
        common = set(jobs[0]).intersection(*jobs) if len(jobs) > 1 else set(self.request.overrides)
        checked = []
        for number, job in enumerate(jobs, len(self.names)):
            varying = [override for override in job if override not in common]
            self.varied |= dict.fromkeys(map(job_lists.config_key, varying))
            try:
                checked.append((varying, self.request.check(self.resolver, number, job)))
            except UserError as error:
                where = f" (In the job {' '.join(varying)}.)" if varying else ""
                raise UserError(f"{error}{where}") from None
        return checked

    def _prepare(self, jobs: list[job_lists.Job]) -> Work:
        checked = self._checked(jobs)
        self._check_questions([job_config.config for _, job_config in checked])
        prepared = {}
        for job, (varying, job_config) in zip(jobs, checked, strict=True):
            number = len(self.names)
            if name := self.request.job_subdir(job_config.config, number, job):
                job_lists.check_subdir(name, self.names)
            name = name or job_lists.folder_name(varying, self.names)
            self.names[name.casefold()] = name
            prepared[run := RunFolder(self.folder / name)] = job_config
            self._write_job(run, job_config, number, job)
        write_json(self.folder / "sweep.json", self._description())
        return prepared

    def _write_job(self, run: RunFolder, checked: Checked, number: int, job: job_lists.Job) -> None:
        run.path.mkdir(parents=True)
        run.write_config(checked.config.as_dict())
        run.update_job(for_the_node=list(checked.for_the_node))
        self.request.hooks.enrol(run, number, job)

    def _description(self) -> dict[str, Any]:
        description: dict[str, Any] = {
            "name": self.request.hydra.hydra.runtime.choices.get("experiment"),
            **self.request.origin,
            "varied": list(self.varied),
            "runs": list(self.names.values()),
            "report": self.settings.report.model_dump(),
        }
        if most := self.settings.max_seeds:
            description |= {"max_seeds": most, "looks": planned_looks(most)}
        return description

    def _check_questions(self, configs: list[RunConfig]) -> None:
        """A sweep that couldn't answer what it is asked is refused before it trains."""
        distinct = {c.model_dump_json(exclude={"seed"}): c for c in configs}.values()
        if self.settings.max_seeds:
            if len(configs) != FEWEST_SEEDS * len(distinct):
                raise UserError(
                    "seed=auto needs jobs that differ, and no key that follows ${seed}."
                )
            if len(distinct) == len({(config.env.name, config.env.id) for config in distinct}):
                raise UserError(
                    "seed=auto adds seeds until a comparison is decided, so it needs two methods "
                    "or settings on one env, as in algo=dqn,double_dqn."
                )
        methods = {config.label or config.algo.name for config in distinct}
        baseline = self.settings.report.baseline or min(methods)
        is_typed = "report.baseline" in map(key_of, self.request.overrides)
        if is_typed and baseline not in methods and baseline.partition(", ")[0] not in methods:
            raise UserError(f"No method is called {baseline}. {suggest(baseline, methods)}")
        if columns := list(filter(is_column, self.settings.report.metrics)):
            by_algo = {config.algo.model_dump_json(): config for config in distinct}.values()
            agents = map(self.resolver.agent, by_algo)
            logged = {name for agent in agents for name in (agent.logged if agent else columns)}
            for column in (column for column in columns if column not in logged):
                hint = suggest(column, ["return", *BUILT_IN, *logged])
                raise UserError(f"report.metrics names {column}, which no run records. {hint}")


def make_launcher(request: Request) -> SweepLauncher:
    return SweepLauncher(*settled(request))


def settled(request: Request) -> tuple[Request, SweepSettings]:
    """The request with its lists told from its sweeps, and what holds for the sweep as a whole."""
    if "hydra.mode=RUN" in request.overrides:
        raise UserError("hydra.mode=RUN asks for one run, and -m for a sweep. Drop one of them.")
    if (overrides := unswept(request.overrides, request.composer)) != request.overrides:
        request = Request(overrides, request.composer, request.origin["typed"])
    with plain_errors():
        values = as_dict(OmegaConf.masked_copy(request.hydra, list(SWEEP_KEYS)), resolve=True)
    params = request.hydra.hydra.sweeper.get("params") or {}
    swept = [*tidy(f"{key}={value}" for key, value in params.items()), *request.overrides]
    in_files = f"seed={OmegaConf.select(request.hydra, 'seed', throw_on_resolution_failure=False)}"
    if [o for o in (in_files, *swept) if key_of(o) == "seed"][-1] == "seed=auto":
        values["max_seeds"] = MAX_SEEDS if values["max_seeds"] is None else values["max_seeds"]
    else:  # an experiment's own are for its seed=auto, which typed seeds replace
        for key in {"max_seeds", "first_seed"}.intersection(map(key_of, request.overrides)):
            raise UserError(f"{key} has no effect here: it needs seed=auto.")
        values["max_seeds"] = None
    settings = sweep_settings(values)
    cases = max(len(settings.cases), 1) * (settings.max_seeds or 1)
    job_lists.check_size(request.composer, swept, cases)
    return request, settings
