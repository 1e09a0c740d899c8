"""Puts a recording's kernels into one LLVM module, behind one function that repeats them."""

from typing import NamedTuple

from rlexp.capture.fusion import fuse, plan_memory
from rlexp.capture.kernels import KernelWriter
from rlexp.capture.lowering import lower
from rlexp.capture.recorder import Recording
from rlexp.capture.tiling import ProductWriter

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
define i64 @run(ptr %table, i64 %times, ptr %until) nounwind {{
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


def write_module(recording: Recording, cpu: CPU) -> tuple[str, int]:
    """The module's text, and the bytes of scratch memory that it needs.

    `table` holds the address of each external buffer, and then that of the scratch memory.
    """
    kernels = fuse(lower(recording))
    stored = {buffer for kernel in kernels for buffer in kernel.loaded}
    writers = [
        ProductWriter(kernel, stored, cpu.lanes, cpu.registers)
        if kernel.product
        else KernelWriter(kernel, stored, cpu.lanes)
        for kernel in kernels
    ]
    functions: dict[str, int] = {}
    called = [functions.setdefault(writer.text(), len(functions)) for writer in writers]
    offsets, scratch_bytes = plan_memory([writer.parameters for writer in writers])
    externals = [buffer for buffer in recording.buffers.values() if buffer.external]
    slots = {buffer: slot for slot, buffer in enumerate(externals)}

    pointers, calls = [], []
    for slot in range(len(externals) + 1):
        pointers += [f"%slot{slot} = getelementptr ptr, ptr %table, i64 {slot}"]
        pointers += [f"%base{slot} = load ptr, ptr %slot{slot}"]
    for number, (writer, function) in enumerate(zip(writers, called, strict=True)):
        arguments = []
        for buffer, (_, offset) in writer.parameters.items():
            start = offsets.get(buffer, 0) + offset * buffer.dtype.itemsize
            name, base = f"%a{number}.{len(arguments)}", slots.get(buffer, len(externals))
            calls.append(f"{name} = getelementptr i8, ptr %base{base}, i64 {start}")
            arguments.append(f"ptr {name}")
        calls.append(f"%ok{number} = call i1 @kernel{function}({', '.join(arguments)})")
        calls.append(f"%valid{number + 1} = and i1 %valid{number}, %ok{number}")

    declarations, flush, restore = _X86 if cpu.triple.startswith("x86") else _ARM
    run = _RUN.format(
        flush=flush,
        restore=restore,
        pointers="\n".join(pointers),
        calls="\n".join(calls),
        last=len(writers),
    )
    intrinsics = sorted({line for writer in writers for line in writer.declarations})
    definitions = [
        f"define internal i1 @kernel{number}{text}" for text, number in functions.items()
    ]
    return "\n".join([declarations, *intrinsics, *definitions, run]), scratch_bytes
