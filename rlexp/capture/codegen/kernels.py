"""The loops of a kernel: one axis runs across vector lanes, and the others are plain loops."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial, reduce
from math import prod
from typing import Any, NamedTuple

import torch

from rlexp.capture.codegen.emitter import (
    FROM,
    TO,
    Emitter,
    Value,
    constant,
    identity,
    powers_of_two,
)
from rlexp.capture.codegen.fusion import Kernel
from rlexp.capture.ir import Access, Buffer, Expr, Statement, contiguous

_ENOUGH_STEPS = 8  # of a loop, for threads to share it evenly
_MEMORY_CYCLES = 0.1  # to load or store one number
_UNROLL = 4  # vectors at a time in a light loop, which hides the latency of each


class Split(NamedTuple):
    """The loop whose steps threads share out."""

    axis: int
    steps: int
    pieces: int  # the most that it is worth cutting them into


class Point(NamedTuple):
    """Where the loops stand: `width` neighbours along `axis`."""

    indices: dict[int, Value]
    axis: int
    width: int

    def at(self, indices: dict[int, Value], width: int | None = None) -> "Point":
        return Point(self.indices | indices, self.axis, width or self.width)


def merge_axes(sizes: list[int], axes: Sequence[int], accesses: Collection[Access]) -> list[int]:
    """Fold each axis into the next where all accesses run straight on. Returns those left."""
    left: list[int] = []
    for axis in axes:
        if left and all(a.strides[left[-1]] == a.strides[axis] * sizes[axis] for a in accesses):
            sizes[axis] *= sizes[left.pop()]
        left.append(axis)
    return left


class KernelWriter(Emitter):
    split: Split | None = None
    panel_bytes = 0

    def __init__(self, kernel: Kernel, stored: Collection[Buffer], lanes: int) -> None:
        super().__init__()
        self.kernel, self.stored, self.lanes = kernel, stored, lanes
        self.sizes = list(kernel.sizes)
        self.scans = any(statement.scan is not None for statement in kernel.statements)
        self.parameters: dict[Buffer, tuple[str, int]] = {}  # a name, and the offset it points at
        self.valid = self.variable(constant(True, torch.bool))
        self.cycles = self.plan_loops()

    def text(self) -> str:
        """The function without its name, so that equal kernels can be compiled once."""
        self.write_loops()
        self.lines.append(f"ret {self.current(self.valid)}")
        parameters = [str(FROM), str(TO)] if self.split else []
        parameters += [f"ptr noalias {name}" for name, _ in self.parameters.values()]
        head = f"({', '.join(parameters)}) noinline nounwind {{"
        return "\n".join([head, *self.variables, *self.lines, "}"])

    def share(self, pieces: int) -> None:
        """Let threads share the outermost loop that is long enough, or else the longest."""
        loops = self.independent_loops()
        axis = max(loops, key=lambda axis: min(loops[axis], pieces, _ENOUGH_STEPS), default=-1)
        if loops.get(axis, 0) > 1:
            self.split = Split(axis, loops[axis], min(loops[axis], pieces))

    def is_shared(self, axis: int) -> bool:
        return self.split is not None and axis == self.split.axis

    def independent_loops(self) -> dict[int, int]:
        """From the outermost, the steps of each loop in which no two write to the same place."""
        loops = {axis: self.sizes[axis] for axis in self.outer}
        if self.axis >= 0 and not self.reduced[self.axis]:
            loops[self.axis] = self.sizes[self.axis] // self.width
        for s in self.kernel.statements:
            if s.index and s.index.op != "const":
                return {}
            if s.index:  # its windows overlap, though perhaps not along the axis of the batch
                strides = s.access(s.out).strides
                reach = sum(abs(step) * (n - 1) for step, n in zip(strides, s.sizes, strict=True))
                loops = {
                    axis: steps
                    for axis, steps in loops.items()
                    if reach < strides[axis] * self.sizes[axis] and axis != self.axis
                }
        return loops

    def in_memory(self, buffer: Buffer | None) -> bool:
        return buffer is None or buffer.external or buffer in self.stored

    def memory_accesses(self) -> dict[Access, set[int]]:
        """Each access that isn't just a register, with the axes along which it has to gather."""
        found: dict[Access, set[int]] = {}
        for s in self.kernel.statements:
            uses = [(n.data, n.args[0] if n.args else None) for n in s.nodes if n.op == "load"]
            for ref, index in [*uses, (s.out, s.index)]:
                walks = (
                    [s.access(n.data) for n in index.nodes(set()) if n.op == "load"]
                    if index
                    else []
                )
                scattered = {i for walk in walks for i, stride in enumerate(walk.strides) if stride}
                scattered |= {
                    i for i, stride in enumerate(s.access(ref).strides) if stride not in (0, 1)
                }
                if self.in_memory(ref.buffer):
                    found.setdefault(s.access(ref), set()).update(scattered if ref.buffer else ())
        return found

    @contextmanager
    def loops(self, point: Point, axes: Sequence[int]) -> Iterator[Point]:
        with ExitStack() as stack:
            loops = {axis: self.loop(self.sizes[axis], 1, self.is_shared(axis)) for axis in axes}
            yield point.at({axis: stack.enter_context(loop) for axis, loop in loops.items()})

    def plan_loops(self) -> float:
        """Returns an estimate of the cycles that they take."""
        accesses, reduced = self.memory_accesses(), self.kernel.reduced or [False] * len(self.sizes)
        order = sorted(
            range(len(self.sizes)), key=lambda i: -sum(abs(a.strides[i]) for a in accesses)
        )
        # This walk keeps an axis that is reduced from being folded into one that isn't.
        walk = contiguous(None, [1 if r else n for r, n in zip(reduced, self.sizes, strict=True)])
        apart = Access(None, 0, walk.strides_over(self.sizes))
        axes = merge_axes(self.sizes, order, [*accesses, apart] if self.scans else accesses)
        work = sum(len(statement.nodes) for statement in self.kernel.statements)
        gathers = {axis: sum(axis in scattered for scattered in accesses.values()) for axis in axes}

        def cost(axis: int) -> float:
            vectors = -(-self.sizes[axis] // self.lanes)
            return (vectors * work / 2 + 8 * reduced[axis]) / self.sizes[axis] + 1.5 * gathers[axis]

        across = [axis for axis in axes if not (self.scans and reduced[axis])]
        self.reduced, self.axis = reduced, min(reversed(across), key=cost, default=-1)
        self.outer = [i for i in axes if i != self.axis and not reduced[i]]
        self.inner = [i for i in axes if i != self.axis and reduced[i]]
        if not across:
            return 0
        light = not gathers[self.axis] and work <= (32 if self.kernel.reduced else 8)
        self.width = self.lanes * (_UNROLL if light else 1)
        return (cost(self.axis) + _MEMORY_CYCLES * len(accesses)) * prod(self.kernel.sizes)

    def write_loops(self) -> None:
        with self.loops(Point({}, self.axis, 1), self.outer) as point:
            if self.axis < 0:
                self._finish(point, self.inner)
            elif self.reduced[self.axis]:
                self._reduce_lanes(point, self.inner, self.width)
            else:
                self._keep_lanes(point, self.inner, self.width)

    def _totals(self, width: int) -> dict[Statement, Any]:
        reductions = [s for s in self.kernel.statements if s.reduce]
        starts = [self.splat(identity(str(s.reduce), s.out.dtype), width) for s in reductions]
        return dict(zip(reductions, map(self.variable, starts), strict=True))

    def _keep_lanes(self, point: Point, inner: list[int], tile: int) -> None:
        size, shared = self.sizes[point.axis], self.is_shared(point.axis)
        for start, width in self.tiles(size, tile, bool(inner), shared):
            self._finish(point.at({point.axis: start}, width), inner)

    def _finish(self, point: Point, inner: list[int]) -> None:
        """All of the work on these lanes."""
        totals = self._totals(point.width)
        with self.loops(point, inner) as inside:
            self.body(inside, totals)
        for statement, total in totals.items():
            if statement.scan is None:
                self.write(statement.access(statement.out), point, self.current(total))

    def _reduce_lanes(self, point: Point, inner: list[int], tile: int) -> None:
        size = self.sizes[point.axis]
        widths = [tile] * (size >= tile) + powers_of_two(size % tile)
        totals = {width: self._totals(width) for width in widths}
        with self.loops(point, inner) as inside:
            for start, width in self.tiles(size, tile, powers=True):
                self.body(inside.at({point.axis: start}, width), totals[width])
        for statement in totals[widths[0]]:
            kind = str(statement.reduce)
            parts = [self.across_lanes(kind, self.current(t[statement])) for t in totals.values()]
            total = reduce(partial(self.binary, kind), parts)
            self.write(statement.access(statement.out), point, total)

    def body(self, point: Point, totals: Any = None, product: Value | None = None) -> None:
        """Every statement, at one point. What one stores, the next takes from a register."""
        registers: dict[Access, Value] = {}
        for statement in self.kernel.statements:
            done: dict[Any, Any] = {"product": product}
            value = self._evaluate(statement.value, statement, point, registers, done)
            access = statement.access(statement.out)
            if statement.reduce:
                total = totals[statement]
                self.assign(total, self.binary(statement.reduce, self.current(total), value))
                if statement.scan is not None:
                    self.write(access, point, self.current(total))
            elif statement.index:
                index = self._evaluate(statement.index, statement, point, registers, done)
                self.write(access, point, value, index, statement.accumulate)
            else:
                registers[access] = value
        for access, value in registers.items():
            self.write(access, point, value)

    def _evaluate(
        self, node: Expr, statement: Statement, point: Point, registers: dict, done: dict
    ) -> Value:
        if id(node) in done:
            return done[id(node)]
        needed = node.args[:2] if node.op == "rarely" else node.args
        args = [self._evaluate(arg, statement, point, registers, done) for arg in needed]
        match node.op:
            case "const":
                value = constant(node.data, node.dtype)
            case "product":
                value = done["product"]
            case "load":
                access = statement.access(node.data)
                value = (not args and registers.get(access)) or self.read(access, point, *args)
            case "cast" | "bitcast":
                value = self.cast(args[0], node.dtype, "bitcast" if node.op == "bitcast" else None)
            case "select":
                value = self.select(*args)
            case "rarely":
                result = self.variable(args[1])
                with self.only_if(self.across_lanes("max", args[0])):
                    rare = self._evaluate(node.args[2], statement, point, registers, {**done})
                    self.assign(result, self.select(args[0], rare, args[1]))
                value = self.current(result)
            case "call":
                value = self.function(node.data, *args)
            case "c":
                value = self.c_function(node.data, *args)
            case "require":
                everywhere = self.across_lanes("min", value := args[0])
                self.assign(self.valid, self.binary("and", self.current(self.valid), everywhere))
            case _:
                value = self.binary(node.op, *args)
        done[id(node)] = value
        return value

    def locate(self, access: Access, point: Point) -> tuple[str, Value, int]:
        """The pointer, the first lane's position from there, and the stride between lanes."""
        name, base = "", 0
        if access.buffer:
            parameter = f"%p{len(self.parameters)}", access.offset
            name, base = self.parameters.setdefault(access.buffer, parameter)
        terms = [(index, access.strides[axis]) for axis, index in point.indices.items()]
        stride = access.strides[point.axis] if point.width > 1 else 0
        return name, self.index(constant(access.offset - base), 0, terms), stride

    def _lane_positions(
        self, first: Value, stride: int, width: int, index: Value | None
    ) -> list[Value]:
        return [
            self.index(first, lane * stride, [(self.lane(index, lane), 1)] if index else [])
            for lane in range(width)
        ]

    def read(self, access: Access, point: Point, index: Value | None = None) -> Value:
        name, first, stride = self.locate(access, point)
        if not access.buffer:
            steps = self.vector(
                [constant(lane * stride) for lane in range(point.width)], point.width
            )
            return self.binary("add", first, steps) if stride else first
        dtype = access.buffer.dtype
        if stride in (0, 1) and not (index and index.width > 1):
            [position] = self._lane_positions(first, 0, 1, index)
            return self.load(name, dtype, position, point.width if stride else 1)
        positions = self._lane_positions(first, stride, point.width, index)
        return self.vector([self.load(name, dtype, at) for at in positions], point.width)

    def write(
        self,
        access: Access,
        point: Point,
        value: Value,
        index: Value | None = None,
        add: bool = False,
    ) -> None:
        if not self.in_memory(access.buffer):
            return
        name, first, stride = self.locate(access, point)
        together = stride == 1 and not (index and index.width > 1)
        positions = self._lane_positions(first, stride, 1 if together else point.width, index)
        for lane, position in enumerate(positions):
            part = self.splat(value, point.width) if together else self.lane(value, lane)
            if add:
                part = self.binary("add", self.load(name, part.dtype, position, part.width), part)
            self.store(name, position, part)
