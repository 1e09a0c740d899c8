"""Hands run folders that are ready to another of Hydra's launchers, such as SLURM's."""

import signal
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra.core.plugins import Plugins
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext
from omegaconf import DictConfig

from rlexp.config.arguments import quote
from rlexp.config.compose import plain_errors
from rlexp.config.schema import RunConfig
from rlexp.errors import UserError
from rlexp.launch.request import Request
from rlexp.runs.folder import RunFolder, resume_command
from rlexp.training.run import cause_of, continue_run
from rlexp.training.stopping import SIGNALS, Stop

# submitit has SLURM send this shortly before the time limit.
_WARNINGS = [signal.SIGUSR2] if sys.platform != "win32" else []


def run_prepared(job: DictConfig) -> None:
    """The task on a cluster. A requeued job comes here again, and finds its checkpoint."""
    folder, stop = RunFolder(Path(job.run_folder)), Stop()
    if folder.info()["status"] == "finished":
        return
    with stop.listening([*SIGNALS, *_WARNINGS]):
        info = continue_run(folder, RunConfig.from_dict(folder.config()), stop=stop)
    if info["status"] == "interrupted":
        if stop.requested in _WARNINGS:
            signal.raise_signal(stop.requested)  # the checkpoint is safe: let submitit requeue
        raise SystemExit(1)  # a result would tell the submitter that the job is over


def plugin_arguments(request: Request, folder: Path) -> dict[str, Any]:
    """What Hydra's sweepers and launchers are set up with."""
    config = request.hydra
    config.hydra.sweep.dir = str(folder.resolve()).replace("${", r"\${")
    config.hydra.overrides.hydra.append(f"hydra.sweep.dir={quote(config.hydra.sweep.dir)}")
    context = HydraContext(request.composer.loader, Callbacks(config))
    return {"config": config, "hydra_context": context, "task_function": run_prepared}


class Cluster:
    def __init__(self, launcher: Launcher, folder: Path) -> None:
        self.launcher, self.folder = launcher, folder

    @classmethod
    def chosen(cls, request: Request, folder: Path) -> "Cluster | None":
        """The one that `hydra/launcher` names, if any."""
        # By name: Hydra loads its plugins' modules anew, so isinstance would always say no.
        if request.hydra.hydra.launcher._target_.endswith(".BasicLauncher"):
            return None
        with plain_errors():
            launcher = Plugins.instance().instantiate_launcher(**plugin_arguments(request, folder))
        return cls(launcher, folder)

    def run(self, runs: Collection[RunFolder]) -> dict[RunFolder, dict[str, Any]]:
        """Waits for the jobs, and returns the run.json of each."""
        jobs = [[f"+run_folder={quote(str(run.path.resolve()))}"] for run in runs]
        print(f"Handing {len(jobs)} runs to {type(self.launcher).__name__}.", file=sys.stderr)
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
