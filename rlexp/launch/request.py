"""What `train` was asked for, and how a single run starts."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from rlexp.config.arguments import is_for_hydra, key_of, tidy
from rlexp.config.compose import SWEEP_KEYS, Composer, as_dict, plain_errors
from rlexp.config.hydra_keys import as_current, is_study
from rlexp.config.schema import RunConfig
from rlexp.core.machine import usable_cores
from rlexp.errors import UserError
from rlexp.launch.hooks import Hooks, job_config
from rlexp.launch.notes import print_notes
from rlexp.launch.progress import RunBar
from rlexp.launch.resolve import Checked, Resolver
from rlexp.runs.folder import RunFolder, new_folder
from rlexp.training.run import continue_run

_OF_A_SWEEP = re.compile(
    rf"({'|'.join(SWEEP_KEYS)}|hydra.(launcher|sweeper|hydra_logging|sweep.subdir))\b"
)


class Request:
    """What the user asked `train` for."""

    def __init__(self, overrides: Sequence[str], composer: Composer) -> None:
        self.overrides, self.composer = tidy(overrides), composer
        self.hydra: DictConfig = composer.hydra_config(self.overrides)
        self.hooks = Hooks(self.hydra)

    @property
    def is_study(self) -> bool:
        return is_study(self.hydra)

    @property
    def runs_here(self) -> bool:
        # By name: Hydra loads its plugins' modules anew, so isinstance would always say no.
        return self.hydra.hydra.launcher._target_.endswith(".BasicLauncher")

    @property
    def swept(self) -> list[str]:
        return [o for o in self.overrides if self.composer.parse(o).is_sweep_override()]

    def single_config(self) -> RunConfig:
        if self.swept:
            raise UserError(
                f"{self.swept[0]} is several values. Add -m to sweep over them, or write a list "
                "as [64,64]."
            )
        return self.check(Resolver(usable_cores(), self.runs_here), 0, self.overrides).config

    def check(self, resolver: Resolver, number: int, overrides: Sequence[str]) -> Checked:
        """Compose one job's config, and try it out."""
        composed = self.composer.compose(overrides)
        with self.hooks.variables(composed.values, number, overrides):
            return resolver.resolve(composed)

    def shown(self, part: str) -> dict[str, Any]:
        """What `--cfg job` and `--cfg hydra` print."""
        if part == "hydra":
            return as_dict(self.hydra.hydra, resolve=False)
        if self.swept:
            raise UserError(f"--cfg shows one run. Give {key_of(self.swept[0])} one value.")
        return self.single_config().as_dict()

    def new_folder(self, kind: str) -> tuple[Path, list[Path]]:
        """The folder for a `run` or a `sweep`, and all that had to be created for it."""
        typed = {key_of(override) for override in self.overrides}
        other = "sweep" if kind == "run" else "run"
        if f"hydra.{other}.dir" in typed and f"hydra.{kind}.dir" not in typed:
            raise UserError(f"hydra.{other}.dir has no effect on a {kind}. Use hydra.{kind}.dir.")
        generated = "${now:" in str(self.hydra.hydra[kind]._get_node("dir"))
        with plain_errors(), as_current(self.hydra):
            wanted = Path(self.hydra.hydra[kind].dir).expanduser()
        missing = [path for path in wanted.parents if not path.exists()]
        existed, folder = wanted.exists(), new_folder(wanted, generated)
        return folder, [] if existed and folder == wanted else [folder, *missing]

    def job_subdir(self, config: RunConfig, number: int, overrides: Sequence[str]) -> str | None:
        """The job's folder within the sweep's, if hydra.sweep.subdir asks for one."""
        if str(self.hydra.hydra.sweep._get_node("subdir")) == ".":
            return None
        job = job_config(self.hydra, config.as_dict(), number, overrides)
        with plain_errors(), as_current(job):
            return Path(str(job.hydra.sweep.subdir)).as_posix()


def train_one(request: Request) -> tuple[RunFolder, dict[str, Any]]:
    for key in map(key_of, request.overrides):
        if _OF_A_SWEEP.match(key):
            raise UserError(f"{key} has no effect on a single run. Add -m.")
    config = request.single_config()
    folder = RunFolder(request.new_folder("run")[0])
    folder.write_config(config.as_dict())
    folder.write_info({"status": "interrupted", "steps": 0})  # true, if the process dies now
    request.hooks.enrol(folder, 0, [o for o in request.overrides if not is_for_hydra(o)])
    return folder, request.hooks.run_alone(folder, partial(run_with_bar, folder, config))


def run_with_bar(folder: RunFolder, config: RunConfig) -> dict[str, Any]:
    with RunBar(f"{config.algo.name} on {config.env.id}") as bar:
        info = continue_run(folder, config, bar.show)
    print_notes([info])
    return info
