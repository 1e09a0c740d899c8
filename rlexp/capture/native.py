"""Compiles a recording with LLVM, keeps the machine code for next time, and calls it."""

import ctypes
import os
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import torch
import xxhash
from torch import Tensor

from rlexp.capture.module import CPU, write_module
from rlexp.capture.recorder import Recording

_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p)
_MOST_CACHED = 2_000  # files of some tens of kilobytes
_NEVER = torch.tensor(False, device="cpu")
_loaded: dict[str, tuple[Any, int, Any]] = {}


@cache
def host() -> CPU:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features().flatten()
    return CPU(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


def _machine(cpu: CPU) -> Any:
    target = llvm.Target.from_triple(cpu.triple)
    return target.create_target_machine(cpu.name, cpu.features, opt=2, jit=True)


def compile_module(text: str, cpu: CPU) -> bytes:
    """The kernels are vectorised and tiled already, so two passes do, and compiling is quick."""
    machine, module = _machine(cpu), llvm.parse_assembly(text)
    module.triple, module.data_layout = cpu.triple, str(machine.target_data)
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return machine.emit_object(module)


@cache
def _compiler_digest() -> str:
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    return f"{xxhash.xxh3_128_hexdigest(sources)} {llvmlite.__version__} {host()}"


def _cache_folder() -> Path:
    shared = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("RLEXP_CACHE") or shared / "rlexp")


def _machine_code(recording: Recording, key: str) -> tuple[bytes, int]:
    """A cache file is a checksum, the size of the scratch memory, and an object file."""
    folder = _cache_folder()
    with suppress(OSError):
        content = (folder / key).read_bytes()
        if xxhash.xxh3_64_digest(content[8:]) == content[:8]:
            return content[16:], int.from_bytes(content[8:16])
    text, scratch_bytes = write_module(recording, host())
    code = compile_module(text, host())
    with suppress(OSError):  # a read-only home costs only time
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        content = scratch_bytes.to_bytes(8) + code
        with tempfile.NamedTemporaryFile(dir=folder, suffix=".code", delete=False) as file:
            file.write(xxhash.xxh3_64_digest(content) + content)
        Path(file.name).replace(folder / key)
        if len(files := list(folder.glob("*.code"))) > _MOST_CACHED:
            for path in sorted(files, key=os.path.getmtime)[: _MOST_CACHED // 2]:
                path.unlink()
    return code, scratch_bytes


def _load(recording: Recording) -> tuple[Any, int, Any]:
    key = xxhash.xxh3_128_hexdigest(f"{_compiler_digest()} {recording.ops}".encode()) + ".code"
    if key not in _loaded:
        code, scratch_bytes = _machine_code(recording, key)
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine(host()))
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        _loaded[key] = _SIGNATURE(engine.get_function_address("run")), scratch_bytes, engine
    return _loaded[key]


class Program:
    """A recording as native code, bound to the tensors that it was recorded on."""

    def __init__(self, recording: Recording, threads: int) -> None:
        self.recording = recording
        self.entry, scratch_bytes, _ = _load(recording)
        self.scratch = torch.empty(scratch_bytes, dtype=torch.uint8, device="cpu")
        addresses = [*recording.addresses, self.scratch.data_ptr()]
        self.table = (ctypes.c_void_p * len(addresses))(*addresses)

    def run(self, times: int, until: Tensor | None) -> int:
        done = self.entry(self.table, times, (_NEVER if until is None else until).data_ptr())
        if done < 0:
            raise IndexError("an index is out of range, or an integer was divided by zero")
        return done
