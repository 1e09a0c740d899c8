"""The `report.*` settings."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, NamedTuple, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from rlexp.analysis.metrics import is_in_reward
from rlexp.errors import UserError, suggest

DEFAULT_MARGIN = "0.5sd"


class Margin(NamedTuple):
    """A difference too small to matter: in the measure's own units, in `%` or in `sd`."""

    size: float
    unit: str

    @classmethod
    def parse(cls, written: object) -> Self:
        text = str(written).strip().lower()
        unit = next(unit for unit in ("%", "sd", "") if text.endswith(unit))
        with suppress(ValueError):
            if 0 < (size := float(text.removesuffix(unit))) < math.inf:
                return cls(size, unit)
        raise ValueError("should be above 0, and look like 10, 5% or 0.5sd")

    def __str__(self) -> str:
        meanings = {"%": "% of the baseline's mean", "sd": " standard deviations between seeds"}
        return f"{self.size:g}{meanings.get(self.unit, '')}"


def _names(value: Any) -> Any:
    listed = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(item, str) for item in listed):
        return value
    names = (name.strip() for item in listed for name in item.split(","))
    return list(dict.fromkeys(filter(None, names)))


def _margins(value: Any) -> Any:
    for written in value.values() if isinstance(value, dict) else [value]:
        Margin.parse(written)
    return value


def _dotted(value: Any) -> Any:
    """`report.names.env.n_actions=actions` arrives as nested keys."""
    if not isinstance(value, Mapping):
        return value
    flat: dict[str, str] = {}
    for name, shown in value.items():
        if isinstance(shown, Mapping):
            flat |= {f"{name}.{rest}": text for rest, text in _dotted(shown).items()}
        else:
            flat[str(name)] = str(shown)
    return flat


Names = Annotated[list[str], BeforeValidator(_names)]


class ReportSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    baseline: str | None = None
    metrics: Annotated[Names, Field(min_length=1)] = ["return", "auc", "bias"]
    margin: Annotated[Any, AfterValidator(_margins)] = DEFAULT_MARGIN  # or one for each metric
    columns: Names = []
    names: Annotated[dict[str, str], BeforeValidator(_dotted)] = {}
    width: Annotated[float, Field(ge=2.5, le=30)] | None = None  # inches
    font_size: Annotated[float, Field(ge=4, le=24)] = 9  # points
    estimator_figure: bool = False
    references: list[dict[str, Any]] = []

    @model_validator(mode="after")
    def _margins_name_metrics(self) -> Self:
        known = [*self.metrics, "return", "auc", "bias"]
        for name in self.margin if isinstance(self.margin, dict) else []:
            if name not in known:
                hint = suggest(str(name), known).rstrip(".")
                raise ValueError(f"report.margin names {name}, which isn't tested. {hint}")
        return self

    def margin_for(self, name: str) -> Margin:
        """A bare number is in units of reward, unless no such measure is tested."""
        if isinstance(self.margin, dict):
            return Margin.parse(self.margin.get(name, DEFAULT_MARGIN))
        margin, in_reward = Margin.parse(self.margin), list(filter(is_in_reward, self.metrics))
        fits = margin.unit or name in in_reward or not in_reward
        return margin if fits else Margin.parse(DEFAULT_MARGIN)

    @classmethod
    def checked(cls, values: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
        reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "should")
        if not problem["loc"]:
            raise UserError(reason)
        name = str(problem["loc"][0])
        if problem["type"] == "extra_forbidden":
            hint = suggest(name, cls.model_fields).replace("mean ", "mean report.")
            raise UserError(f"There is no setting report.{name}. {hint}")
        raise UserError(f"report.{name}={problem['input']} won't do: it {reason}.")
