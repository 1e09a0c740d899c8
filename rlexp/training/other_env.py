"""An env that a policy is to play without having trained on it."""

from collections.abc import Sequence

from rlexp.config.arguments import key_of, tidy
from rlexp.config.other_env import EnvChanges
from rlexp.config.schema import validate
from rlexp.envs.settings import EnvSettings
from rlexp.envs.trial import try_out
from rlexp.errors import UserError


def typed_changes(overrides: Sequence[str]) -> EnvChanges:
    """From overrides such as `env.kwargs.prices=test.csv`."""
    if not overrides:
        return EnvChanges()
    from rlexp.config.compose import Composer  # Hydra is slow to import

    composer, overrides = Composer(), tidy(o.removeprefix("eval.") for o in tidy(overrides))
    for override in overrides:
        if not (key := key_of(override)).startswith("env."):
            raise UserError(
                f"Only the env's settings can change here, such as env.id or env.kwargs.NAME. "
                f"{key} isn't one."
            )
        if composer.parse(override).is_sweep_override():
            raise UserError(f"{override} is several values. Give one, or write a list as [1,3].")
    return validate(EnvChanges, composer.typed(overrides)["env"], "env")


def try_other_env(env: EnvSettings) -> None:
    if try_out(env, with_a_second_copy=False).has_masks != env.masks:
        raise UserError(f"The policy trains with action masks, and this {env.id} offers none.")
