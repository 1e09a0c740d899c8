"""The values that one setting may take in a search, such as log(1e-4,1e-2) or 1,3,5."""

import math
import re
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

_CALL = re.compile(r"(log|uniform|interval)\s*\((.*)\)", re.IGNORECASE)
_EDGE = 0.05  # of a range's width
FORMS = "log(1e-4,1e-2), uniform(0,1), range(1,6) or a list such as 32,64,128"


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


class Range(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    kind: Literal["log", "uniform", "choice"]
    values: list[Any]  # the two ends, or all the choices
    percent: bool = False  # the ends are shares of the budget
    whole: bool = False  # the setting takes only whole numbers
    walls: list[Any] = []  # the ends beyond which the setting itself can't go

    @classmethod
    def between_ends(cls, text: str) -> Self | None:
        """None if it isn't written as log(...) or uniform(...). A ValueError gives the cause."""
        if not (call := _CALL.fullmatch(text.strip())):
            return None
        kind: Any = "log" if call[1].lower() == "log" else "uniform"
        ends = [end.strip() for end in call[2].split(",")]
        try:
            low, high = (float(end.removesuffix("%")) for end in ends)
        except ValueError:
            raise ValueError("it needs two numbers, the lowest value and the highest") from None
        if not (math.isfinite(high - low) and low < high):
            raise ValueError("its first number must be below its second, and both finite")
        if kind == "log" and low <= 0:
            raise ValueError("a log range must lie above 0. Use uniform, or a list")
        percent = ends[1].endswith("%")
        if low and ends[0].endswith("%") != percent:
            raise ValueError("give both ends in %, or neither")
        return cls(kind=kind, values=[low, high], percent=percent)

    @classmethod
    def among(cls, choices: list[Any]) -> Self:
        distinct = list({repr(choice): choice for choice in choices}.values())
        if len(distinct) < 2:
            raise ValueError("it needs two values at least")
        in_order = sorted(distinct) if all(map(is_number, distinct)) else distinct
        return cls(kind="choice", values=in_order)

    def __str__(self) -> str:
        listed = ",".join(map(written, self.examples))
        return listed if self.kind == "choice" else f"{self.kind}({listed})"

    @property
    def is_ordered(self) -> bool:
        return all(map(is_number, self.values))

    @property
    def examples(self) -> list[Any]:
        """Both ends or every choice, as a config takes them."""
        if self.kind == "choice":
            return self.values
        return [f"{end:g}%" if self.percent else end for end in self.values]

    def value_at(self, place: float) -> Any:
        """The value that lies this far along, from 0 to 1. Three digits of it are enough."""
        if self.kind == "choice":
            return self.values[min(int(place * len(self.values)), len(self.values) - 1)]
        low, high = map(self._scaled, self.values)
        value = low + place * (high - low)
        value = math.exp(value) if self.kind == "log" else value
        step = abs(value) * min(high - low, 1) if self.kind == "log" else high - low
        value = round(value, 0 if self.whole else 2 - math.floor(math.log10(step)))
        value = min(max(value, self.values[0]), self.values[1])
        return f"{value:f}".rstrip("0").rstrip(".") + "%" if self.percent else self._typed(value)

    def place_of(self, value: Any) -> float | None:
        """How far along the nearest value of the range lies. None if nothing is nearest."""
        value = self._as_number(value)
        if self.kind == "choice":
            places = [(index + 0.5) / len(self.values) for index in range(len(self.values))]
            if self.is_ordered and is_number(value):
                return float(np.interp(value, self.values, places))
            return places[self.values.index(value)] if value in self.values else None
        if not is_number(value):
            return None
        low, high = map(self._scaled, self.values)
        return (self._scaled(min(max(value, self.values[0]), self.values[1])) - low) / (high - low)

    def edge_of(self, value: Any) -> Literal["bottom", "top", "outside"] | None:
        """The end that `value` lies at, if a better value might lie beyond it.
        Only a preset can lie outside."""
        if (place := self.place_of(value)) is None or not self.is_ordered:
            return None
        if not self.values[0] <= self._as_number(value) <= self.values[-1]:
            return "outside"
        edge = _EDGE
        if self.kind == "choice":
            edge = 0.51 / len(self.values) if self.values[2:] else 0  # of two, both are ends
        if place < edge and self.values[0] not in self.walls:
            return "bottom"
        return "top" if place > 1 - edge and self.values[-1] not in self.walls else None

    def _as_number(self, value: Any) -> Any:
        return float(value.removesuffix("%")) if self.percent and isinstance(value, str) else value

    def _scaled(self, value: float) -> float:
        return math.log(value) if self.kind == "log" else value

    def _typed(self, value: float) -> float:
        return int(value) if self.whole else value


def written(value: Any) -> str:
    """As it would be typed."""
    if isinstance(value, list):
        return f"[{','.join(map(written, value))}]"
    if isinstance(value, bool) or value is None:
        return {True: "true", False: "false", None: "null"}[value]
    return f"{value:.12g}" if isinstance(value, float) else str(value)
