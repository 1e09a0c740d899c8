"""Turns each recorded ATen op into statements. Compound ops are written with the simple ones."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch

from rlexp.capture.ir import Graph, Ref, Statement, Unsupported, as_expr

# Importing these fills the table.
from rlexp.capture.lowering import data, indexing, losses, products, reductions  # noqa: F401
from rlexp.capture.lowering.pointwise import COMPARISONS, POINTWISE
from rlexp.capture.lowering.table import LOWERINGS, Lowering
from rlexp.capture.recorder import Op, Recording

DTYPES = (torch.float32, torch.float64, torch.int64, torch.int32, torch.uint8, torch.bool)


def lower(recording: Recording) -> list[Statement]:
    for buffer in recording.buffers.values():
        if buffer.dtype not in DTYPES:
            raise Unsupported(f"it uses {buffer.dtype}")
    graph = Graph(len(recording.buffers))
    for op in recording.ops:
        name = op.name if op.name.endswith("__") else op.name.removesuffix("_")
        if "out" in op.kwargs:
            raise Unsupported(f"it calls {name} with out=")
        if name in POINTWISE or name in COMPARISONS:
            _pointwise(graph, name, op)
        elif name in LOWERINGS:
            _call(name, LOWERINGS[name], graph, op.out, *op.args, **op.kwargs)
        else:
            raise Unsupported(f"there is no native version of torch's {name}")
    return graph.statements


def _call(name: str, function: Lowering, /, *args: Any, **kwargs: Any) -> Any:
    try:
        return function(*args, **kwargs)
    except TypeError:
        try:
            inspect.signature(function).bind(*args, **kwargs)
        except TypeError:
            raise Unsupported(f"there is no native version of this form of {name}") from None
        raise


def _common_dtype(operands: Sequence[Any]) -> torch.dtype:
    like = [
        torch.empty([1] * bool(x.shape), dtype=x.dtype) if isinstance(x, Ref) else x
        for x in (operands[0], operands[-1])
    ]
    return torch.result_type(*like)


def _pointwise(graph: Graph, name: str, op: Op) -> None:
    function, dtype = POINTWISE.get(name) or COMPARISONS[name], op.out.dtype
    if name in COMPARISONS:
        dtype = _common_dtype(op.args)
    elif name.startswith("logical"):
        dtype = torch.bool

    def convert(value: Any) -> Any:
        return as_expr(value, dtype) if isinstance(value, Ref | int | float) else value

    options = {key: convert(value) for key, value in op.kwargs.items()}
    graph.store(op.out, _call(name, function, *map(convert, op.args), **options))
