"""Compiles a recording with LLVM, keeps the machine code for next time, and calls it."""

import ctypes
import json
import os
import tempfile
from collections.abc import Callable, Container
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import torch
import xxhash
from torch import Tensor

from rlexp.capture.codegen.module import CPU, Layout, write_module
from rlexp.capture.recorder import Recording

_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p)
_IS_LLVM_15 = llvm.llvm_version_info[0] == 15  # llvmlite 0.44, which Colab's numba needs
_MOST_CACHED = 2_000  # files of some tens of kilobytes
_MOST_LOADED = 200
_NEVER = ctypes.c_bool(False)
_NEVER_ADDRESS = ctypes.addressof(_NEVER)
_loaded: dict[str, tuple[Any, Layout]] = {}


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
    machine, module = _machine(cpu), llvm.parse_assembly(text, _context())
    module.triple, module.data_layout = cpu.triple, str(machine.target_data)
    if _IS_LLVM_15:  # only its old pass manager has both
        passes = llvm.create_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_instruction_combining_pass()
        passes.run(module)
    else:
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return machine.emit_object(module)


@cache
def _context() -> Any:
    """LLVM 15 reads `ptr` only if asked, and numba may have made the global context."""
    if _IS_LLVM_15:
        return llvm.ContextRef(llvm.ffi.lib.LLVMPY_ContextCreate(True))
    return llvm.get_global_context()


@cache
def _compiler_digest() -> str:
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    return f"{xxhash.xxh3_128_hexdigest(sources)} {llvmlite.__version__} {host()}"


def _cache_folder() -> Path:
    shared = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("RLEXP_CACHE") or shared / "rlexp")


def _machine_code(recording: Recording, threads: int, key: str) -> tuple[bytes, Layout]:
    """A cache file is a checksum, a line with the layout, and an object file."""
    folder = _cache_folder()
    with suppress(OSError):
        content = (folder / key).read_bytes()
        if xxhash.xxh3_64_digest(content[8:]) == content[:8]:
            line, _, code = content[8:].partition(b"\n")
            return code, Layout(*json.loads(line))
    text, layout = write_module(recording, host(), threads)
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


def _load(recording: Recording, threads: int, key: str) -> tuple[Any, Layout]:
    if key not in _loaded:
        code, layout = _machine_code(recording, threads, f"{key}.code")
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine(host()))
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        _loaded[key] = engine, layout
        if len(_loaded) > _MOST_LOADED:
            del _loaded[next(iter(_loaded))]
    return _loaded[key]


class Program:
    """A recording as native code, bound to the tensors that it was recorded on."""

    def __init__(self, recording: Recording, threads: int) -> None:
        self.recording = recording
        described = f"{_compiler_digest()} {threads} {recording.ops}"
        self.key = xxhash.xxh3_128_hexdigest(described.encode())
        self.engine, layout = _load(recording, threads, self.key)
        self.scratch = torch.empty(layout.scratch_bytes, dtype=torch.uint8, device="cpu")
        addresses = [*recording.addresses, self.scratch.data_ptr()]
        table = ctypes.c_void_p * (len(addresses) + 1)
        self.tables = [table(*addresses, part) for part in range(threads)]
        self.stages = [
            [
                partial(_SIGNATURE(self.engine.get_function_address(f"run{number}")), t)
                for t in self.tables[:count]
            ]
            for number, count in enumerate(layout.threads)
        ]
        self.entry: Callable[[int, int], int] = self.stages[0][0]
        if len(self.stages) > 1:
            self.entry, self.helpers = self._run_stages, ThreadPoolExecutor(threads - 1)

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
                if address != self.tables[0][slot] if is_own else address in self.fixed:
                    return False
                for table in self.tables:
                    table[slot] = address
        return True

    def run(self, times: int, until: Tensor | None) -> int:
        done = self.entry(times, _NEVER_ADDRESS if until is None else until.data_ptr())
        if done < 0:
            raise IndexError(self._failure())
        return done

    def _failure(self) -> str:
        causes = "an index is out of range, or an integer was divided by zero"
        if any(op.name == "_assert_async" for op in self.recording.ops):
            causes = f"a distribution was given NaN or a value that it doesn't allow, or {causes}"
        return f"{causes} (device.capture=false shows where)"

    def _run_stages(self, times: int, until: int) -> int:
        for done in range(1, times + 1):
            for own, *others in self.stages:
                running = [self.helpers.submit(entry, 1, until) for entry in others]
                if min([own(1, until), *(future.result() for future in running)]) < 0:
                    return -1
            if ctypes.c_bool.from_address(until):
                return done
        return times
