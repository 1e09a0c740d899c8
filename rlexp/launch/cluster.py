"""Hands run folders that are ready to another of Hydra's launchers, such as SLURM's."""

import copy
import os
import platform
import signal
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from hydra.core.plugins import Plugins
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext
from omegaconf import DictConfig

from rlexp.analysis.text import plural
from rlexp.config.arguments import key_of, quote
from rlexp.config.compose import plain_errors
from rlexp.config.schema import RunConfig
from rlexp.core.machine import usable_cores
from rlexp.errors import UserError
from rlexp.launch.hooks import Callbacks, Hooks, Info, escaped
from rlexp.launch.notebook import pack_definitions, unpack_definitions
from rlexp.launch.pool import Work
from rlexp.launch.request import Request
from rlexp.launch.resolve import Resolver
from rlexp.runs.checkpoint import Checkpoint
from rlexp.runs.folder import RunFolder, resume_command
from rlexp.training.run import cause_of, continue_run
from rlexp.training.stopping import SIGNALS, Stop

# submitit has SLURM send this shortly before the time limit.
_WARNINGS: list[int] = []
if sys.platform != "win32":
    _WARNINGS.append(signal.SIGUSR2)


def _for_this_node(folder: RunFolder) -> RunConfig:
    """Decides and checks what the submitting machine couldn't. A run that has begun keeps it."""
    has_own_cores = "SLURM_JOB_ID" in os.environ  # other launchers' jobs share a machine
    resolver = Resolver(threads_for_images=usable_cores() if has_own_cores else 1)
    config = RunConfig.from_dict(folder.config())
    if (keys := folder.job()["for_the_node"]) and not Checkpoint.exists(folder.path / "checkpoint"):
        config = resolver.placed(config, keys)
        with folder.lock():
            folder.write_config(config.as_dict())
    try:
        return resolver.check(config).config
    except UserError as error:
        raise UserError(
            f"On the node {platform.node()}: {error} That takes a new sweep; to continue this "
            "one, ask the launcher for what the job lacks."
        ) from None


def run_prepared(hooks: Hooks, job: DictConfig, definitions: Sequence[bytes] = ()) -> None:
    """The task on a cluster. A requeued job comes here again, and finds its checkpoint."""
    folder, stop = RunFolder(Path(job.run_folder)), Stop()
    if folder.info()["status"] == "finished":
        return

    for packed in definitions:
        unpack_definitions(packed)

    def train() -> Info:
        try:
            config = _for_this_node(folder)
        except UserError as error:
            with folder.lock():
                info = folder.info() | {"status": "failed", "error": str(error)}
                folder.write_info(info)
            return info
        return continue_run(folder, config, stop=stop)

    with stop.listening([*SIGNALS, *_WARNINGS]):
        info = hooks.run(folder, train)
    if info["status"] == "interrupted":
        if stop.requested in _WARNINGS:
            signal.raise_signal(stop.requested)  # the checkpoint is safe: let submitit requeue
        raise SystemExit(1)  # a result would tell the submitter that the job is over


def plugin_arguments(request: Request, folder: Path, definitions: list[bytes]) -> dict[str, Any]:
    """What Hydra's sweepers and launchers are set up with."""
    request.hydra.hydra.sweep.dir = escaped(folder.resolve())
    context = HydraContext(request.composer.loader, Callbacks())  # type: ignore[arg-type]
    task = partial(run_prepared, request.hooks, definitions=definitions)
    return {"config": request.hydra, "hydra_context": context, "task_function": task}


class Cluster:
    def __init__(self, launcher: Launcher, folder: Path, definitions: list[bytes]) -> None:
        """The launcher's task holds `definitions`, which `run` fills in for its jobs."""
        self.launcher, self.folder, self.definitions = launcher, folder, definitions

    @classmethod
    def chosen(cls, request: Request, folder: Path) -> "Cluster | None":
        """The one that `hydra/launcher` names, if any."""
        if request.runs_here:
            return None
        if "workers" in map(key_of, request.overrides):
            raise UserError("workers is for the local pool. The launcher has keys of its own.")
        definitions: list[bytes] = []
        arguments = plugin_arguments(request, folder, definitions)
        # A launcher composes each job again from these. The hooks see to everything else.
        config = arguments["config"] = copy.deepcopy(request.hydra)
        config.hydra.overrides.hydra = [f"hydra.sweep.dir={quote(escaped(folder.resolve()))}"]
        with plain_errors():
            launcher = Plugins.instance().instantiate_launcher(**arguments)
        return cls(launcher, folder, definitions)

    def run(self, runs: Work) -> dict[RunFolder, dict[str, Any]]:
        """Waits for the jobs, and returns the run.json of each."""
        self.definitions[:] = [pack_definitions(job.config for job in runs.values())]
        jobs = [[f"+run_folder={quote(escaped(run.path.resolve()))}"] for run in runs]
        count = plural(len(jobs), "run")
        print(f"Handing {count} to {type(self.launcher).__name__}.", file=sys.stderr)
        try:
            returns = self.launcher.launch(jobs, initial_job_idx=0)
        except Exception as error:  # each launcher has errors of its own
            cause = " ".join(str(error).split())[:400]
            raise UserError(
                f"The launcher gave up: {cause}\nOnce its other jobs have ended, continue with: "
                f"{resume_command(self.folder)}"
            ) from None
        infos = {run: run.info() for run in runs}
        for info, job in zip(infos.values(), returns, strict=True):
            if isinstance(job._return_value, Exception):  # it never got to write run.json
                info |= {"status": "failed", "error": cause_of(job._return_value)}
        return infos
