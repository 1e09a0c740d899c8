"""An env that a policy is to play without having trained on it."""

from collections.abc import Sequence

from rlexp.config.arguments import key_of, tidy
from rlexp.config.other_env import EnvChanges
from rlexp.config.schema import validate
from rlexp.envs.settings import EnvSettings
from rlexp.envs.trial import Findings, try_out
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


def try_other_env(env: EnvSettings, trained: EnvSettings) -> Findings:
    if shown := set(map(str, trained.hide)) - set(map(str, env.hide)):
        raise UserError(
            f"The policy has never seen {', '.join(sorted(shown))}, which env.hide hid in "
            "training. Keep that hidden too."
        )
    findings = try_out(env.model_copy(update={"masks": env.masks is not False}), False)
    if env.masks and not findings.has_masks:
        raise UserError(f"The policy trains with action masks, and this {env.id} offers none.")
    if findings.has_masks and not env.masks:
        note = f"this {env.id} offers an action mask, which a policy trained without one ignores."
        return findings._replace(notes=[*findings.notes, note])
    return findings
