"""The base of every group of settings: typed, frozen, and aware of which ones have an effect."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

if TYPE_CHECKING:
    from rlexp.core.spec import Spec


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, int | str) else value


Number = Annotated[float, BeforeValidator(_number)]
Count = Annotated[int, Field(ge=0, lt=2**62), BeforeValidator(_number)]
PositiveCount = Annotated[Count, Field(ge=1)]
Positive = Annotated[Number, Field(gt=0)]
NonNegative = Annotated[Number, Field(ge=0)]
Share = Annotated[Number, Field(ge=0, le=1)]
Width = Annotated[PositiveCount, Field(le=16_384)]
Layers = Annotated[list[Width], BeforeValidator(_listed)]


@dataclass(frozen=True)
class Needs:
    """Marks a setting that has an effect only when `holds(settings, spec)`."""

    what: str
    holds: Callable[[Any, "Spec"], object]


CONTINUOUS = Needs("continuous actions", lambda _, spec: not spec.discrete)


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    def unused(self, spec: "Spec") -> dict[str, str]:
        """The settings that have no effect in this run, each with what it needs."""
        return {
            name: needs.what
            for name, field in type(self).model_fields.items()
            for needs in field.metadata
            if isinstance(needs, Needs) and not needs.holds(self, spec)
        }
