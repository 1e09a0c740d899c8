"""The loops of a matrix product: a tile of the result stays in registers for the whole sum.

Threads share out whole tiles, so the result is the same to the last bit for any number of them.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from math import prod

from rlexp.capture.codegen.emitter import Value, constant
from rlexp.capture.codegen.fusion import Kernel
from rlexp.capture.codegen.kernels import PART, KernelWriter, Point, merge_axes
from rlexp.capture.codegen.tile_plan import plans, whole_power
from rlexp.capture.ir import Access, Buffer

_LONG_STRIDE = 128  # elements; lines this far apart crowd a few cache sets
_WORTH_SHARING = 2_000_000  # cycles; waking a thread takes a tenth of this


class ProductWriter(KernelWriter):
    def __init__(
        self, kernel: Kernel, stored: Collection[Buffer], lanes: int, registers: int, threads: int
    ) -> None:
        assert kernel.product
        left, right, depth = kernel.product
        self.dtype, lanes = left.dtype, lanes * 4 // left.dtype.itemsize
        super().__init__(kernel, stored, lanes)
        kept = len(self.sizes)
        operands = [kernel.statements[0].access(ref, depth) for ref in (left, right)]
        others = self.memory_accesses()
        self.sizes += [size for size in depth if size > 1]
        self.axes = merge_axes(self.sizes, range(kept), [*operands, *others])
        self.depth = merge_axes(self.sizes, range(kept, len(self.sizes)), operands)
        sizes = ({axis: self.sizes[axis] for axis in axes} for axes in (self.axes, self.depth))
        self.plan = min(
            plans(operands, next(sizes), next(sizes), [*others.values()], lanes, registers)
        )
        self.vectors, self.numbers = operands[:: -1 if self.plan.vector_side else 1]
        self.threads = threads if self.plan.cycles > _WORTH_SHARING else 1

    def write_loops(self) -> None:
        """A strip is some columns of the result. All its tiles use one panel of `vectors`."""
        column, pitch = self.plan.column, self.plan.vectors * self.lanes
        others = [axis for axis in self.axes if axis not in (column, self.plan.row)]
        batches = [axis for axis in others if self.vectors.strides[axis]]
        strips = prod(self.sizes[axis] for axis in batches) * -(-self.sizes[column] // pitch)
        by_strip, turn = strips >= 2 * self.threads, self.variable(constant(0))
        with self.loops(Point({}, column, 1), batches) as batch:
            for start, width in self.tiles(self.sizes[column], pitch):
                with self._own_turn(turn, strips if by_strip else 0):
                    repeats = [axis for axis in others if axis not in batches]
                    self._strip(batch.at({column: start}, width), repeats, not by_strip)

    @contextmanager
    def _own_turn(self, turn: Value, turns: int) -> Iterator[None]:
        """Each thread takes one stretch of the `turns`. With 0, all threads take this one."""
        if self.threads == 1 or not turns:
            yield
            return
        number = self.current(turn)
        self.assign(turn, self.index(number, 1))
        owner = self.binary(
            "div", self.binary("mul", number, constant(self.threads)), constant(turns)
        )
        with self.only_if(self.binary("eq", owner, PART)):
            yield

    def _strip(self, strip: Point, repeats: list[int], shared: bool) -> None:
        row, height = self.plan.row, self.plan.height
        rows, times = self.sizes[row] if row >= 0 else 1, prod(self.sizes[axis] for axis in repeats)
        padded, panel = max(whole_power(strip.width), self.lanes), None
        far_apart = self.vectors.strides[self.depth[-1]] >= _LONG_STRIDE and rows * times >= 16
        ragged = self.vectors.strides[strip.axis] != 1 or strip.width < padded
        if rows * times > 1 and (ragged or far_apart):
            panel = self._pack(strip, padded)
        turn = self.variable(constant(0))
        with self.loops(strip, repeats) as repeat:
            for top, count in self.tiles(rows, height):
                with self._own_turn(turn, times * -(-rows // height) if shared else 0):
                    lines = [{row: self.index(top, i)} if row >= 0 else {} for i in range(count)]
                    self._tile(panel, [repeat.at(line) for line in lines], padded)

    def _steps(self) -> Iterator[Point]:
        """The loops of the sum. A convolution's short innermost one is written out."""
        *outer, last = self.depth
        unrolled = bool(outer) and self.sizes[last] <= 4
        with self.loops(Point({}, self.plan.column, 1), outer if unrolled else self.depth) as step:
            if unrolled:
                yield from (step.at({last: constant(i)}) for i in range(self.sizes[last]))
            else:
                yield step

    def _tile(self, panel: Access | None, lines: list[Point], padded: int) -> None:
        totals = [self.variable(self.splat(constant(0, self.dtype), padded)) for _ in lines]
        for step in self._steps():
            here = lines[0].at(step.indices)
            if panel:
                vector = self.read(panel, self._in_panel(here, padded))
            else:
                vector = self._resized(self.read(self.vectors, here), here.width, padded)
            for line, total in zip(lines, totals, strict=True):
                term = self.binary("mul", self.read(self.numbers, line.at(step.indices)), vector)
                self.assign(total, self.binary("add", self.current(total), term))
        for line, total in zip(lines, totals, strict=True):
            self.body(line, product=self._resized(self.current(total), padded, line.width))

    def _in_panel(self, point: Point, padded: int) -> Point:
        """Each thread has a panel of its own, along an extra, last axis."""
        return point.at({point.axis: constant(0), len(self.sizes): PART}, padded)

    def _pack(self, strip: Point, padded: int) -> Access:
        """Copy the strip's part of `vectors` into a dense panel, padded to whole vectors."""
        strides, size = [0] * len(self.sizes), self.plan.vectors * self.lanes
        for axis in reversed(self.depth):
            strides[axis], size = size, size * self.sizes[axis]
        strides[strip.axis] = 1
        buffer = Buffer(-id(self), self.dtype, size * self.threads, external=False)
        self.stored = {*self.stored, buffer}
        panel, (*outer, last) = Access(buffer, 0, (*strides, size)), self.depth
        crosswise = self.vectors.strides[last] == 1 and strip.width == padded >= 4
        with self.loops(strip, outer) as point:
            for start, count in self.tiles(self.sizes[last], 4 if crosswise else 1):
                lines = [point.at({last: self.index(start, i)}) for i in range(count)]
                if count == 4:
                    values = self._transposed(lines[0], last)
                else:
                    read = [self.read(self.vectors, line) for line in lines]
                    values = [self._resized(value, strip.width, padded) for value in read]
                for line, value in zip(lines, values, strict=True):
                    self.write(panel, self._in_panel(line, padded), value)
        return panel

    def _transposed(self, point: Point, along: int) -> list[Value]:
        """Four lines of the panel at once, by 4x4 transposes: the source runs the other way."""
        start, width = point.indices[point.axis], point.width
        starts = [point.indices | {point.axis: self.index(start, i)} for i in range(width)]
        runs = [
            self._resized(self.read(self.vectors, Point(at, along, 4)), 4, width) for at in starts
        ]
        joined = runs[:4]
        for block in range(4, width, 4):
            lanes = [width + i - block if block <= i < block + 4 else i for i in range(width)]
            joined = [self.shuffle(whole, lanes, runs[block + i]) for i, whole in enumerate(joined)]

        def mix(left: Value, right: Value, pattern: tuple[int, ...]) -> Value:
            lanes = [
                block + i % 4 + i // 4 * width for block in range(0, width, 4) for i in pattern
            ]
            return self.shuffle(left, lanes, right)

        a, b, c, d = joined
        halves = [(mix(a, b, zip_), mix(c, d, zip_)) for zip_ in ((0, 4, 1, 5), (2, 6, 3, 7))]
        return [mix(*half, pattern) for half in halves for pattern in ((0, 1, 4, 5), (2, 3, 6, 7))]

    def _resized(self, value: Value, width: int, new_width: int) -> Value:
        if width in (1, new_width):
            return self.splat(value, new_width)
        return self.shuffle(self.splat(value, width), [min(i, width) for i in range(new_width)])
