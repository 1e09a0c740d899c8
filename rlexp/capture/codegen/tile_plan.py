"""Chooses the shape of a matrix product's tiles. Sizes decide, never timings, so runs repeat."""

from collections.abc import Iterator, Sequence
from itertools import product as combinations
from math import prod
from typing import NamedTuple

from rlexp.capture.ir import Access

BOTH = -1  # sides are read in vectors, along the sum: each result is a dot product
_FMA_LATENCY = 4  # cycles; two issue in each
_CACHE_BYTES = 2**19  # of a core's own cache; beyond it a vector takes longer to fetch


class TilePlan(NamedTuple):
    cycles: float  # an estimate
    vector_side: int  # the operand that is read in vectors; the other is read number by number
    column: int  # the axis that runs across the lanes
    row: int  # the axis down the tile, or -1
    height: int
    vectors: int  # across the tile; in a tile of dot products, its columns


def whole_power(count: int) -> int:
    return 1 << (count - 1).bit_length()


def _parts(size: int, tile: int) -> list[tuple[int, int]]:
    """How many tiles there are of which size."""
    return [(n, part) for n, part in ((size // tile, tile), (1, size % tile)) if n and part]


def _fetch_cycles(panel_bytes: int, convolution: bool) -> float:
    """For one vector. A convolution's windows crowd the panel out of the nearest cache."""
    if panel_bytes > _CACHE_BYTES:
        return 2.5
    return 1.5 if convolution and panel_bytes > _CACHE_BYTES // 32 else 0.5


def _tiles(
    rows: int, vectors: int, registers: int, line_bytes: int, convolution: bool
) -> Iterator[tuple[float, int, int]]:
    """Each tile that fits the registers, after its cycles for one step of the whole sum.

    `line_bytes` is what one vector's columns take up over all steps.
    """
    for height, width in combinations(range(1, min(rows, 12) + 1), (1, 2, 4, 8)):
        if (height + (height > 1)) * width < registers:
            fetch = _fetch_cycles(width * line_bytes, convolution)
            cycles = sum(
                m * n * (max(h * whole_power(w) / 2, w * fetch, _FMA_LATENCY) + (h + w) / 8)
                for (m, h), (n, w) in combinations(_parts(rows, height), _parts(vectors, width))
            )
            yield cycles, height, width


def _dot_plans(
    operands: Sequence[Access],
    sizes: dict[int, int],
    summed: int,
    steps: int,
    scattered: Sequence[set[int]],
) -> Iterator[TilePlan]:
    """These need neither padding nor a panel, but each result has to be added across lanes."""
    points = prod(sizes.values())
    for (first, second), column, row in combinations((operands, operands[::-1]), sizes, sizes):
        lengthwise = first.strides[summed] == second.strides[summed] == 1
        if lengthwise and row != column and not (first.strides[column] or second.strides[row]):
            width = min(sizes[column], 4)
            height = min(sizes[row], 12 // max(width, 3))
            cycles = sum(
                m * n * (steps * (max(h * w / 2, _FMA_LATENCY) + (h + w) / 8) + 12 * h)
                for (m, h), (n, w) in combinations(
                    _parts(sizes[row], height), _parts(sizes[column], width)
                )
            )
            cycles *= points / sizes[row] / sizes[column]
            cycles += 2 * points * sum(column in axes for axes in scattered)
            yield TilePlan(cycles, BOTH, column, row, height, width)


def plans(
    operands: Sequence[Access],
    sizes: dict[int, int],
    depth: dict[int, int],
    scattered: Sequence[set[int]],
    lanes: int,
    registers: int,
) -> Iterator[TilePlan]:
    """`sizes` are the result's axes and `depth` the summed ones. For each other tensor that the
    kernel touches, `scattered` has the axes along which it isn't contiguous."""
    points, terms = prod(sizes.values()), prod(depth.values())
    if len(depth) == 1 and terms % lanes == 0 and lanes >= 4:
        yield from _dot_plans(operands, sizes, max(depth), terms // lanes, scattered)
    for side, column in combinations((0, 1), sizes):
        vectors, numbers = operands[side], operands[1 - side]
        if numbers.strides[column]:
            continue
        row_axes = [axis for axis in sizes if axis != column and not vectors.strides[axis]]
        packed = points * terms / prod(sizes[axis] for axis in row_axes)
        crosswise = vectors.strides[max(depth)] == 1 and len(depth) == 1
        moving = 0 if vectors.strides[column] == 1 else packed * (1 if crosswise else 2.5)
        moving += 2 * points * sum(column in axes for axes in scattered)
        for row in row_axes or [-1]:
            rows = sizes.get(row, 1)
            across = -(-sizes[column] // lanes)
            cycles, height, width = min(
                _tiles(rows, across, registers, terms * lanes * 4, len(depth) > 1)
            )
            cycles *= terms * points / rows / sizes[column]
            # Rows that lie far apart each take a cache line, of which one number is used.
            if row_axes and min(numbers.strides[row], numbers.strides[max(depth)]) > 4:
                cycles *= 1.5
            elif row_axes and len(depth) > 1 and numbers.strides[row] > 64:
                cycles *= 1.25
            yield TilePlan(cycles + moving, side, column, row, height, width)
