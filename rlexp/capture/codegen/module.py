"""Puts a recording's kernels into one LLVM module, behind one function that repeats them."""

from typing import NamedTuple

from rlexp.capture.codegen.cpu import CPU
from rlexp.capture.codegen.fusion import fuse, plan_memory
from rlexp.capture.codegen.kernels import KernelWriter
from rlexp.capture.codegen.sparse import SparseWriter
from rlexp.capture.codegen.tiling import PANEL, ProductWriter
from rlexp.capture.lowering import lower
from rlexp.capture.recorder import Recording

# In cycles, as estimated from sizes.
_SMALLEST_PIECE = 8_000  # that is handed to a thread
_WORTH_SHARING = 300_000  # in one call; waking a thread takes a part of this

# Returns how often it ran, or -1 after a bad index.
_RUN = """
define i64 @run(ptr %table, i64 %times, ptr %until, ptr %board) nounwind {{
start:
    {flush}
    br label %again
again:
    %done = phi i64 [0, %start], [%count, %again]
    %valid0 = and i1 true, true
    {calls}
    %count = add i64 %done, 1
    %flag = load i8, ptr %until
    %unflagged = icmp eq i8 %flag, 0
    %unfinished = icmp slt i64 %count, %times
    %wanted = and i1 %unflagged, %unfinished
    %more = and i1 %wanted, %valid{last}
    br i1 %more, label %again, label %end
end:
    {restore}
    %result = select i1 %valid{last}, i64 %count, i64 -1
    ret i64 %result
}}
"""
_SHARE = """
define internal i1 @share(ptr %board, ptr %part, ptr %table, i64 %steps, i64 %most) nounwind {
    %is.alone = icmp eq ptr %board, null
    br i1 %is.alone, label %alone, label %together
alone:
    %whole = call i1 %part(ptr %table, i64 0, i64 %steps, i64 0)
    ret i1 %whole
together:
    %lead = load ptr, ptr %board
    %joint = call i1 %lead(ptr %board, ptr %part, ptr %table, i64 %steps, i64 %most)
    ret i1 %joint
}
"""
_PART = """
define internal i1 @part{n}(ptr %table, i64 %from, i64 %to, i64 %thread) nounwind {{
    {call}
    ret i1 %ok{n}
}}
"""


class Layout(NamedTuple):
    scratch_bytes: int
    panel_bytes: int  # more of it, for each thread
    threads: int  # the most that it can use


def write_module(recording: Recording, cpu: CPU) -> tuple[str, Layout]:
    """`table` holds the address of each external buffer, and then that of the scratch memory.
    The code is the same for any number of threads, and so is each bit of the result."""
    kernels = fuse(lower(recording, cpu.skips_zeros))
    stored = {buffer for kernel in kernels for buffer in kernel.loaded}
    writers = [
        (SparseWriter if kernel.product.sparse else ProductWriter)(
            kernel, stored, cpu.lanes, cpu.registers
        )
        if kernel.product
        else KernelWriter(kernel, stored, cpu.lanes)
        for kernel in kernels
    ]
    large = [writer for writer in writers if writer.cycles >= 2 * _SMALLEST_PIECE]
    for writer in large if sum(writer.cycles for writer in large) >= _WORTH_SHARING else ():
        writer.share(int(writer.cycles // _SMALLEST_PIECE))
    functions: dict[str, int] = {}
    called = [functions.setdefault(writer.text(), len(functions)) for writer in writers]
    offsets, scratch_bytes = plan_memory(
        [[b for b in writer.parameters if b.number != PANEL] for writer in writers]
    )
    panel_bytes = max((writer.panel_bytes for writer in writers), default=0)
    externals = [buffer for buffer in recording.buffers.values() if buffer.external]
    slots = {buffer: slot for slot, buffer in enumerate(externals)}

    parts = [
        cpu.dialect.declarations,
        *sorted({d for writer in writers for d in writer.declarations}),
    ]
    parts += [f"define internal i1 @kernel{number}{text}" for text, number in functions.items()]
    calls = []
    for n, (writer, function) in enumerate(zip(writers, called, strict=True)):
        lines, arguments = [], ["i64 %from", "i64 %to"] if writer.split else []
        for i, (buffer, (_, offset)) in enumerate(writer.parameters.items()):
            name, start = f"%a{n}.{i}", offsets.get(buffer, scratch_bytes * (buffer not in slots))
            thread = "%thread" if writer.split and buffer.number == PANEL else "0"
            lines += [
                f"{name}.slot = getelementptr ptr, ptr %table, i64 {slots.get(buffer, len(slots))}",
                f"{name}.base = load ptr, ptr {name}.slot",
                f"{name} = getelementptr [{panel_bytes} x i8], ptr {name}.base, i64 {thread}, "
                f"i64 {start + offset * buffer.dtype.itemsize}",
            ]
            arguments.append(f"ptr {name}")
        lines.append(f"%ok{n} = call i1 @kernel{function}({', '.join(arguments)})")
        if split := writer.split:
            parts.append(_PART.format(n=n, call="\n".join(lines)))
            sizes = f"i64 {split.steps}, i64 {split.pieces}"
            lines = [f"%ok{n} = call i1 @share(ptr %board, ptr @part{n}, ptr %table, {sizes})"]
        calls += [*lines, f"%valid{n + 1} = and i1 %valid{n}, %ok{n}"]
    threads = max((writer.split.pieces for writer in writers if writer.split), default=1)
    parts += [_SHARE] * (threads > 1)
    parts.append(_RUN.format(calls="\n".join(calls), last=len(writers), **cpu.dialect._asdict()))
    return "\n".join(parts), Layout(scratch_bytes, panel_bytes, threads)
