"""Writing into folders that may have come from someone else."""

from pathlib import Path


def fresh(path: Path) -> Path:
    """`path` with nothing at it, so that a link there is replaced and its target left alone."""
    path.unlink(missing_ok=True)
    return path
