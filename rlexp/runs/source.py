"""Fingerprints and copies of the user's modules that a run uses. A copy is only ever read."""

import ast
import sys
from collections.abc import Iterable, Iterator
from difflib import unified_diff
from importlib.util import decode_source, resolve_name
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import xxhash

from rlexp.core.user_code import is_installed, is_users
from rlexp.errors import UserError
from rlexp.runs.disk import write_atomically


class Source(NamedTuple):
    content: bytes
    fingerprint: str  # the same whatever the comments, docstrings and layout
    imports: list[str]


_LONGEST_DIFF = 20  # lines
_read: dict[str, tuple[Any, Source]] = {}


def sources(named: Iterable[str]) -> dict[str, Source]:
    """Of these imported modules, and of the files beside them that they import in turn."""
    found: dict[str, Source] = {}
    pending = [(name, True) for name in named]
    while pending:
        name, is_named = pending.pop()
        module = sys.modules.get(name)
        file = str(getattr(module, "__file__", ""))
        if not module or name in found or not file.endswith(".py") or not is_users(module):
            continue
        if is_named or not is_installed(module):
            found[name] = _source(module, Path(file))
            pending += [(imported, False) for imported in found[name].imports]
    return dict(sorted(found.items()))


def _source(module: ModuleType, file: Path) -> Source:
    """As it was when first asked for: Python goes on running that, however the file is edited."""
    loaded = module.__spec__ or module  # a reload makes a new spec
    if _read.get(module.__name__, [None])[0] is not loaded:
        content = file.read_bytes()
        tree = ast.parse(decode_source(content))
        for node in ast.walk(tree):
            has_body = isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef)
            if has_body and ast.get_docstring(node) is not None:  # type: ignore[arg-type]
                del node.body[0]  # type: ignore[attr-defined]
        fingerprint = xxhash.xxh3_64_hexdigest(ast.unparse(tree).encode())[:8]
        source = Source(content, fingerprint, [*_imports(tree, module.__package__)])
        _read[module.__name__] = loaded, source
    return _read[module.__name__][1]


def _imports(tree: ast.Module, package: str | None) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (base, *(f"{base}.{alias.name}" for alias in node.names))


def keep_copies(run: Path, found: dict[str, Source]) -> None:
    """As text files, which Python can't import."""
    for name, source in found.items():
        if (folder := run / "source").is_symlink():
            raise UserError(f"{folder} is a link, and rlexp won't write through one.")
        folder.mkdir(exist_ok=True)
        write_atomically(folder / f"{name}.{source.fingerprint}.txt", source.content)


def changed_modules(recorded: dict[str, str], found: dict[str, Source]) -> list[str]:
    """A record such as "ab+cd" lists the versions that a run has been trained with, in order."""
    return [n for n in found if recorded.get(n, "").rpartition("+")[2] != found[n].fingerprint]


def continued(recorded: dict[str, str], found: dict[str, Source]) -> dict[str, str]:
    changed = changed_modules(recorded, found)
    versions = ((name, [recorded.get(name), found[name].fingerprint]) for name in changed)
    return recorded | {name: "+".join(filter(None, both)) for name, both in versions}


def what_changed(run: Path, recorded: dict[str, str], found: dict[str, Source]) -> str:
    """The edits since the run last trained, as a diff. Nothing, if it kept no record."""
    lines: list[str] = []
    for name in changed_modules(recorded, found) if recorded else ():
        copy = run / "source" / f"{name}.{recorded.get(name, '').rpartition('+')[2]}.txt"
        kept = copy in (run / "source").glob("*.txt") and not copy.is_symlink()
        old, new = (
            decode_source(c).splitlines()
            for c in (copy.read_bytes() if kept else b"", found[name].content)
        )
        diff = [*unified_diff(old, new, n=0, lineterm="")][2:]
        more = [f"and {len(diff) - _LONGEST_DIFF} more lines"] * (len(diff) > _LONGEST_DIFF)
        lines += [f"{name} has changed since this run trained with it:"]
        lines += [f"  {line}" for line in diff[:_LONGEST_DIFF] + more]
    return "\n".join(lines)
