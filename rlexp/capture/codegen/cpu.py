"""What differs from one kind of CPU to another."""

from typing import NamedTuple


class Dialect(NamedTuple):
    """Pieces of LLVM's language."""

    declarations: str
    flush: str  # denormals to zero, from here on
    restore: str
    pause: str  # in a loop that waits


# Adam's moments for dead units decay into denormals, which are slow. They are flushed to zero
# only during the call, because the same flag would change NumPy, and so the user's env.
_X86 = Dialect(
    """declare void @llvm.x86.sse.stmxcsr(ptr)
    declare void @llvm.x86.sse.ldmxcsr(ptr)
    declare void @llvm.x86.sse2.pause()""",
    """%saved = alloca i32
    %mode = alloca i32
    call void @llvm.x86.sse.stmxcsr(ptr %saved)
    %old = load i32, ptr %saved
    %new = or i32 %old, 32832
    store i32 %new, ptr %mode
    call void @llvm.x86.sse.ldmxcsr(ptr %mode)""",
    "call void @llvm.x86.sse.ldmxcsr(ptr %saved)",
    "call void @llvm.x86.sse2.pause()",
)
_ARM = Dialect(
    """declare i64 @llvm.aarch64.get.fpcr()
    declare void @llvm.aarch64.set.fpcr(i64)
    declare void @llvm.aarch64.isb(i32)""",
    """%old = call i64 @llvm.aarch64.get.fpcr()
    %new = or i64 %old, 16777216
    call void @llvm.aarch64.set.fpcr(i64 %new)""",
    "call void @llvm.aarch64.set.fpcr(i64 %old)",
    "call void @llvm.aarch64.isb(i32 15)",
)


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

    @property
    def skips_zeros(self) -> bool:
        """Sparse products are laid out for AVX2's registers and caches."""
        return self.lanes == 8

    @property
    def dialect(self) -> Dialect:
        return _X86 if self.triple.startswith("x86") else _ARM
