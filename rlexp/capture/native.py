"""Compiles a recording with LLVM, keeps the machine code for next time, and calls it."""

import ctypes
import json
import os
import tempfile
import time
from collections.abc import Callable, Container
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import llvmlite
import torch
import xxhash
from torch import Tensor

from rlexp.capture.codegen.handover import MOST_THREADS
from rlexp.capture.codegen.module import Layout, write_module
from rlexp.capture.governor import Governor
from rlexp.capture.llvm import compile_module, host, load_code
from rlexp.capture.recorder import Recording
from rlexp.capture.team import team

_ADDRESS = ctypes.c_void_p
_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int64, _ADDRESS, ctypes.c_int64, _ADDRESS, _ADDRESS)
_MOST_CACHED = 2_000  # files of some tens of kilobytes
_MOST_LOADED = 200
_NEVER = ctypes.c_bool(False)
_NEVER_ADDRESS = ctypes.addressof(_NEVER)
_loaded: dict[str, tuple[Any, Layout]] = {}


@cache
def _compiler_digest() -> str:
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    return f"{xxhash.xxh3_128_hexdigest(sources)} {llvmlite.__version__} {host()}"


def _cache_folder() -> Path:
    shared = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("RLEXP_CACHE") or shared / "rlexp")


def _machine_code(recording: Recording, key: str) -> tuple[bytes, Layout]:
    """A cache file is a checksum, a line with the layout, and an object file."""
    folder = _cache_folder()
    with suppress(OSError):
        content = (folder / key).read_bytes()
        if xxhash.xxh3_64_digest(content[8:]) == content[:8]:
            line, _, code = content[8:].partition(b"\n")
            return code, Layout(*json.loads(line))
    text, layout = write_module(recording, host())
    code = compile_module(text, host())
    with suppress(OSError):  # a read-only home costs only time
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        content = f"{json.dumps(layout)}\n".encode() + code
        with tempfile.NamedTemporaryFile(dir=folder, suffix=".code", delete=False) as file:
            file.write(xxhash.xxh3_64_digest(content) + content)
        Path(file.name).replace(folder / key)
        if len(files := list(folder.glob("*.code"))) > _MOST_CACHED:
            for path in sorted(files, key=os.path.getmtime)[: _MOST_CACHED // 2]:
                path.unlink()
    return code, layout


def _load(recording: Recording, key: str) -> tuple[Any, Layout]:
    if key not in _loaded:
        code, layout = _machine_code(recording, f"{key}.code")
        _loaded[key] = load_code(code), layout
        if len(_loaded) > _MOST_LOADED:
            del _loaded[next(iter(_loaded))]
    return _loaded[key]


class Program:
    """A recording as native code, bound to the tensors that it was recorded on."""

    def __init__(self, recording: Recording, threads: int) -> None:
        self.recording = recording
        described = f"{_compiler_digest()} {recording.ops}"
        self.key = xxhash.xxh3_128_hexdigest(described.encode())
        self.engine, layout = _load(recording, self.key)
        self.threads = min(threads, layout.threads, MOST_THREADS)
        self.governor = Governor(self.threads)
        size = layout.scratch_bytes + self.threads * layout.panel_bytes
        self.scratch = torch.empty(size, dtype=torch.uint8, device="cpu")
        addresses = [*recording.addresses, self.scratch.data_ptr()]
        self.table = (_ADDRESS * len(addresses))(*addresses)
        self.entry = partial(_SIGNATURE(self.engine.get_function_address("run")), self.table)

    def take_arguments(self, tensors: list[Tensor], own: Container[int]) -> None:
        """It was recorded on these. One in a storage of the object's `own` has to be the same in
        every call, since the function may have reached it that way too."""
        slots = {storage._cdata: slot for slot, storage in enumerate(self.recording.storages)}
        given = [tensor.untyped_storage()._cdata for tensor in tensors]
        self.arguments = [(slots.get(storage), storage in own) for storage in given]
        movable = {slot for slot, is_own in self.arguments if not is_own}
        self.fixed = {a for slot, a in enumerate(self.recording.addresses) if slot not in movable}

    def work_on(self, tensors: list[Tensor]) -> bool:
        """Point it at other arguments of the same form, if that changes nothing else."""
        for tensor, (slot, is_own) in zip(tensors, self.arguments, strict=True):
            if slot is not None:
                address = tensor.untyped_storage().data_ptr()
                if address != self.table[slot] if is_own else address in self.fixed:
                    return False
                self.table[slot] = address
        return True

    def run(self, times: int, until: Tensor | None) -> int:
        flag = _NEVER_ADDRESS if until is None else until.data_ptr()
        if self.threads == 1:
            done = self.entry(times, flag, None)
        else:
            done = self.with_threads(partial(self.entry, times, flag), lambda done: done)
        if done < 0:
            raise IndexError(self.failure())
        return done

    def with_threads(self, call: Callable[[int | None], int], replays: Callable[[int], int]) -> int:
        """`call` is given the board, or None. `replays` tells from its result how often we ran."""
        threads = self.governor.threads
        helpers = team() if threads > 1 else None  # making it mustn't count against it
        started = time.perf_counter()
        done = helpers.run(call, threads) if helpers else call(None)
        if self.threads > 1 and replays(done) > 0:
            self.governor.note(replays(done), time.perf_counter() - started)
        return done

    def failure(self) -> str:
        causes = "an index is out of range, or an integer was divided by zero"
        if any(op.name == "_assert_async" for op in self.recording.ops):
            causes = f"a distribution was given NaN or a value that it doesn't allow, or {causes}"
        return f"{causes} (device.capture=false shows where)"
