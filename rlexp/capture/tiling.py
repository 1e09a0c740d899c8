"""The loops of a matrix product: a tile of the result stays in registers for the whole sum.

One operand is read in vectors along the tile's columns, the other number by number for its rows.
Sizes alone decide every choice here, never timings, so that runs repeat.
"""

from collections.abc import Collection, Iterator
from itertools import product as combinations
from math import prod

import torch

from rlexp.capture.emitter import Value, constant
from rlexp.capture.fusion import Kernel
from rlexp.capture.ir import Access, Buffer
from rlexp.capture.kernels import KernelWriter, Point, merge_axes

_FMA_LATENCY = 4  # cycles; two issue in each
_LONG_STRIDE = 128  # elements; rows this far apart crowd a few cache sets


def _parts(size: int, tile: int) -> list[tuple[int, int]]:
    """How many tiles there are of which size."""
    return [
        (count, part) for count, part in ((size // tile, tile), (1, size % tile)) if count * part
    ]


def _whole_power(count: int) -> int:
    return 1 << (count - 1).bit_length()


def _best_tile(rows: int, vectors: int, registers: int) -> tuple[float, int, int]:
    """The cycles for one step of the sum over all rows and vectors, and the tile's two sides."""
    return min(
        (
            sum(
                m * n * (max(h * _whole_power(w) / 2, _FMA_LATENCY) + (h + w) / 8)
                for (m, h), (n, w) in combinations(_parts(rows, height), _parts(vectors, width))
            ),
            height,
            width,
        )
        for height, width in combinations(range(1, min(rows, 12) + 1), (1, 2, 4, 8))
        if (height + (height > 1)) * width < registers
    )


class ProductWriter(KernelWriter):
    def __init__(
        self, kernel: Kernel, stored: Collection[Buffer], lanes: int, registers: int
    ) -> None:
        super().__init__(kernel, stored, lanes)
        assert kernel.product
        left, right, depth = kernel.product
        self.registers, kept = registers, range(len(self.sizes))
        self.operands = [kernel.statements[0].access(ref, depth) for ref in (left, right)]
        self.sizes += [size for size in depth if size > 1]
        self.results = self.memory_accesses()
        self.axes = merge_axes(self.sizes, kept, [*self.operands, *self.results])
        self.depth = merge_axes(self.sizes, range(len(kept), len(self.sizes)), self.operands)

    def _plans(self) -> Iterator[tuple[float, int, int, int, int, int]]:
        """Estimated cycles, the vector operand, the column and row axes, and the tile's sides."""
        depth = prod(self.sizes[axis] for axis in self.depth)
        points = prod(self.sizes[axis] for axis in self.axes)
        for side, column in combinations((0, 1), self.axes):
            vectors, numbers = self.operands[side], self.operands[1 - side]
            if numbers.strides[column]:
                continue
            row_axes = [axis for axis in self.axes if axis != column and not vectors.strides[axis]]
            packed = points * depth / prod(self.sizes[axis] for axis in row_axes)
            moving = packed * (vectors.strides[column] != 1)
            moving += 2 * points * sum(column in axes for axes in self.results.values())
            for row in row_axes or [-1]:
                rows, columns = self.sizes[row] if row_axes else 1, self.sizes[column]
                cycles, height, width = _best_tile(rows, -(-columns // self.lanes), self.registers)
                cycles *= depth * points / rows / columns
                # Rows that lie far apart each take a cache line, of which one number is used.
                sparse = row_axes and min(numbers.strides[row], numbers.strides[self.depth[-1]]) > 4
                yield cycles * (1.5 if sparse else 1) + moving, side, column, row, height, width

    def write_loops(self) -> None:
        _, side, column, row, height, width = min(self._plans())
        vectors, numbers = self.operands[side], self.operands[1 - side]
        others = [axis for axis in self.axes if axis not in (column, row)]
        batches = [axis for axis in others if vectors.strides[axis]]
        repeats = [axis for axis in others if not vectors.strides[axis]]
        rows = self.sizes[row] if row >= 0 else 1
        with self.loops(Point({}, column, 1), batches) as batch:
            for start, columns in self.tiles(self.sizes[column], width * self.lanes):
                strip = batch.at({column: start}, columns)
                source, padded = vectors, max(_whole_power(columns), self.lanes)
                reuse = rows * prod(self.sizes[axis] for axis in repeats)
                far_apart = vectors.strides[self.depth[-1]] >= _LONG_STRIDE and reuse >= 16
                if reuse > 1 and (vectors.strides[column] != 1 or columns < padded or far_apart):
                    source = self._pack(vectors, strip, padded, width * self.lanes)
                with self.loops(strip, repeats) as repeat:
                    for top, count in self.tiles(rows, height):
                        lines = [
                            {row: self.index(top, i)} if row >= 0 else {} for i in range(count)
                        ]
                        self._tile(source, numbers, [repeat.at(line) for line in lines], padded)

    def _pack(self, vectors: Access, strip: Point, padded: int, pitch: int) -> Access:
        """Copy the strip's columns into one dense panel, padded with zeros to whole vectors."""
        strides, size = [0] * len(self.sizes), pitch
        for axis in reversed(self.depth):
            strides[axis], size = size, size * self.sizes[axis]
        strides[strip.axis] = 1
        buffer = Buffer(-id(self), torch.float32, size, external=False)
        self.stored = {*self.stored, buffer}
        panel = Access(buffer, 0, tuple(strides))
        *outer, last = self.depth
        crosswise = vectors.strides[last] == 1 and strip.width == padded
        with self.loops(strip, outer) as point:
            for start, count in self.tiles(self.sizes[last], 4 if crosswise else 1):
                lines = [point.at({last: self.index(start, i)}) for i in range(count)]
                if count == 4:
                    values = self._transposed(vectors, lines[0], last)
                else:
                    values = [
                        self._resized(self.read(vectors, line), strip.width, padded)
                        for line in lines
                    ]
                for line, value in zip(lines, values, strict=True):
                    self.write(panel, line.at({strip.axis: constant(0)}, padded), value)
        return panel

    def _transposed(self, vectors: Access, point: Point, along: int) -> list[Value]:
        """Four lines of the panel at once, by 4x4 transposes, when the source runs the other way."""
        start, width = point.indices[point.axis], point.width
        runs = [
            self.read(vectors, Point(point.indices | {point.axis: self.index(start, i)}, along, 4))
            for i in range(width)
        ]
        joined = []
        for first in range(4):
            whole = self._resized(runs[first], 4, width)
            for block in range(4, width, 4):
                lanes = [width + i - block if block <= i < block + 4 else i for i in range(width)]
                whole = self.shuffle(whole, lanes, self._resized(runs[block + first], 4, width))
            joined.append(whole)

        def mixed(left: Value, right: Value, pattern: tuple[int, ...]) -> Value:
            lanes = [i % 4 + i // 4 * width for i in pattern]
            return self.shuffle(
                left, [b + lane for b in range(0, width, 4) for lane in lanes], right
            )

        pairs = [
            [mixed(*joined[i : i + 2], pattern=p) for i in (0, 2)]
            for p in ((0, 4, 1, 5), (2, 6, 3, 7))
        ]
        return [mixed(*pair, pattern=p) for pair in pairs for p in ((0, 1, 4, 5), (2, 3, 6, 7))]

    def _resized(self, value: Value, width: int, new_width: int) -> Value:
        value = self.splat(value, width)
        if width == 1:
            return self.splat(value, new_width)
        return (
            value
            if width == new_width
            else self.shuffle(value, [min(i, width) for i in range(new_width)])
        )

    def _tile(self, source: Access, numbers: Access, lines: list[Point], padded: int) -> None:
        first = lines[0]
        origin = {first.axis: constant(0)} if source not in self.operands else {}
        totals = [self.variable(self.splat(constant(0, torch.float32), padded)) for _ in lines]
        with self.loops(Point({}, first.axis, 1), self.depth) as step:
            here = first.at(step.indices | origin, padded if origin else first.width)
            vector = self._resized(self.read(source, here), here.width, padded)
            for line, total in zip(lines, totals, strict=True):
                term = self.binary("mul", self.read(numbers, line.at(step.indices)), vector)
                self.assign(total, self.binary("add", self.current(total), term))
        for line, total in zip(lines, totals, strict=True):
            self.body(line, product=self._resized(self.current(total), padded, line.width))
