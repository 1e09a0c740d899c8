"""The loops of a matrix product: a tile of the result stays in registers for the whole sum."""

from collections.abc import Collection, Iterator
from math import prod

from rlexp.capture.codegen.emitter import Value, constant
from rlexp.capture.codegen.fusion import Kernel
from rlexp.capture.codegen.kernels import KernelWriter, Point, merge_axes
from rlexp.capture.codegen.tile_plan import BOTH, plans, whole_power
from rlexp.capture.ir import Access, Buffer

PANEL = -1  # the number of the buffer that each thread has to itself
_LONG_BODY = 20  # nodes
_LONG_STRIDE = 128  # elements; lines this far apart crowd a few cache sets


class ProductWriter(KernelWriter):
    def __init__(
        self, kernel: Kernel, stored: Collection[Buffer], lanes: int, registers: int
    ) -> None:
        assert kernel.product
        self.product, self.registers = kernel.product, registers
        self.dtype = self.product.left.dtype
        super().__init__(kernel, stored, lanes * 4 // self.dtype.itemsize)

    def plan_loops(self) -> float:
        left, right, depth, _ = self.product
        kept = len(self.sizes)
        operands = [self.kernel.statements[0].access(ref, depth) for ref in (left, right)]
        others = self.memory_accesses()
        self.sizes += [size for size in depth if size > 1]
        axes = merge_axes(self.sizes, range(kept), [*operands, *others])
        self.depth = merge_axes(self.sizes, range(kept, len(self.sizes)), operands)
        sizes = ({axis: self.sizes[axis] for axis in group} for group in (axes, self.depth))
        self.plan = plan = min(
            plans(
                operands, next(sizes), next(sizes), [*others.values()], self.lanes, self.registers
            )
        )
        self.vectors, self.numbers = operands[:: -1 if plan.vector_side else 1]
        self.width = plan.vectors * self.lanes
        if plan.vector_side == BOTH:
            self.numbers, self.vectors = operands[:: -1 if operands[0].strides[plan.column] else 1]
            self.width = plan.vectors
        rest = [axis for axis in axes if axis not in (plan.column, plan.row)]
        self.batches = [axis for axis in rest if self.vectors.strides[axis]]
        self.repeats = [axis for axis in rest if axis not in self.batches]
        return plan.cycles

    def independent_loops(self) -> dict[int, int]:
        tiles = {self.plan.column: self.width, self.plan.row: self.plan.height}
        axes = (*self.batches, self.plan.column, *self.repeats, self.plan.row)
        return {axis: self.sizes[axis] // tiles.get(axis, 1) for axis in axes if axis >= 0}

    def write_loops(self) -> None:
        """A strip is some columns of the result. All its tiles use one panel of `vectors`."""
        column = self.plan.column
        with self.loops(Point({}, column, 1), self.batches) as batch:
            shared = self.is_shared(column)
            for start, width in self.tiles(self.sizes[column], self.width, shared=shared):
                self._strip(batch.at({column: start}, width))

    def _strip(self, strip: Point) -> None:
        row, height, repeats = self.plan.row, self.plan.height, self.repeats
        rows, times = self.sizes[row] if row >= 0 else 1, prod(self.sizes[axis] for axis in repeats)
        padded, panel = max(whole_power(strip.width), self.lanes), None
        far_apart = self.vectors.strides[self.depth[-1]] >= _LONG_STRIDE and rows * times >= 16
        ragged = self.vectors.strides[strip.axis] != 1 or strip.width < padded
        if rows * times > 1 and (ragged or far_apart) and self.plan.vector_side != BOTH:
            panel = self._pack(strip, padded)
        with self.loops(strip, repeats) as repeat:
            for top, count in self.tiles(rows, height, shared=self.is_shared(row)):
                lines = [{row: self.index(top, i)} if row >= 0 else {} for i in range(count)]
                if self.plan.vector_side == BOTH:
                    self._dot_tile([repeat.at(line) for line in lines])
                else:
                    self._tile(panel, [repeat.at(line) for line in lines], padded)

    def _dot_tile(self, lines: list[Point]) -> None:
        [summed], column, first = self.depth, self.plan.column, lines[0]
        columns = [{column: self.index(first.indices[column], i)} for i in range(first.width)]
        zeros = self.splat(constant(0, self.dtype), self.lanes)
        totals = [[self.variable(zeros) for _ in columns] for _ in lines]
        with self.loop(self.sizes[summed], self.lanes) as step:

            def run(operand: Access, indices: dict[int, Value]) -> Value:
                return self.read(operand, Point(indices | {summed: step}, summed, self.lanes))

            lefts = [run(self.numbers, line.indices) for line in lines]
            for at, places in zip(columns, zip(*totals, strict=True), strict=True):
                right = run(self.vectors, first.indices | at)
                for left, total in zip(lefts, places, strict=True):
                    self.assign(total, self.function("fmuladd", left, right, self.current(total)))
        self._follow_up(lines, [self._sums([*map(self.current, row)]) for row in totals])

    def _sums(self, vectors: list[Value]) -> Value:
        """The sum of the lanes of each of up to four vectors, as one vector."""

        def pairs(left: Value, right: Value) -> Value:
            halves = (self._mixed(left, right, (i, i + 2, i + 4, i + 6)) for i in (0, 1))
            return self.binary("add", *halves)

        low = pairs(vectors[0], vectors[:2][-1])
        sums = pairs(low, pairs(vectors[2], vectors[-1]) if len(vectors) > 2 else low)
        while (half := sums.width // 2) >= 4:
            halves = (self.shuffle(sums, range(start, start + half)) for start in (0, half))
            sums = self.binary("add", *halves)
        return self._resized(sums, 4, len(vectors))

    def _mixed(self, left: Value, right: Value, pattern: tuple[int, ...]) -> Value:
        """In each block of four lanes, those of `pattern`, where 4 to 7 are from the right."""
        width = left.width
        lanes = [block + i % 4 + i // 4 * width for block in range(0, width, 4) for i in pattern]
        return self.shuffle(left, lanes, right)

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
                number = self.read(self.numbers, line.at(step.indices))
                self.assign(total, self.function("fmuladd", number, vector, self.current(total)))
        self._follow_up(
            lines, [self._resized(self.current(t), padded, lines[0].width) for t in totals]
        )

    def _follow_up(self, lines: list[Point], products: list[Value]) -> None:
        """What follows from the product. If that is long, it is written once, in a loop."""
        if len(lines) == 1 or sum(len(s.nodes) for s in self.kernel.statements) < _LONG_BODY:
            for line, product in zip(lines, products, strict=True):
                self.body(line, product=product)
            return
        row, first, width = self.plan.row, lines[0], lines[0].width
        kept = self.array(self.dtype, len(lines) * width)
        for number, product in enumerate(products):
            self.store(kept, constant(number * width), product)
        with self.loop(len(lines)) as step:
            product = self.load(
                kept, self.dtype, self.index(constant(0), 0, [(step, width)]), width
            )
            self.body(
                first.at({row: self.index(first.indices[row], 0, [(step, 1)])}), product=product
            )

    def _in_panel(self, point: Point, padded: int) -> Point:
        return point.at({point.axis: constant(0)}, padded)

    def _pack(self, strip: Point, padded: int) -> Access:
        """Copy the strip's part of `vectors` into a dense panel, padded to whole vectors."""
        strides, size = [0] * len(self.sizes), self.width
        for axis in reversed(self.depth):
            strides[axis], size = size, size * self.sizes[axis]
        strides[strip.axis] = 1
        buffer = Buffer(PANEL, self.dtype, size, external=False)
        self.panel_bytes = -(-size * self.dtype.itemsize // 128) * 128
        self.stored = {*self.stored, buffer}
        panel, (*outer, last) = Access(buffer, 0, (*strides,)), self.depth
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
        (a, b, c, d), mix = joined, self._mixed
        halves = [(mix(a, b, zip_), mix(c, d, zip_)) for zip_ in ((0, 4, 1, 5), (2, 6, 3, 7))]
        return [mix(*half, pattern) for half in halves for pattern in ((0, 1, 4, 5), (2, 3, 6, 7))]

    def _resized(self, value: Value, width: int, new_width: int) -> Value:
        if width in (1, new_width):
            return self.splat(value, new_width)
        return self.shuffle(self.splat(value, width), [min(i, width) for i in range(new_width)])
