"""Settings that a run takes from another: from the run of `init_from`, or of `--config`."""

from typing import Any

from rlexp.config.schema import validate
from rlexp.envs.interface import Interface
from rlexp.envs.settings import EnvSettings
from rlexp.errors import UserError
from rlexp.training.warm_start import setting, source_run


def start_as_the_source(values: dict[str, Any]) -> str:
    """Refuses an env that the run of `init_from` would misread. Returns a note, if any."""
    run = source_run(str(values["init_from"]))
    values["init_from"] = run.path.as_posix()  # so that it is found from any folder
    note = ""
    if trained := Interface.recorded(run.info()):
        here = Interface.of_settings(validate(EnvSettings, values["env"] | {"origin": []}, "env"))
        if cause := here.misfit(trained):
            raise UserError(f"init_from: {run.path} doesn't fit: {cause}")
        if rescaling := here.rescaling(trained):
            note = f"init_from: {rescaling} The policy's actions are scaled to the new range."
    # Its normaliser has its statistics from that run's origin.
    values["env"].setdefault("origin", setting(run.config(), "env.origin") or [])
    return note


def drop_outdated(values: dict[str, Any], base: dict[str, Any], typed: dict[str, Any]) -> None:
    """Of the config that is repeated, what was meant for a setting that has now been changed."""
    if "init_from" in typed and "init_best" not in typed:
        values["init_best"] = False
    evaluation = typed.get("eval", {})
    if evaluation.get("env") and not setting(base, "eval.env") and "max_share" not in evaluation:
        values["eval"]["max_share"] = None
