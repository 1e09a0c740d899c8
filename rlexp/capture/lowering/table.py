"""The ATen ops that have a lowering, other than the pointwise ones."""

from collections.abc import Callable
from typing import Any

Lowering = Callable[..., Any]  # given the graph, the op's result, and then its arguments
LOWERINGS: dict[str, Lowering] = {}


def lowers(*names: str) -> Callable[[Lowering], Lowering]:
    def register(function: Lowering) -> Lowering:
        LOWERINGS.update(dict.fromkeys(names, function))
        return function

    return register
