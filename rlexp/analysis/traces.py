"""A run's CSV files as arrays, with NumPy alone: pandas takes longer to import than a run lasts."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from rlexp.errors import UserError


class Trace(NamedTuple):
    steps: np.ndarray
    values: np.ndarray


def read_columns(path: Path, about_rows: int | None = None) -> dict[str, np.ndarray]:
    """The columns by name; none if there are no rows. `about_rows` skips rows evenly."""
    if not path.exists():
        return {}
    try:
        header, _, body = path.read_bytes().partition(b"\n")
        body = body[: body.rfind(b"\n") + 1]  # the rest is half written
        if not body:
            return {}
        rows = _sample(body, about_rows) if about_rows else body
        table = _parse(rows.decode().splitlines())
        return dict(zip(header.decode().rstrip().split(","), table.T, strict=True))
    except (OSError, ValueError) as error:
        raise UserError(f"Can't read {path}: {error}") from None


def _sample(body: bytes, count: int) -> bytes:
    """The rows at evenly spaced bytes, which spares splitting all the others."""
    places = np.linspace(0, len(body) - 1, count + 1).astype(int).tolist()
    starts = dict.fromkeys(body.rfind(b"\n", 0, place) + 1 for place in places)
    return b"".join(body[start : body.index(b"\n", start) + 1] for start in starts)


def _parse(rows: list[str]) -> np.ndarray:
    try:
        return np.loadtxt(rows, delimiter=",", ndmin=2)
    except ValueError:  # empty cells take a slower way
        return np.loadtxt(rows, delimiter=",", ndmin=2, converters=lambda c: float(c or "nan"))


def trace(columns: dict[str, np.ndarray], name: str, against: str = "step") -> Trace:
    """The finite values of a column. It is empty if there is no such column."""
    if name not in columns or against not in columns:
        return Trace(np.empty(0), np.empty(0))
    finite = np.isfinite(columns[name])
    return Trace(columns[against][finite], columns[name][finite])


def moving_average(values: np.ndarray, window: int) -> np.ndarray:
    """Centred. The window narrows evenly at both ends, so nothing is padded or shifted."""
    index = np.arange(len(values))
    reach = np.minimum(window // 2, np.minimum(index, index[::-1]))
    total = np.concatenate([[0.0], np.cumsum(values)])
    return (total[index + reach + 1] - total[index - reach]) / (2 * reach + 1)


def bin_means(line: Trace, bins: int) -> Trace:
    """At most `bins` points, each the mean of its neighbours."""
    if len(line.steps) <= bins:
        return line
    edges = np.linspace(0, len(line.steps), bins + 1).astype(int)
    return Trace(*(np.add.reduceat(axis, edges[:-1]) / np.diff(edges) for axis in line))


def bin_extremes(line: Trace, bins: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The steps, minima and maxima of at most `bins` stretches, so that no spike is lost."""
    starts = np.unique(np.linspace(0, len(line.steps), bins, endpoint=False).astype(int))
    low, high = np.minimum.reduceat(line.values, starts), np.maximum.reduceat(line.values, starts)
    return line.steps[starts], low, high
