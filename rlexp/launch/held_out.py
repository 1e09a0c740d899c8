"""Tries out the env that `eval.env` describes, and holds it against the training env."""

from contextlib import closing
from typing import Any

from rlexp.config.schema import RunConfig
from rlexp.envs.gym_envs import GymEnvs
from rlexp.envs.settings import EnvSettings
from rlexp.errors import UserError
from rlexp.training.other_env import try_other_env


def check_held_out(config: RunConfig) -> None:
    if config.env.one_copy:
        raise UserError(
            "eval.env needs a second env while the first is training, and env.one_copy forbids "
            "that. Give those settings to `rlexp eval` afterwards."
        )
    if not config.eval.episodes:
        return
    try:
        try_other_env(config.eval_env)
        for what, (ours, theirs) in _interfaces(config.env, config.eval_env).items():
            if ours != theirs:
                raise UserError(f"its {what} are {theirs}, and the training env's are {ours}.")
    except (UserError, OSError) as error:
        raise UserError(f"eval.env: {error}") from None


def _interfaces(*settings: EnvSettings) -> dict[str, list[Any]]:
    """Bounds on observations may differ, as they do when they come from the data."""
    found: dict[str, list[Any]] = {"observations": [], "actions": []}
    for env in settings:
        with closing(GymEnvs(env, 1, 0)) as envs:
            found["observations"].append(envs.observations.summary())
            found["actions"].append(envs.actions.space)
    return found
