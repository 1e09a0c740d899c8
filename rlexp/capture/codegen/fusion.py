"""Groups statements into kernels that share their loops, and plans their scratch memory."""

from collections import defaultdict
from collections.abc import Iterable

from rlexp.capture.ir import Access, Buffer, Statement, Touch

_ALIGNMENT = 64


class Kernel:
    """Statements that run one after another at each point of the same loops."""

    def __init__(self, first: Statement) -> None:
        self.statements: list[Statement] = []
        self.sizes, self.product = first.sizes, first.product
        self.reduced: tuple[bool, ...] | None = None
        self.reads: dict[Buffer, list[Touch]] = defaultdict(list)
        self.writes: dict[Buffer, list[Touch]] = defaultdict(list)
        self.loaded: set[Buffer] = set()  # read from memory, not handed on in a register
        self.accesses: set[Access | None] = set()
        self.add(first)

    def add(self, statement: Statement) -> None:
        for read in statement.reads:
            buffer = read.ref.buffer
            if not read.access or all(read.access != w.access for w in self.writes.get(buffer, ())):
                self.loaded.add(buffer)
            self.reads[buffer].append(read)
        self.writes[statement.out.buffer].append(statement.write)
        self.accesses |= {touch.access for touch in (*statement.reads, statement.write)}
        self.reduced = statement.reduced or self.reduced
        self.statements.append(statement)

    def dependences(self, statement: Statement) -> list[tuple[Touch, Touch]]:
        write = statement.write
        pairs = [
            (t, w) for t in (*statement.reads, write) for w in self.writes.get(t.ref.buffer, ())
        ]
        pairs += [(write, read) for read in self.reads.get(write.ref.buffer, ())]
        return [(new, old) for new, old in pairs if new.ref.overlaps(old.ref)]

    def can_take(self, statement: Statement) -> bool:
        if statement.sizes != self.sizes or statement.product:
            return False
        if self.product:  # its tiles suit only what follows straight from the product
            return not (statement.reduce or statement.index) and bool(self.dependences(statement))
        return not statement.reduce or self.reduced in (None, statement.reduced)

    def shares_data_with(self, statement: Statement) -> bool:
        return not self.sizes or any(
            read.access in self.accesses and all(read.access.strides)
            for read in statement.reads
            if read.access
        )


def _without_dead(statements: list[Statement]) -> list[Statement]:
    needed: set[Buffer] = set()
    alive = []
    for statement in reversed(statements):
        if statement.is_check or statement.out.buffer.external or statement.out.buffer in needed:
            needed.update(read.ref.buffer for read in statement.reads)
            alive.append(statement)
    return alive[::-1]


def fuse(statements: list[Statement]) -> list[Kernel]:
    kernels: list[Kernel] = []
    for statement in _without_dead(statements):
        if home := _find_home(kernels, statement):
            home.add(statement)
        else:
            kernels.append(Kernel(statement))
    return kernels


def _find_home(kernels: list[Kernel], statement: Statement) -> Kernel | None:
    """The last kernel that the statement depends on, or else a later one with the same inputs."""
    home = None
    for kernel in reversed(kernels):
        if dependences := kernel.dependences(statement):
            pointwise = all(new.access and new.access == old.access for new, old in dependences)
            return kernel if pointwise and kernel.can_take(statement) else home
        if kernel.shares_data_with(statement) and kernel.can_take(statement):
            home = kernel
    return home


def plan_memory(uses: list[Iterable[Buffer]]) -> tuple[dict[Buffer, int], int]:
    """An offset for each temporary, and the total size. Reused memory stays in the cache."""
    last_use = {buffer: number for number, buffers in enumerate(uses) for buffer in buffers}
    offsets: dict[Buffer, int] = {}
    live: dict[Buffer, tuple[int, int]] = {}
    total = 0
    for number, buffers in enumerate(uses):
        for buffer in (b for b in buffers if not b.external and b not in offsets):
            # One spare line, so that buffers of the same size don't compete for cache sets.
            size = (buffer.size * buffer.dtype.itemsize // _ALIGNMENT + 1) * _ALIGNMENT
            start = 0
            for begin, end in sorted(live.values()):
                if start + size <= begin:
                    break
                start = end
            offsets[buffer], live[buffer] = start, (start, start + size)
            total = max(total, start + size)
        live = {buffer: span for buffer, span in live.items() if last_use[buffer] > number}
    return offsets, total
