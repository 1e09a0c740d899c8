"""Takes a run folder from wherever it stands to its end, and keeps its status true."""

import math
import platform
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from functools import cache
from importlib.metadata import version
from statistics import fmean
from typing import Any

from rlexp.algos.base.agent import Agent
from rlexp.analysis.curves import draw_run
from rlexp.config.schema import RunConfig
from rlexp.core.output import prints_to_stderr
from rlexp.core.randomness import seed_globals
from rlexp.core.user_code import is_users
from rlexp.envs.interface import Interface
from rlexp.envs.settings import EnvSettings
from rlexp.errors import RunFailed, UserError
from rlexp.runs.disk import discard, scratch_work, write_atomically
from rlexp.runs.folder import RunFolder
from rlexp.training.loop import Trainer
from rlexp.training.progress import Progress
from rlexp.training.stopping import Stop, Stopped
from rlexp.training.trial import TrialTrainer

_RESERVE_BYTES = 2**16
_DESCRIBE_SECONDS = 2  # how stale a live run's run.json may be


@cache
def _versions() -> dict[str, str]:
    packages = ("rlexp", "torch", "gymnasium", "numpy")
    return {"python": platform.python_version()} | {name: version(name) for name in packages}


def _describe(trainer: Trainer) -> dict[str, Any]:
    progress, agent, env = trainer.progress, trainer.agent, trainer.config.env
    unshifted = env.reward_shift <= 0 and not (env.shaping or env.wrappers or agent.has_bonus)
    unshifted &= not is_users(type(agent).shaped_reward)
    return {
        "steps": progress.step,
        "episodes": progress.episodes,
        "train_return": fmean(progress.recent_returns) if progress.recent_returns else None,
        "train_seconds": round(progress.train_seconds, 4),
        "executor": agent.executor.name_for(agent),
        "eager_because": agent.executor.reasons(),
        "updated": bool(agent.finished_updates)
        or trainer.records.tables["train"].has_rows
        or not agent.logged,
        "inexact_resumes": progress.inexact_resumes,
        "inexact_because": progress.inexact_because,
        "rewards_never_positive": env.rewards_never_positive and unshifted,
        "value_units": _value_units(env, agent, progress),
        "bias_missing": progress.bias_missing,
        "evaluation_episodes": progress.evaluation_episodes,
        "interface": Interface.of(trainer.envs)._asdict(),
        "held_out": bool(trainer.config.eval.env),
        "init_from": progress.init_from,
        "code": progress.code,
        "versions": _versions(),
    }


def _value_units(env: EnvSettings, agent: Agent, progress: Progress) -> str:
    """Scaling is undone before a value is recorded. These changes to the reward can't be."""
    changes = {
        "shaped": env.shaping or is_users(type(agent).shaped_reward),
        "clipped": env.clip_rewards,
        "shifted": env.reward_shift,
        "partly scaled": progress.began_in_format_1
        and (env.reward_scale != 1 or agent.reward_scaler),
    }
    made = ", ".join(change for change, is_made in changes.items() if is_made)
    return f"{made} rewards" if made else "env"


def cause_of(error: BaseException) -> str:
    named = isinstance(error, RunFailed | UserError)
    return str(error) if named else f"{type(error).__name__}: {error}"


def _train(
    trainer: Trainer, folder: RunFolder, on_progress: Callable[[Trainer], None]
) -> dict[str, float]:
    described_at, due = None, 0.0

    def after_steps(trainer: Trainer) -> None:
        nonlocal described_at, due
        if described_at != trainer.progress.saved_at or time.monotonic() > due:
            described_at, due = trainer.progress.saved_at, time.monotonic() + _DESCRIBE_SECONDS
            folder.write_info({"status": "running", **_describe(trainer)})
        on_progress(trainer)

    after_steps(trainer)
    draw = (lambda _: None) if isinstance(trainer, TrialTrainer) else draw_run
    try:
        final = trainer.train(after_steps)
    except (Stopped, RunFailed):
        with suppress(OSError, UserError):  # what stopped the run matters more
            draw(folder.path)
        raise
    draw(folder.path)
    return {name: value for name, value in final.items() if math.isfinite(value)}


def continue_run(
    folder: RunFolder,
    config: RunConfig,
    on_progress: Callable[[Trainer], None] = lambda _: None,
    stop: Stop | None = None,
) -> dict[str, Any]:
    """Train from the last checkpoint, or from the start. Returns what run.json then says."""
    stop = stop or Stop()
    reserve = folder.path / ".reserve"  # given up on a full disk, to make room for saying so
    seed_globals(config.seed)
    with folder.lock(), stop.listening(), prints_to_stderr(), ExitStack() as cleanup:
        if is_trial := folder.job().get("is_trial"):
            cleanup.enter_context(scratch_work())
        trainer: Trainer | None = None
        outcome: dict[str, Any]
        try:
            kind = TrialTrainer if is_trial else Trainer
            trainer = cleanup.enter_context(closing(kind(config, folder.path, stop)))
            write_atomically(reserve, bytes(_RESERVE_BYTES))
            outcome = {"status": "finished", "final": _train(trainer, folder, on_progress)}
        except (Stopped, KeyboardInterrupt):
            outcome = {"status": "interrupted"}
        except Exception as error:
            if trainer is None and isinstance(error, UserError):
                raise  # a damaged folder, say: nothing was touched
            outcome = {"status": "failed", "error": cause_of(error)}
            # A run repeats itself, so a NaN or a misfit would come again. An exception may not.
            outcome["recurs"] = isinstance(error, RunFailed | UserError)
            if not isinstance(error, RunFailed | UserError | OSError):
                outcome["traceback"] = traceback.format_exc()
        discard(reserve)
        info = {"status": outcome["status"]} | (_describe(trainer) if trainer else {}) | outcome
        try:
            folder.write_info(info)
        except OSError as error:
            info |= {"status": "failed", "error": cause_of(error)}
    return info
