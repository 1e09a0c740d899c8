"""Turns the Python numbers in a recording's arithmetic into data, so that runs which differ only
in a learning rate, say, share their machine code."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from rlexp.capture.ir import Op, Ref

_ARITHMETIC = {"add", "sub", "rsub", "mul", "div", "lerp", "clamp", "lt", "le", "gt", "ge"}
_FOLDED = (0, 1, -1)  # the compiler does better by knowing these


def with_numbers_as_data(ops: list[Op], refer_to: Callable[[Tensor], Ref]) -> list[Op]:
    """`refer_to` takes in each tensor that holds the numbers."""
    places: dict[torch.dtype, list[tuple[int, int]]] = defaultdict(list)
    for number, op in enumerate(ops):
        if op.name.removesuffix("_") in _ARITHMETIC and (dtype := _float_dtype(op)):
            given = (
                i for i, x in enumerate(op.args) if type(x) in (int, float) and x not in _FOLDED
            )
            for position in given:
                places[dtype].append((number, position))
    ops = [op._replace(args=[*op.args]) for op in ops]
    for dtype, found in places.items():
        values = [float(ops[number].args[position]) for number, position in found]
        table = refer_to(torch.tensor(values, dtype=torch.float64, device="cpu").to(dtype))
        for offset, (number, position) in enumerate(found):
            op = ops[number]
            if op.name.startswith("lerp"):
                ops[number] = op._replace(kwargs={"near": abs(op.args[position]) < 0.5})
            op.args[position] = Ref(table.buffer, offset, (), ())
    return ops


def _float_dtype(op: Op) -> Any:
    """That which it computes in, if it is a float."""
    like = op.args[0] if op.out.dtype == torch.bool else op.out
    return (
        like.dtype
        if isinstance(like, Ref) and like.dtype.is_floating_point and not op.kwargs
        else None
    )
