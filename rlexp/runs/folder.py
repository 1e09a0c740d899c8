"""A run folder's config and status. Opening one imports and runs nothing that it names."""

import itertools
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock
import yaml

from rlexp.core.shell import command_line
from rlexp.errors import UserError
from rlexp.runs.disk import read_latest, write_atomically

FORMAT = 2
_PLAIN_JOB = {"num": 0, "overrides": [], "env_set": {}, "env_copy": [], "for_the_node": []}
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def write_json(path: Path, content: dict[str, Any]) -> None:
    text = json.dumps({"format": FORMAT, **content}, indent=2, ensure_ascii=False)
    write_atomically(path, f"{text}\n".encode())


def read_mapping(path: Path) -> dict[str, Any]:
    """The content of a JSON or YAML file of ours."""
    try:
        raw = read_latest(path)
        content = json.loads(raw) if path.suffix == ".json" else yaml.load(raw, _Loader)
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise UserError(f"Can't read {path}: {' '.join(str(error).split())}") from None
    if not isinstance(content, dict):
        raise UserError(f"{path} is damaged: it holds no keys and values.")
    check_format(content, path)
    return content


def check_format(content: dict[str, Any], path: Path) -> None:
    version = content.get("format", FORMAT)
    if version not in range(1, FORMAT + 1):
        raise UserError(
            f"{path} has format {version}; this rlexp reads up to {FORMAT}. Upgrade rlexp."
        )


@dataclass(frozen=True)
class RunFolder:
    path: Path

    def config(self) -> dict[str, Any]:
        return read_mapping(self.path / "config.yaml")

    def write_config(self, config: dict[str, Any]) -> None:
        text = yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
        write_atomically(self.path / "config.yaml", text.encode())

    def info(self) -> dict[str, Any]:
        """run.json, with the true status: `unstarted` without one, `interrupted` if it died."""
        if not (self.path / "run.json").exists():
            return {"status": "unstarted", "steps": 0}
        info = read_mapping(self.path / "run.json")
        if "status" not in info:
            raise UserError(f"{self.path / 'run.json'} is damaged: it has no status.")
        if info["status"] == "running" and not self.is_locked():
            info = read_mapping(self.path / "run.json")  # it may have ended just now
            if info["status"] == "running":
                info["status"] = "interrupted"
        return info

    def write_info(self, info: dict[str, Any]) -> None:
        write_json(self.path / "run.json", info)

    def is_swept(self) -> bool:
        return any((parent / "sweep.json").exists() for parent in self.path.resolve().parents)

    def job(self) -> dict[str, Any]:
        """What a launcher must know beside the config. Most runs need no job.json."""
        path = self.path / "job.json"
        return _PLAIN_JOB | (read_mapping(path) if path.exists() else {})

    def update_job(self, **changes: Any) -> None:
        if (job := self.job()) != job | changes:
            write_json(self.path / "job.json", job | changes)

    def require_variables(self, typed: Mapping[str, str] | None = None) -> None:
        """Setting them ourselves would let a shared folder choose what code this process loads."""
        job, present = self.job(), {**os.environ, **(typed or {})}
        if not (isinstance(job["env_set"], dict) and isinstance(job["env_copy"], list)):
            raise UserError(f"{self.path / 'job.json'} is damaged: its variables can't be read.")
        wrong = [
            f"{k!r} set to {v!r}" for k, v in job["env_set"].items() if present.get(k, "") != v
        ]
        wrong += [f"{name!r} set" for name in job["env_copy"] if str(name) not in present]
        if wrong:
            raise UserError(
                f"{self.path} ran with the environment variable {wrong[0]}. Set it again, or take "
                "it out of job.json if it doesn't matter."
            )

    @contextmanager
    def lock(self, patience: float = 0.5) -> Iterator[None]:
        """The right to write here. The system takes it back when a process dies."""
        lock = filelock.FileLock(self.path / ".lock", timeout=patience)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise UserError(f"Another process is writing to {self.path}.") from None
        try:
            yield
        finally:
            lock.release()

    def is_locked(self) -> bool:
        lock = self.path / ".lock"
        if lock.is_symlink() or not lock.exists():
            return False
        try:
            with self.lock(patience=0):
                return False
        except UserError:
            return True
        except OSError:  # a read-only copy, which nobody can be training
            return False


def find_runs(folder: Path) -> list[RunFolder]:
    """The run that `folder` is, or all runs below it."""
    if not folder.is_dir():
        raise UserError(f"There is no folder {folder}.")
    runs = []
    for parent, children, files in os.walk(folder):
        children[:] = sorted(name for name in children if not name.startswith("."))
        if "run.json" in files or ("config.yaml" in files and RunFolder(Path(parent)).is_swept()):
            runs.append(RunFolder(Path(parent)))
            children.clear()
    if not runs:
        raise UserError(f"{folder} holds no run: give a folder that `rlexp train` made.")
    return runs


def new_folder(wanted: Path, generated: bool) -> Path:
    """Create a folder for results. A name that rlexp generated gets a number if it is taken."""
    try:
        wanted.parent.mkdir(parents=True, exist_ok=True)
        for number in itertools.count(1):
            path = wanted.with_name(f"{wanted.name}_{number}") if number > 1 else wanted
            try:
                path.mkdir()
                break
            except FileExistsError:
                if not generated:
                    break
        if any(path.iterdir()):
            raise UserError(
                f"{path} isn't empty. Choose another folder, or continue it: {resume_command(path)}"
            )
    except OSError as error:
        raise UserError(f"Can't create {wanted}: {error.strerror}.") from None
    return path


def resume_command(folder: Path, modules: Iterable[str] = (), again: Iterable[str] = ()) -> str:
    imports = [word for module in modules for word in ("--import", module)]
    return command_line(["rlexp", "resume", folder, *again, *imports])
