"""Which of Hydra's own keys rlexp honours. The rest are refused, so that none is ignored."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from rlexp.config.arguments import is_for_hydra, key_of
from rlexp.errors import UserError

_HONOURED = re.compile(
    r"hydra[./](mode|searchpath|verbose|output_subdir|output|env|callbacks|job_logging"
    r"|hydra_logging|launcher|sweeper|run\.dir|sweep\.(dir|subdir)"
    r"|job\.(name|chdir|env_set|env_copy|config\.override_dirname))(?![^./@])"
)
_OWN_HELP = "rlexp has its own help"
_FILLED_IN = "Hydra fills it in"
_UNSET = {  # in conf/config.yaml, or by Hydra itself
    "job.chdir": "rlexp stays in your folder, so that your modules and paths work on a resume too",
    "help": _OWN_HELP,
    "hydra_help": _OWN_HELP,
    "job.id": _FILLED_IN,
    "job.num": _FILLED_IN,
    "runtime.output_dir": "it follows from hydra.run.dir",
}
_KNOWN_TOO_LATE = re.compile(r"\$\{hydra[:.](job\.id|job\.num|runtime\.output_dir)\}")
_NO_SWEEPERS = (
    "rlexp runs only Hydra's basic sweeper. To search for hyperparameters, use `rlexp tune`, "
    "as in: rlexp tune algo=dqn env=acrobot trials=60"
)


def check_typed(overrides: Sequence[str]) -> None:
    for key in map(key_of, filter(is_for_hydra, overrides)):
        if not _HONOURED.match(key):
            raise UserError(f"{key} has no effect in rlexp. See docs/hydra.md for those that do.")
    for override in overrides:
        if key_of(override) == "hydra/sweeper":
            refuse_sweeper(override.partition("=")[2])


def refuse_sweeper(name: str) -> None:
    if name != "basic":
        raise UserError(_NO_SWEEPERS)


def check_composed(config: DictConfig) -> None:
    """What a config file says about Hydra is seen only here."""
    for key, why in _UNSET.items():
        value = OmegaConf.select(config.hydra, key)
        if any(value.values()) if isinstance(value, DictConfig) else value:
            raise UserError(f"Drop hydra.{key}: {why}.")
    if not str(config.hydra.sweeper._target_).endswith(".BasicSweeper"):
        raise UserError(_NO_SWEEPERS)
    for key in filter(is_for_hydra, varied_by_files(config)):
        raise UserError(f"{key} is one of Hydra's keys, which can't be swept.")
    subdir = config.hydra.output_subdir
    if subdir is not None and not re.fullmatch(r"(?!checkpoint$)\.?\w[\w.-]*", subdir):
        raise UserError(f"hydra.output_subdir={subdir} won't do. Give a new name, such as .hydra.")


def varied_by_files(config: DictConfig) -> list[str]:
    """The keys that an experiment's cases and params set."""
    cases = config.get("cases")
    words = " ".join(map(str, cases)).split() if OmegaConf.is_list(cases) else []
    return [key_of(str(word)) for word in (*(config.hydra.sweeper.get("params") or ()), *words)]


def check_known_in_time(values: object) -> None:
    if late := _KNOWN_TOO_LATE.search(repr(values)):
        raise UserError(f"{late[0]} isn't known yet when a run's config is checked and saved.")


def is_study(config: DictConfig) -> bool:
    return config.hydra.mode == RunMode.MULTIRUN


def name_job(config: DictConfig, overrides: Sequence[str]) -> None:
    """Tell Hydra a job's overrides. It has seen only the groups, since rlexp applies the rest."""
    task = [override for override in overrides if not is_for_hydra(override)]
    style = config.hydra.job.config.override_dirname
    kept = sorted(override for override in task if key_of(override) not in style.exclude_keys)
    config.hydra.overrides.task = task
    config.hydra.job.override_dirname = style.item_sep.join(kept).replace("=", style.kv_sep)


@contextmanager
def as_current(config: DictConfig) -> Iterator[None]:
    """Lets `${hydra:...}` find this config."""
    holder = HydraConfig.instance()
    before, holder.cfg = holder.cfg, config  # type: ignore[assignment]
    try:
        yield
    finally:
        holder.cfg = before
