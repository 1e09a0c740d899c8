"""What Hydra does around a job: environment variables, callbacks, logging and its own files.

Hydra's `run_job` does the work. It is slow beside a short run, so it is called only if one of
these was asked for.
"""

import copy
import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import configure_log, env_override, run_job, setup_globals
from hydra.errors import InstantiationException
from hydra.types import HydraContext
from hydra.utils import instantiate
from omegaconf import DictConfig, OmegaConf

from rlexp.config.compose import as_dict, plain_errors
from rlexp.config.hydra_keys import as_current, name_job
from rlexp.core.plugins import import_module
from rlexp.errors import RunFailed, UserError
from rlexp.runs.folder import RunFolder

Info = dict[str, Any]  # what run.json says
_OUTPUT_DIR = "hydra.runtime.output_dir"


class Callbacks:
    """Each `on_...` goes to all of the user's. As in Hydra, one that raises only warns."""

    def __init__(self, settings: DictConfig | None = None) -> None:
        self.members = [_instantiate(name, params) for name, params in (settings or {}).items()]

    def __getattr__(self, event: str) -> Callable[..., None]:
        if not event.startswith("on_"):
            raise AttributeError(event)
        return partial(self._notify, event)

    def _notify(self, event: str, **arguments: Any) -> None:
        for member in reversed(self.members) if event.endswith("_end") else self.members:
            try:
                getattr(member, event, lambda **_: None)(**arguments)
            except Exception as error:
                name = f"{type(member).__name__}.{event}"
                print(f"Warning: the callback {name} raised {error!r}", file=sys.stderr)


def _instantiate(name: object, params: Any) -> Any:
    if not isinstance(params, DictConfig) or "." not in str(params.get("_target_")):
        raise UserError(f"hydra.callbacks.{name} needs a _target_, such as my_module.MyCallback.")
    import_module(params._target_.partition(".")[0])  # it may lie in the current folder
    try:
        return instantiate(params)
    except InstantiationException as error:
        raise UserError(f"hydra.callbacks.{name}: {error.__cause__ or error}") from None


@contextmanager
def _logging_restored() -> Iterator[None]:
    """Or the next job in this process would write to this one's log."""
    root = logging.getLogger()
    handlers, level = root.handlers[:], root.level
    try:
        yield
    finally:
        for added in set(root.handlers) - set(handlers):
            added.close()
        root.handlers = handlers
        root.setLevel(level)


def _log_as(settings: DictConfig, verbose: Any) -> None:
    """rlexp turns Hydra's logging off, so `verbose` alone needs somewhere to print."""
    chosen: Any = None if verbose and not settings.get("root") else settings
    known: list = vars(logging)["_handlerList"]  # logging closes these, a caller's own among them
    shielded, known[:] = known[:], []
    try:
        configure_log(chosen, verbose)
    finally:
        known[:0] = shielded


class Hooks:
    """`Hooks()` does nothing. It is pickled for each job, with the callbacks as they are then."""

    def __init__(self, config: DictConfig | None = None) -> None:
        with plain_errors():
            self.config: Any = config if config and _asks_for_hooks(config.hydra) else None
            with ExitStack() as variables:  # a callback's module may read them on import
                with suppress(UserError):  # they differ from job to job
                    variables.enter_context(self.variables({}, 0, []))
                self.callbacks = Callbacks(self.config and self.config.hydra.callbacks)

    def variables(
        self, values: dict[str, Any], number: int, overrides: Sequence[str]
    ) -> AbstractContextManager[Any]:
        """Sets a job's environment variables, for the env that is built to check its config."""
        if not (self.config and self.config.hydra.job.env_set):
            return nullcontext()
        config = job_config(self.config, values, number, overrides)
        config.hydra.runtime.output_dir = escaped(Path.cwd())  # it has no folder yet
        return env_override(_variables(config))

    @property
    def variables_may_differ(self) -> bool:
        return bool(self.config) and "${" in str(self.config.hydra.job.env_set)

    def variables_of(self, folder: RunFolder) -> dict[str, str]:
        job = folder.job()
        return (
            _variables(self._config_of(folder, job["num"], job["overrides"])) if self.config else {}
        )

    def enrol(self, folder: RunFolder, number: int, overrides: Sequence[str]) -> None:
        """Leave in the folder what its job must know, and what a resume must check."""
        if not self.config:
            return
        folder.update_job(num=number, overrides=list(overrides))
        job, asked = folder.job(), self.config.hydra.job
        copied = list(asked.env_copy)  # their values are the user's own, and perhaps secrets

        def typed(variables: dict[str, Any]) -> dict[str, str]:
            return {name: str(value) for name, value in variables.items() if name not in copied}

        folder.update_job(
            env_set=job["env_set"] | typed(self.variables_of(folder)),
            env_patterns=typed(as_dict(asked.env_set, resolve=False)) | job.get("env_patterns", {}),
            env_copy=sorted({*job["env_copy"], *copied}),
        )

    def _config_of(self, folder: RunFolder, number: int, overrides: Sequence[str]) -> DictConfig:
        config = job_config(self.config, folder.config(), number, overrides)
        config.hydra.runtime.output_dir = escaped(folder.path.resolve())
        return config

    def run(self, folder: RunFolder, train: Callable[[], Info]) -> Info:
        """One job of a sweep."""
        return self._run(folder, train, alone=False) if self.config else train()

    def run_alone(self, folder: RunFolder, train: Callable[[], Info]) -> Info:
        return self._run(folder, train, alone=True) if self.config else train()

    def _run(self, folder: RunFolder, train: Callable[[], Info], alone: bool) -> Info:
        setup_globals()
        job, infos = folder.job(), []
        config = self._config_of(folder, job["num"], job["overrides"])
        if not alone and HydraConfig.initialized():  # by a launcher, which knows the job's id
            config.hydra.job.id = OmegaConf.select(HydraConfig.get(), "job.id")  # type: ignore[arg-type]
        self.enrol(folder, job["num"], job["overrides"])  # an added seed has its model's variables
        config.hydra.job.env_set = _variables(config)  # `run_job` wouldn't find ${seed}

        def task(_: DictConfig) -> Info:
            infos.append(info := train())
            if info["status"] != "finished":
                raise RunFailed(info.get("error", "Interrupted."))
            return info

        with _logging_restored():
            with plain_errors(), as_current(config):
                _log_as(config.hydra.job_logging, config.hydra.verbose)
            if alone:
                self.callbacks.on_run_start(config=config, config_name=None)
            context = HydraContext(None, self.callbacks)  # type: ignore[arg-type]
            done = run_job(task, config, _OUTPUT_DIR, None, context, configure_logging=False)
            if alone:
                self.callbacks.on_run_end(config=config, config_name=None, job_return=done)
        return infos[0] if infos else done.return_value  # which raises what `train` raised

    @contextmanager
    def around_sweep(self) -> Iterator[None]:
        if not self.config:
            yield
            return
        with _logging_restored():
            with plain_errors():
                _log_as(self.config.hydra.hydra_logging, self.config.hydra.verbose)
            self.callbacks.on_multirun_start(config=self.config, config_name=None)
            yield
            self.callbacks.on_multirun_end(config=self.config, config_name=None)


def _variables(config: DictConfig) -> dict[str, str]:
    with plain_errors(), as_current(config):
        return {name: str(value) for name, value in config.hydra.job.env_set.items()}


def _asks_for_hooks(hydra: DictConfig) -> bool:
    logs = hydra.verbose or hydra.job_logging.get("root") or hydra.hydra_logging.get("root")
    return bool(logs or hydra.callbacks or hydra.job.env_set or hydra.output_subdir)


def escaped(text: Path | str) -> str:
    """As a config's value, in which ${ would start an interpolation."""
    return (text.as_posix() if isinstance(text, Path) else text).replace("${", r"\${")


def job_config(
    config: DictConfig, values: dict[str, Any], number: int, overrides: Sequence[str]
) -> DictConfig:
    """Hydra's view of one job: its settings, with the run's values beside them."""
    job = copy.deepcopy(config)
    with plain_errors():
        for key, value in values.items():
            job[key] = value
        name_job(job, list(overrides))
    job.hydra.job.num, job.hydra.job.id = number, str(number)
    job.hydra.job.chdir = False  # a spawned worker would go by Hydra's oldest default
    return job
