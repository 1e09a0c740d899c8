"""The table that `rlexp ls` prints."""

from datetime import datetime

from rlexp.analysis.listing import Entry
from rlexp.analysis.table import Table
from rlexp.analysis.text import number, printable
from rlexp.core.shell import command_line


def as_text(entries: list[Entry]) -> str:
    rows = [
        {
            "folder": entry.path,
            "date": f"{datetime.fromisoformat(entry.date).astimezone():%Y-%m-%d %H:%M}",
            "status": entry.status,
            "progress": f"{entry.done:,}/{entry.total:,} {entry.unit}" if entry.total else "",
            "score": "" if entry.score is None else number(entry.score),
            "of": entry.score_of or "",
            "typed": command_line(entry.typed or []),
        }
        for entry in entries
    ]
    shown = [{heading: printable(cell) for heading, cell in row.items()} for row in rows]
    return Table(shown, text=("folder", "date", "status", "of", "typed")).as_text()
