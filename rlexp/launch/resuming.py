"""Decides what a resume has to do. Everything is checked before anything is written."""

import sys
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

from rlexp.config.arguments import key_of
from rlexp.config.compose import Composer, merge
from rlexp.config.schema import RunConfig
from rlexp.core.output import prints_to_stderr
from rlexp.core.plugins import require_trust
from rlexp.core.state import State
from rlexp.errors import UserError
from rlexp.launch.resolve import Checked, Resolver
from rlexp.launch.schedules import resolve_percentages
from rlexp.runs.checkpoint import Checkpoint
from rlexp.runs.folder import RunFolder
from rlexp.runs.source import sources_of, what_changed
from rlexp.training.saving import open_checkpoint, restore_for_training

_FREE_TO_CHANGE = ("steps", "episodes", "eval.*", "checkpoint.*", "tensorboard")


def _is_free(key: str) -> bool:
    is_held_out = f"{key}.".startswith("eval.env.")  # the best policy so far was chosen on it
    return not is_held_out and any(fnmatchcase(key, pattern) for pattern in _FREE_TO_CHANGE)


@prints_to_stderr()
def prepare_resume(
    runs: Sequence[RunFolder], overrides: Sequence[str], imports: Sequence[str], here: bool = True
) -> dict[RunFolder, Checked]:
    """The runs that have work left, with their new budgets saved."""
    composer, resolver, work = Composer(), Resolver(1, runs_here=here), {}
    saved = {run: run.config() for run in runs}
    require_trust(saved.values(), imports)
    said: set[str] = set()
    changes = composer.typed([o for o in overrides if _is_free(key_of(o))])
    for run, old in saved.items():
        for override in overrides:
            _refuse_change(old, key_of(override), composer.parse(override).value())
        values = merge(old, changes)
        if "%" in repr(changes):
            resolve_percentages(values, resolver.spec(RunConfig.from_dict(old).env))
        config = RunConfig.from_dict(values)
        if _has_work_left(run, old, config):
            work[run] = resolver.check(config)
            _try_restoring(run, config, resolver, said)
    for run, checked in work.items():
        info = run.info()
        with run.lock():
            if info["status"] == "finished":
                run.write_info(info | {"status": "interrupted", "final": {}})
            run.write_config(checked.config.as_dict())
    return work


def _try_restoring(run: RunFolder, config: RunConfig, resolver: Resolver, said: set[str]) -> None:
    """The user's code may have changed: say how, and refuse if the checkpoint no longer fits."""
    found = sources_of(config.as_dict())
    if (edits := what_changed(run.path, run.info().get("code", {}), found)) and edits not in said:
        print(edits, file=sys.stderr)
        said.add(edits)
    agent = resolver.agent(config)
    if agent and (saved := open_checkpoint(run.path, agent)):
        restore_for_training(State(agent, "agent"), saved)


def _has_work_left(run: RunFolder, old: dict[str, Any], config: RunConfig) -> bool:
    status = run.info()["status"]
    if status == "running":
        raise UserError(f"Another process is writing to {run.path}.")
    unit, budget = ("steps", config.steps) if config.steps else ("episodes", config.episodes)
    changed = budget != old.get(unit)
    if status == "finished" and not changed and config.eval == RunConfig.from_dict(old).eval:
        return False
    if status == "finished" or Checkpoint.exists(run.path / "checkpoint"):
        progress = Checkpoint(run.path / "checkpoint").values["progress"]
        done = progress["step" if config.steps else "episodes"]
        if changed and budget < done:
            raise UserError(f"{run.path} has done {done:,} {unit} already. Give a larger budget.")
    return True


def _refuse_change(config: dict[str, Any], key: str, value: Any) -> None:
    old: Any = config
    for part in key.split("."):
        old = old.get(part) if isinstance(old, dict) else None
    old = old.get("name") if isinstance(old, dict) else old
    if not _is_free(key) and value != old:
        raise UserError(
            f"A resume can't change {key} (this run has {old}). It can change: "
            f"{', '.join(_FREE_TO_CHANGE)}, but not eval.env."
        )
