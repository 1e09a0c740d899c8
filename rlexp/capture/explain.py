"""With RLEXP_EXPLAIN=1, prints what each captured function compiled to. 2 lists it all."""

import os
import sys
import timeit
from collections import Counter

from rlexp.capture.codegen.fusion import Kernel, fuse
from rlexp.capture.ir import Op, Ref
from rlexp.capture.llvm import host
from rlexp.capture.lowering import lower
from rlexp.capture.native import Program


def explain(name: str, program: Program) -> None:
    if (level := os.environ.get("RLEXP_EXPLAIN", "0")) in ("", "0"):
        return
    ops, kernels = program.recording.ops, fuse(lower(program.recording, host().skips_zeros))
    counts = Counter(op.name for op in ops).most_common()
    lines = [f"{name}: {len(ops)} ops in {len(kernels)} kernels, {_time(program):.1f} us a call"]
    lines.append("  ops: " + ", ".join(f"{op} x{count}" for op, count in counts))
    lines += [f"    {_op(op)}" for op in ops if level == "2"]
    shown = [(n, kernel) for n, kernel in enumerate(kernels) if kernel.product or level == "2"]
    lines += [f"  kernel {number}: {_kernel(kernel)}" for number, kernel in shown]
    print("\n".join(lines), file=sys.stderr)


def _time(program: Program) -> float:
    """The quickest of a few calls on the recorded call's inputs, which leave no trace."""
    writes = program.recording.writes
    seconds = timeit.repeat(lambda: program.run(1, None), writes.undo, repeat=5, number=1)
    return min(seconds) * 1e6


def _shape(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape)) or "scalar"


def _op(op: Op) -> str:
    shapes = (_shape(arg.shape) for arg in op.args if isinstance(arg, Ref))
    return f"{op.name}({', '.join(shapes)})"


def _kernel(kernel: Kernel) -> str:
    kind = "reduction" if kernel.reduced else "map"
    if kernel.product:
        kind = f"{'sparse ' * kernel.product.sparse}product over {_shape(kernel.product.depth)}"
    return f"{kind}, {_shape(kernel.sizes)}, {len(kernel.statements)} fused"
