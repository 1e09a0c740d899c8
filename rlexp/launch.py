"""The `train` and `resume` entry points: compose, check, then run here or as a sweep."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from rlexp.config.arguments import key_of, tidy
from rlexp.config.compose import Composer, merge, plain_errors
from rlexp.config.resolve import Checked, Resolver, usable_cores
from rlexp.config.schema import RunConfig
from rlexp.errors import UserError
from rlexp.plugins import require_trust
from rlexp.progress import RunBar
from rlexp.runs.folder import RunFolder, new_folder
from rlexp.training.run import continue_run

_FREE_TO_CHANGE = ("steps", "episodes", "checkpoint.every", "checkpoint.seconds", "tensorboard")


class Request:
    """What the user asked `train` for."""

    def __init__(self, overrides: Sequence[str], composer: Composer) -> None:
        self.overrides, self.composer = tidy(overrides), composer
        self.hydra: DictConfig = composer.hydra_config(self.overrides)

    @property
    def is_study(self) -> bool:
        return str(self.hydra.hydra.mode).endswith("MULTIRUN")

    def single_config(self) -> RunConfig:
        for override in self.overrides:
            if self.composer.parse(override).is_sweep_override():
                raise UserError(
                    f"{override} is several values. Add -m to sweep over them, or write a list "
                    "as [64,64]."
                )
        return Resolver(usable_cores()).resolve(self.composer.compose(self.overrides)).config

    def new_folder(self, kind: str) -> Path:
        """`kind` is `run` or `sweep`."""
        typed = {key_of(override) for override in self.overrides}
        other = "sweep" if kind == "run" else "run"
        if f"hydra.{other}.dir" in typed and f"hydra.{kind}.dir" not in typed:
            raise UserError(f"hydra.{other}.dir has no effect on a {kind}. Use hydra.{kind}.dir.")
        generated = "${now:" in str(self.hydra.hydra[kind]._get_node("dir"))
        with plain_errors():
            wanted = Path(self.hydra.hydra[kind].dir).expanduser()
        return new_folder(wanted, generated)


def train_one(request: Request) -> tuple[RunFolder, dict[str, Any]]:
    config = request.single_config()
    folder = RunFolder(request.new_folder("run"))
    folder.write_config(config.as_dict())
    folder.write_info({"status": "interrupted", "steps": 0})  # true, if the process dies now
    return folder, run_with_bar(folder, config)


def run_with_bar(folder: RunFolder, config: RunConfig) -> dict[str, Any]:
    with RunBar(f"{config.algo.name} on {config.env.id}") as bar:
        info = continue_run(folder, config, bar.show)
    for function, cause in info.get("eager_because", {}).items():
        print(f"Note: {function} ran in eager torch, because {cause}.", file=sys.stderr)
    return info


def prepare_resume(
    folders: Sequence[RunFolder], overrides: Sequence[str], imports: Sequence[str]
) -> dict[RunFolder, Checked]:
    """The runs that have work left, with their new budgets saved. Refuses before it writes."""
    composer, resolver, overrides = Composer(), Resolver(1), tidy(overrides)
    saved = {folder: folder.config() for folder in folders}
    require_trust(saved.values(), imports)
    changes, work = composer.typed(overrides), {}
    for folder, old in saved.items():
        for override in overrides:
            _refuse_change(old, key_of(override), composer.parse(override).value())
        free = {
            key: changes[key]
            for key in changes
            if key in {k.split(".")[0] for k in _FREE_TO_CHANGE}
        }
        config, info = RunConfig.from_dict(merge(old, free)), folder.info()
        if info["status"] == "running":
            raise UserError(f"Another process is writing to {folder.path}.")
        unit, budget = ("steps", config.steps) if config.steps else ("episodes", config.episodes)
        changed = budget != old.get(unit)
        if changed and budget < info.get(unit, 0):
            raise UserError(
                f"{folder.path} has done {info[unit]:,} {unit} already. Give a larger budget."
            )
        if changed or info["status"] != "finished":
            work[folder] = resolver.check(config)
    for folder, checked in work.items():
        info = folder.info()
        with folder.lock():
            if info["status"] == "finished":
                folder.write_info(info | {"status": "interrupted", "final": {}})
            folder.write_config(checked.config.as_dict())
    return work


def _refuse_change(config: dict[str, Any], key: str, value: Any) -> None:
    old: Any = config
    for part in key.split("."):
        old = old.get(part) if isinstance(old, dict) else None
    old = old.get("name") if isinstance(old, dict) else old
    if key not in _FREE_TO_CHANGE and value != old:
        raise UserError(
            f"A resume can't change {key} (this run has {old}). It can change: "
            f"{', '.join(_FREE_TO_CHANGE)}."
        )
