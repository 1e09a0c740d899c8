"""The keys that belong to a sweep as a whole."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field

from rlexp.analysis.settings import ReportSettings
from rlexp.analysis.statistics import FEWEST_SEEDS
from rlexp.config.arguments import key_of
from rlexp.config.compose import SEARCH_KEYS, SWEEP_KEYS, Composer
from rlexp.config.schema import validate
from rlexp.core.settings import Count, PositiveCount, Settings
from rlexp.errors import UserError

MAX_SEEDS = 100
_LISTS = ("report.metrics", "report.columns", "tune.metrics", "tune.seeds")


class SweepSettings(Settings):
    workers: PositiveCount | None = None
    max_seeds: Annotated[Count, Field(ge=FEWEST_SEEDS)] | None = None
    first_seed: Count | None = None
    cases: list[str] = []
    report: ReportSettings = Field(default_factory=ReportSettings)


def sweep_settings(values: dict[str, Any]) -> SweepSettings:
    if isinstance(values.get("report"), dict):  # which explains its mistakes best
        values = values | {"report": ReportSettings.checked(values["report"])}
    return validate(SweepSettings, values)


def is_of_the_sweep(override: str) -> bool:
    return key_of(override).partition(".")[0] in (*SWEEP_KEYS, *SEARCH_KEYS)


def unswept(overrides: Sequence[str], composer: Composer) -> list[str]:
    """`report.metrics=auc,bias` is a list. Hydra would run every job once for each."""
    tidied = []
    for override in overrides:
        key, _, value = override.partition("=")
        if is_of_the_sweep(override) and composer.parse(override).is_sweep_override():
            if key not in _LISTS:
                raise UserError(f"{key} holds for the whole sweep, so give it one value.")
            override = f"{key}=[{value}]"
        tidied.append(override)
    return tidied
