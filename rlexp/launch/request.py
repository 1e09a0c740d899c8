"""What `train` was asked for, and how a single run starts."""

import re
import sys
from collections.abc import Sequence
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from rlexp.config.arguments import is_for_hydra, key_of, quote, tidy
from rlexp.config.compose import SEARCH_KEYS, SWEEP_KEYS, Composer, as_dict, plain_errors
from rlexp.config.hydra_keys import as_current, is_study, varied_by_files
from rlexp.config.schema import RunConfig
from rlexp.core.machine import usable_cores
from rlexp.core.plugins import require_trust, user_modules
from rlexp.errors import UserError
from rlexp.launch.hooks import Hooks, Info, escaped, job_config
from rlexp.launch.notes import print_notes
from rlexp.launch.progress import RunBar
from rlexp.launch.resolve import Checked, Resolver
from rlexp.launch.resuming import prepare_resume
from rlexp.runs.folder import RunFolder, new_folder, read_mapping
from rlexp.training.run import continue_run

_OF_A_SWEEP = re.compile(
    rf"({'|'.join(SWEEP_KEYS)}|hydra.(launcher|sweeper|hydra_logging|sweep.subdir))\b"
)
_KEY_IN_A_PATTERN = re.compile(r"\$\{(?:hydra[:.]runtime\.choices\.)?([\w.]+)\}")
_imported_under: dict[str, dict[str, str]] = {}  # the variables when a user's module first ran


class Request:
    """What the user asked `train` for."""

    def __init__(
        self, overrides: Sequence[str], composer: Composer, typed: Sequence[str] = ()
    ) -> None:
        """`typed` is the whole command, for `rlexp ls` to show."""
        self.overrides, self.composer = tidy(overrides), composer
        self.hydra: DictConfig = composer.hydra_config(self.overrides)
        self.hooks = Hooks(self.hydra)
        started = datetime.now().astimezone().isoformat(timespec="milliseconds")
        self.origin: dict[str, Any] = {"typed": list(typed), "started": started}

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
        is_alone = "hydra.mode=RUN" in self.overrides
        return self.check(
            Resolver(usable_cores(), self.runs_here or is_alone), 0, self.overrides
        ).config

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

    def new_folder(self, kind: str, config: RunConfig | None = None) -> tuple[Path, list[Path]]:
        """The folder for a `run` or a `sweep`, and all that had to be created for it."""
        typed = {key_of(override) for override in self.overrides}
        other = "sweep" if kind == "run" else "run"
        if f"hydra.{other}.dir" in typed and f"hydra.{kind}.dir" not in typed:
            raise UserError(f"hydra.{other}.dir has no effect on a {kind}. Use hydra.{kind}.dir.")
        pattern, known = str(self.hydra.hydra[kind]._get_node("dir")), self.hydra
        generated, named = "${now:" in pattern, _KEY_IN_A_PATTERN.findall(pattern)
        if config and named:
            known = job_config(self.hydra, config.as_dict(), 0, self.overrides)
        elif named:
            varied = {*map(key_of, self.swept), *(set(varied_by_files(self.hydra)) - typed)}
            for key in (key for key in named if {key, key.partition(".")[0]} & varied):
                raise UserError(f"{key} differs from job to job. Move it to hydra.sweep.subdir.")
        with plain_errors(), as_current(known):
            wanted = Path(known.hydra[kind].dir).expanduser()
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


def training_request(
    overrides: Sequence[str],
    typed: Sequence[str],
    config_dirs: Sequence[Path] = (),
    config: Path | None = None,
    imports: Sequence[str] = (),
) -> Request:
    """With `config`, the saved config of an earlier run stands in for the config groups."""
    for key in map(key_of, overrides):
        if key.partition(".")[0] in SEARCH_KEYS:
            raise UserError(f"{key} has no effect here. It is for `rlexp tune`.")
    base = read_mapping(config) if config else None
    if config and base:
        require_trust([base], imports)
        overrides = _with_variables_of(RunFolder(config.parent), overrides)
    return Request(overrides, Composer(config_dirs, base), typed)


def train_one(request: Request) -> tuple[RunFolder, dict[str, Any]]:
    if "seed=auto" in request.overrides and not request.swept:
        raise UserError("seed=auto is for a sweep that compares: -m algo=dqn,double_dqn.")
    for key in map(key_of, request.overrides):
        if _OF_A_SWEEP.match(key):
            raise UserError(f"{key} has no effect on a single run. Add -m.")
    is_for_a_sweep = not request.runs_here or request.hydra.hydra.sweeper.get("params")
    if is_for_a_sweep and "hydra.mode=RUN" not in request.overrides:
        raise UserError("This experiment sets up a sweep. Add -m, or hydra.mode=RUN for one run.")
    config = request.single_config()
    folder = RunFolder(request.new_folder("run", config)[0])
    folder.write_config(config.as_dict())
    folder.write_info({"status": "interrupted", "steps": 0})  # true, if the process dies now
    folder.update_job(**request.origin)
    request.hooks.enrol(folder, 0, [o for o in request.overrides if not is_for_hydra(o)])
    variables = folder.job()["env_set"]
    for module in user_modules(config.as_dict()):
        if _imported_under.setdefault(module, variables) != variables:
            note = f"Note: {module} was imported under another hydra.job.env_set."
            print(note, "What it read then stays until Python is restarted.", file=sys.stderr)
    return folder, request.hooks.run_alone(folder, partial(run_with_bar, folder, config))


def resume_one(run: RunFolder, overrides: Sequence[str], imports: Sequence[str]) -> Info | None:
    """None if it has nothing left to do."""
    if where := [o for o in overrides if key_of(o) == "workers" or is_for_hydra(o)]:
        raise UserError(f"{key_of(where[0])} has no effect on a resume of one run. Drop it.")
    run.require_variables()
    work = prepare_resume([run], overrides, imports)
    return run_with_bar(run, work[run].config) if work else None


def _with_variables_of(run: RunFolder, overrides: Sequence[str]) -> list[str]:
    """To repeat a run, its variables must be in the shell again, unless others are typed."""
    saved, typed = run.job()["env_set"], set(map(key_of, overrides))
    replaced = {name: saved[name] for name in saved if f"hydra.job.env_set.{name}" in typed}
    run.require_variables(replaced)
    return [
        *(f"++hydra.job.env_set.{name}={quote(escaped(saved[name]))}" for name in saved),
        *overrides,
    ]


def run_with_bar(folder: RunFolder, config: RunConfig) -> dict[str, Any]:
    with RunBar(f"{config.algo.name} on {config.env.id}") as bar:
        info = continue_run(folder, config, bar.show)
    print_notes([info])
    return info
