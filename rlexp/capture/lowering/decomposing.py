"""Takes apart an op that has no lowering, by recording a version of it in simpler ops.

That happens only when compiling, on stand-ins for its tensors. So the call that a program is
checked against is torch's real op, and a run whose code is in the cache pays nothing for this.
"""

import inspect
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch.utils._pytree import tree_leaves, tree_map

from rlexp.capture.dispatcher import in_other_ops
from rlexp.capture.ir import Buffer, Op, Ref
from rlexp.capture.lowering.composites import COMPOSITES
from rlexp.capture.recorder import Recording

_DEPENDS_ON_VALUES = {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output}


def decompositions(op: Op, numbers: Iterator[int]) -> Iterator[Recording]:
    """Each way to write `op` with other ops. `numbers` are for the buffers in between."""
    for version in () if _DEPENDS_ON_VALUES & {*op.overload.tags} else _versions(op):
        try:
            parts = _recorded(version, op, numbers)
        except Exception:  # it doesn't cover this form of the op
            continue
        if not parts.problem:
            yield parts


def _versions(op: Op) -> Iterator[Callable[..., Any]]:
    """Ours, torch's in C++, and then torch's in Python, many of which have to import SymPy."""
    if composite := COMPOSITES.get(op.name.removesuffix("_")):
        yield composite
    # Of other ops, the C++ may hand raw memory to a library, where no recording sees it.
    is_plain = op.overload in decomposition_table or op.name.startswith("_foreach_")
    if is_plain and (general := in_other_ops(op.overload)):
        yield general
    if op.overload in decomposition_table:
        dtypes = {x.dtype for x in tree_leaves((op.args, op.out), _is_ref) if _is_ref(x)}
        if len({dtype for dtype in dtypes if dtype.is_floating_point}) == len(dtypes) == 1:
            # Its wrappers would have no types to promote, and they import torch's compiler.
            yield inspect.unwrap(decomposition_table[op.overload])
        yield decomposition_table[op.overload]
    if op.name.endswith("_") and not op.name.endswith("__"):
        yield getattr(torch.ops.aten, op.name[:-1], None)  # type: ignore[misc]


class _Parts(Recording):
    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op.namespace != "prims":
            return super().__torch_dispatch__(op, types, args, kwargs)
        with self:  # calling a primitive itself would import torch's compiler
            return op.impl_aten(*args, **(kwargs or {}))


def _is_ref(value: Any) -> bool:
    return isinstance(value, Ref)


def _recorded(version: Callable[..., Any], op: Op, numbers: Iterator[int]) -> Recording:
    parts, memories = _Parts(numbers), dict[Buffer, Tensor]()

    def stand_in(ref: Any) -> Any:
        if not _is_ref(ref):
            return ref
        if ref.buffer not in memories:
            memory = memories[ref.buffer] = _zeros(ref.buffer)
            parts.buffers[memory.untyped_storage()._cdata] = ref.buffer
        return memories[ref.buffer].as_strided(ref.shape, ref.strides, ref.offset)

    args, kwargs, out = tree_map(stand_in, (op.args, op.kwargs, op.out), is_leaf=_is_ref)
    with warnings.catch_warnings(action="ignore"), parts:
        results = version(*args, **kwargs)
        pairs = zip(tree_leaves(out), tree_leaves(results), strict=True) if op.out else ()
        for target, result in pairs:
            if target is not None and target.numel() and target is not result:
                target.copy_(result.detach().view(target.shape))
    if any(buffer.external and buffer not in memories for buffer in parts.buffers.values()):
        parts.problem = "it uses a tensor of its own"
    return parts


def _zeros(buffer: Buffer) -> Tensor:
    """NumPy's take no memory until they are written, and this may be a replay buffer."""
    return torch.from_numpy(np.zeros(buffer.size, str(buffer.dtype).removeprefix("torch.")))
