"""Fingerprints and copies of the user's modules that a run uses. A copy is only ever read."""

import ast
import re
import sys
from collections.abc import Iterable, Iterator
from difflib import unified_diff
from importlib.util import decode_source, resolve_name
from pathlib import Path
from typing import Any, NamedTuple

import xxhash

from rlexp.core.plugins import user_modules
from rlexp.core.user_code import is_library, local_file
from rlexp.errors import UserError
from rlexp.runs.cells import classes_from_cells, described
from rlexp.runs.disk import write_atomically


class Source(NamedTuple):
    file: Path
    content: bytes
    fingerprint: str  # the same whatever the comments, docstrings and layout
    imports: list[str]


_LONGEST_DIFF = 20  # lines
_ENTRY_POINT = re.compile(r"([\w.]+):\w+")
_read: dict[str, tuple[Any, Source]] = {}


def sources(named: Iterable[str]) -> dict[str, Source]:
    """Of these imported modules, and of the local files that they import in turn."""
    files = {name: str(getattr(sys.modules.get(name), "__file__", "")) for name in named}
    pending = [(name, Path(file)) for name, file in files.items() if file.endswith(".py")]
    found: dict[str, Source] = {}
    while pending:
        name, file = pending.pop()
        if name not in found and not is_library(name.partition(".")[0]):
            found[name] = _as_imported(name, file)
            pending += [(other, f) for other in found[name].imports if (f := local_file(other))]
    return dict(sorted(found.items()))


def sources_of(config: dict[str, Any]) -> dict[str, Source]:
    """Of all the user's code that a run has. A class from a notebook counts as a module."""
    found = sources(user_modules(config))
    for name, kind in classes_from_cells(config).items():
        text, meaning = described(kind)
        fingerprint = xxhash.xxh3_64_hexdigest(meaning.encode())[:8]
        found[name] = Source(Path("<cell>"), text.encode(), fingerprint, [])
    return found


def edited_since_import(found: dict[str, Source]) -> list[str]:
    there = {name: source for name, source in found.items() if source.file.exists()}
    return [n for n, old in there.items() if _source(n, old.file).fingerprint != old.fingerprint]


def _as_imported(name: str, file: Path) -> Source:
    """As it was when first asked for: Python goes on running that, however the file is edited."""
    if not (module := sys.modules.get(name)):
        return _source(name, file)
    loaded = module.__spec__ or module  # a reload makes a new spec
    if _read.get(name, [None])[0] is not loaded:
        _read[name] = loaded, _source(name, file)
    return _read[name][1]


def _source(name: str, file: Path) -> Source:
    content = file.read_bytes()
    try:
        tree = ast.parse(content)
    except SyntaxError:  # it is being edited, or is never imported
        return Source(file, content, xxhash.xxh3_64_hexdigest(content)[:8], [])
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(
            node
        ):
            del node.body[0]
    fingerprint = xxhash.xxh3_64_hexdigest(ast.unparse(tree).encode())[:8]
    package = name if file.stem == "__init__" else name.rpartition(".")[0]
    return Source(file, content, fingerprint, [*_imports(tree, package)])


def _imports(tree: ast.Module, package: str) -> Iterator[str]:
    """Those inside functions too, and those that Gymnasium makes for an `entry_point`."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and package.count(".") + bool(package) >= node.level:
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (base, *(f"{base}.{alias.name}" for alias in node.names))
        elif isinstance(node, ast.Constant) and (match := _ENTRY_POINT.fullmatch(str(node.value))):
            yield match[1]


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
