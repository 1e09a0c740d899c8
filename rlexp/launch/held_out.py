"""Tries out the env that `eval.env` describes, and holds it against the training env."""

from rlexp.config.schema import RunConfig
from rlexp.envs.interface import Interface
from rlexp.envs.trial import Findings
from rlexp.errors import UserError
from rlexp.training.other_env import try_other_env


def try_held_out(config: RunConfig) -> Findings:
    if config.env.one_copy:
        raise UserError(
            "eval.env needs a second env while the first is training, and env.one_copy forbids "
            "that. Give those settings to `rlexp eval` afterwards."
        )
    if not config.eval.episodes:
        return Findings()
    try:
        findings = try_other_env(config.eval_env, config.env)
        trained, held_out = map(Interface.of_settings, (config.env, config.eval_env))
        if cause := held_out.misfit(trained) or held_out.rescaling(trained):
            raise UserError(cause)
    except (UserError, OSError) as error:
        raise UserError(f"eval.env: {error}") from None
    return findings
