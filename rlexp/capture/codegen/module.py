"""Puts a recording's kernels into one LLVM module, behind one function that repeats them."""

from typing import NamedTuple

from rlexp.capture.codegen.fusion import fuse, plan_memory
from rlexp.capture.codegen.kernels import KernelWriter
from rlexp.capture.codegen.tiling import ProductWriter
from rlexp.capture.lowering import lower
from rlexp.capture.recorder import Recording

# Adam's moments for dead units decay into denormals, which are slow. They are flushed to zero
# only during the call, because the same flag would change NumPy, and so the user's env.
_X86 = (
    "declare void @llvm.x86.sse.stmxcsr(ptr)\ndeclare void @llvm.x86.sse.ldmxcsr(ptr)",
    """%saved = alloca i32
    %mode = alloca i32
    call void @llvm.x86.sse.stmxcsr(ptr %saved)
    %old = load i32, ptr %saved
    %new = or i32 %old, 32832
    store i32 %new, ptr %mode
    call void @llvm.x86.sse.ldmxcsr(ptr %mode)""",
    "call void @llvm.x86.sse.ldmxcsr(ptr %saved)",
)
_ARM = (
    "declare i64 @llvm.aarch64.get.fpcr()\ndeclare void @llvm.aarch64.set.fpcr(i64)",
    """%old = call i64 @llvm.aarch64.get.fpcr()
    %new = or i64 %old, 16777216
    call void @llvm.aarch64.set.fpcr(i64 %new)""",
    "call void @llvm.aarch64.set.fpcr(i64 %old)",
)
# Returns how often it ran, or -1 after a bad index.
_RUN = """
define i64 @run{number}(ptr %table, i64 %times, ptr %until) nounwind {{
start:
    {flush}
    {pointers}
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
_Call = tuple[int, list[tuple[int, int]]]  # a kernel, and each argument's slot and offset


class CPU(NamedTuple):
    triple: str
    name: str
    features: str

    @property
    def lanes(self) -> int:
        flags = self.features.split(",")
        return 16 if "+avx512f" in flags else 8 if "+avx" in flags else 4

    @property
    def registers(self) -> int:
        return 16 if self.triple.startswith("x86") and self.lanes < 16 else 32


class Layout(NamedTuple):
    scratch_bytes: int
    threads: list[int]  # for each entry point: `run0`, `run1` and so on, to be called in turn


def write_module(recording: Recording, cpu: CPU, threads: int = 1) -> tuple[str, Layout]:
    """`table` holds the address of each external buffer, then that of the scratch memory, and
    then the thread's number. A kernel that threads share gets an entry point to itself."""
    kernels = fuse(lower(recording))
    stored = {buffer for kernel in kernels for buffer in kernel.loaded}
    writers = [
        ProductWriter(kernel, stored, cpu.lanes, cpu.registers, threads)
        if kernel.product
        else KernelWriter(kernel, stored, cpu.lanes)
        for kernel in kernels
    ]
    functions: dict[str, int] = {}
    called = [functions.setdefault(writer.text(), len(functions)) for writer in writers]
    offsets, scratch_bytes = plan_memory([writer.parameters for writer in writers])
    externals = [buffer for buffer in recording.buffers.values() if buffer.external]
    slots = {buffer: slot for slot, buffer in enumerate(externals)}

    stages: list[tuple[int, list[_Call]]] = [(1, [])]
    for writer, function in zip(writers, called, strict=True):
        if writer.threads > 1 or stages[-1][0] > 1:
            stages.append((writer.threads, []))
        arguments = [
            (slots.get(buffer, len(slots)), offsets.get(buffer, 0) + offset * buffer.dtype.itemsize)
            for buffer, (_, offset) in writer.parameters.items()
        ]
        stages[-1][1].append((function, arguments))

    declarations, flush, restore = _X86 if cpu.triple.startswith("x86") else _ARM
    parts = [declarations, *sorted({line for writer in writers for line in writer.declarations})]
    parts += [f"define internal i1 @kernel{number}{text}" for text, number in functions.items()]
    for number, (_, calls) in enumerate(stages):
        pointers, body = _pointer_lines(len(slots) + 1), _call_lines(calls)
        parts.append(
            _RUN.format(
                number=number,
                flush=flush,
                restore=restore,
                pointers=pointers,
                calls=body,
                last=len(calls),
            )
        )
    return "\n".join(parts), Layout(scratch_bytes, [threads for threads, _ in stages])


def _pointer_lines(count: int) -> str:
    lines = [
        f"%slot{slot} = getelementptr ptr, ptr %table, i64 {slot}" for slot in range(count + 1)
    ]
    lines += [f"%base{slot} = load ptr, ptr %slot{slot}" for slot in range(count)]
    return "\n".join([*lines, f"%part = load i64, ptr %slot{count}"])


def _call_lines(calls: list[_Call]) -> str:
    lines = []
    for n, (function, arguments) in enumerate(calls):
        for i, (slot, offset) in enumerate(arguments):
            lines.append(f"%a{n}.{i} = getelementptr i8, ptr %base{slot}, i64 {offset}")
        pointers = "".join(f", ptr %a{n}.{i}" for i in range(len(arguments)))
        lines.append(f"%ok{n} = call i1 @kernel{function}(i64 %part{pointers})")
        lines.append(f"%valid{n + 1} = and i1 %valid{n}, %ok{n}")
    return "\n".join(lines)
