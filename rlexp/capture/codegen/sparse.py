"""A matrix product that skips the zeros in its left operand. After a ReLU, that is half or more.

Each number that isn't 0 adds a multiple of one row of the panel to the totals. That takes a load
for each multiply-add, so the panel has to be small enough for the nearest cache.
"""

import torch

from rlexp.capture.codegen.emitter import Value, constant
from rlexp.capture.codegen.kernels import Point
from rlexp.capture.codegen.tile_plan import whole_power
from rlexp.capture.codegen.tiling import PANEL, ProductWriter
from rlexp.capture.ir import SPARSE_STRIP, Access, Buffer

_ROW, _COLUMN, _SUMMED = 0, 1, 2
_TERMS = 64  # in one panel: a bit of a mask for each
_AHEAD = 6  # rows that are asked for before they are needed
_ROWS = 256  # whose totals are kept from one panel to the next


class SparseWriter(ProductWriter):
    def plan_loops(self) -> float:
        left, right, depth, _ = self.product
        self.sizes += depth
        self.numbers, self.vectors = (
            self.kernel.statements[0].access(r, depth) for r in (left, right)
        )
        size = (_TERMS + _ROWS) * SPARSE_STRIP
        self.own = Buffer(PANEL, self.dtype, size, external=False)
        self.stored, self.panel_bytes = {*self.stored, self.own}, size * self.dtype.itemsize
        rows, columns, terms = self.sizes
        return rows * columns * terms / self.lanes / 3

    def independent_loops(self) -> dict[int, int]:
        rows, columns, _ = self.sizes
        return {_ROW: rows // _ROWS, _COLUMN: columns // SPARSE_STRIP}

    def write_loops(self) -> None:
        rows, columns, terms = self.sizes
        for top, height in self.tiles(rows, _ROWS, shared=self.is_shared(_ROW)):
            for start, width in self.tiles(columns, SPARSE_STRIP, shared=self.is_shared(_COLUMN)):
                block = Point({_ROW: top, _COLUMN: start}, _COLUMN, width)
                for first, count in self.tiles(terms, _TERMS):
                    self._fill_panel(block.at({_SUMMED: first}), count)
                    self._add_panel(block.at({_SUMMED: first}), height, count)
                self._finish_block(block, height)

    def _moved(self, point: Point, axis: int, by: Value) -> Point:
        return point.at({axis: self.index(point.indices[axis], 0, [(by, 1)])})

    def _own_line(
        self, skipped: int, line: Value, start: Value, width: int
    ) -> tuple[Access, Point]:
        """In the thread's own memory, the panel comes first, and then the totals."""
        access = Access(self.own, skipped * SPARSE_STRIP, (SPARSE_STRIP, 1))
        return access, Point({0: line, 1: start}, 1, width)

    def _fill_panel(self, block: Point, count: int) -> None:
        crosswise = self.vectors.strides[_SUMMED] == 1
        for start, width in self.tiles(block.width, 2 * self.lanes):
            part = self._moved(block, _COLUMN, start).at({}, width)
            for line, lines in self.tiles(count, 4 if crosswise and width == 2 * self.lanes else 1):
                here = self._moved(part, _SUMMED, line)
                if lines == 4:
                    values = self._transposed(here, _SUMMED)
                else:
                    points = [self._moved(here, _SUMMED, constant(i)) for i in range(lines)]
                    values = [self.read(self.vectors, point) for point in points]
                for i, value in enumerate(values):
                    self.write(*self._own_line(0, self.index(line, i), start, width), value)

    def _nonzero(self, block: Point, row: Value, count: int) -> Value:
        """A bit for each of the row's terms."""
        indices = self._moved(block, _ROW, row).indices
        numbers = self.read(self.numbers, Point(indices, _SUMMED, count))
        bits = self.emit(f"bitcast {self.cast(numbers, torch.bool)} to i{count}")
        return bits if count == 64 else self.emit(f"zext i{count} {bits.name} to i64")

    def _add_panel(self, block: Point, height: int, count: int) -> None:
        zero, padded = constant(0), max(whole_power(block.width), self.lanes)
        # A row's bits are found a row ahead, so the CPU knows early where their loop ends.
        # LLVM would undo that, were the load not volatile.
        ahead = self.variable(self._nonzero(block, zero, count))
        with self.loop(height) as row:
            bits = self.variable(self.emit(f"load volatile i64, ptr {ahead.name}"))
            following = self.function("smin", self.index(row, 1), constant(height - 1))
            self.assign(ahead, self._nonzero(block, following, count))
            kept = self._own_line(_TERMS, row, zero, padded)
            total = self.variable(self.splat(constant(0, self.dtype), padded))
            with self.only_if(self.binary("ne", block.indices[_SUMMED], zero)):
                self.assign(total, self.read(*kept))
            name, first, _ = self.locate(self.numbers, self._moved(block, _ROW, row))
            numbers = self.emit(f"getelementptr float, ptr {name}, {first}").name
            for line_start in range(0, count, 16):  # another core may have made them
                self.prefetch(numbers, self.dtype, _AHEAD * self.numbers.strides[_ROW] + line_start)
            with self.set_bits(bits) as term:
                line = self.read(*self._own_line(0, term, zero, padded))
                factors = self.load(numbers, self.dtype, term), line
                self.assign(total, self.function("fmuladd", *factors, self.current(total)))
            self.write(*kept, self.current(total))

    def _finish_block(self, block: Point, height: int) -> None:
        with self.loop(height) as row:
            for start, width in self.tiles(block.width, 2 * self.lanes):
                here = self._moved(self._moved(block, _ROW, row), _COLUMN, start).at({}, width)
                self.body(here, product=self.read(*self._own_line(_TERMS, row, start, width)))
