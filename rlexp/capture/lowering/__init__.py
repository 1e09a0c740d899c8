"""Turns each recorded ATen op into statements. One that has no lowering is taken apart."""

import inspect
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from typing import Any

import torch

from rlexp.capture.ir import Graph, Op, Ref, Statement, Unsupported, as_expr

# Importing these fills the table.
from rlexp.capture.lowering import data, indexing, losses, products, reductions  # noqa: F401
from rlexp.capture.lowering.decomposing import decompositions
from rlexp.capture.lowering.pointwise import COMPARISONS, POINTWISE
from rlexp.capture.lowering.table import LOWERINGS, Lowering
from rlexp.capture.recorder import Recording

_INTEGERS = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)
DTYPES = (torch.float32, torch.float64, *_INTEGERS, torch.bool)


def lower(recording: Recording, skips_zeros: bool = False) -> list[Statement]:
    graph = Graph(
        count(1 + max((b.number for b in recording.buffers.values()), default=0)), skips_zeros
    )
    _lower_all(graph, recording, within=())
    return graph.statements


def _lower_all(graph: Graph, recording: Recording, within: tuple[Any, ...]) -> None:
    """`within` are the ops that the recording is a part of."""
    for buffer in recording.buffers.values():
        if buffer.dtype not in DTYPES:
            raise Unsupported(f"it uses {buffer.dtype}")
    for op in recording.ops:
        start = len(graph.statements)
        try:
            _lower_directly(graph, op)
        except Unsupported:
            for parts in decompositions(op, graph.numbers) if within.count(op.overload) < 2 else ():
                del graph.statements[start:]
                with suppress(Unsupported):
                    _lower_all(graph, parts, (*within, op.overload))
                    break
            else:
                raise


def _lower_directly(graph: Graph, op: Op) -> None:
    name = op.name if op.name.endswith("__") else op.name.removesuffix("_")
    op = op._replace(kwargs={key: value for key, value in op.kwargs.items() if key != "out"})
    if name in POINTWISE or name in COMPARISONS:
        _pointwise(graph, name, op)
        if name in ("relu", "threshold_backward"):
            graph.rectified.add(op.out.buffer)
    elif name in LOWERINGS:
        _call(name, LOWERINGS[name], graph, op.out, *op.args, **op.kwargs)
    else:
        raise Unsupported(f"there is no native version of torch's {name}")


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
