"""A run's CSV files, which grow as it trains and can be cut back to a checkpoint."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from rlexp.errors import UserError, require_extra
from rlexp.runs.disk import sync


def _cell(value: float | None) -> str:
    return "" if value is None else str(value) if isinstance(value, int) else f"{value:.7g}"


class CsvFile:
    def __init__(self, path: Path, columns: Sequence[str], length: int) -> None:
        self.name, self.columns = path.stem, columns
        if length and (not path.exists() or path.stat().st_size < length):
            raise UserError(f"{path} is damaged: it is shorter than the checkpoint expects.")
        if path.is_symlink():
            raise UserError(f"{path} is a link, and rlexp won't write through one.")
        if length:  # the user's code may log other columns by now
            with path.open(encoding="utf-8") as file:
                self.columns = file.readline().rstrip("\n").split(",")
        self.file = path.open("ab", buffering=0)
        self.file.truncate(length)
        self.length = length
        self.pending = [] if length else [",".join(columns) + "\n"]

    def add(self, row: Mapping[str, float]) -> None:
        self.pending.append(",".join(_cell(row.get(name)) for name in self.columns) + "\n")

    @property
    def has_rows(self) -> bool:
        return self.length > len(",".join(self.columns)) + 1

    def add_lines(self, lines: Iterable[str]) -> None:
        self.pending.extend(lines)

    def flush(self) -> None:
        data, self.pending = "".join(self.pending).encode(), []
        while data:
            written = self.file.write(data)
            self.length, data = self.length + written, data[written:]


class Records:
    def __init__(
        self, folder: Path, columns: Mapping[str, Sequence[str]], lengths: Mapping[str, int]
    ) -> None:
        self.tables = {
            name: CsvFile(folder / f"{name}.csv", header, lengths.get(name, 0))
            for name, header in columns.items()
        }
        self.board: Any = None

    def mirror_to_tensorboard(self, folder: Path, from_step: int) -> None:
        require_extra("tensorboard", "tensorboard")
        from torch.utils.tensorboard import SummaryWriter

        self.board = SummaryWriter(str(folder), purge_step=from_step + 1 if from_step else None)

    def add(self, table: str, row: Mapping[str, float]) -> None:
        self.tables[table].add(row)
        if self.board:
            self._mirror(table, row)

    def add_rows(self, table: str, line: str, rows: Sequence[tuple]) -> None:
        """Quicker, for many: `line` is the % format of a row."""
        self.tables[table].add_lines(map(line.__mod__, rows))
        for row in rows if self.board else ():
            self._mirror(table, dict(zip(self.tables[table].columns, row, strict=True)))

    def _mirror(self, table: str, row: Mapping[str, float]) -> None:
        for name in row.keys() - {"step", "episode"}:
            self.board.add_scalar(f"{table}/{name}", row[name], row["step"])

    def flush(self) -> None:
        for table in self.tables.values():
            table.flush()

    def secure(self) -> dict[str, int]:
        """Put every row on the disk, and return the files' lengths."""
        self.flush()
        for table in self.tables.values():
            sync(table.file.fileno())
        return {name: table.length for name, table in self.tables.items()}

    def close(self) -> None:
        for table in self.tables.values():
            table.file.close()
        if self.board:
            self.board.close()
