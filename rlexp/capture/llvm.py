"""Turns LLVM's text into machine code, and loads that."""

from functools import cache
from typing import Any

import llvmlite.binding as llvm

from rlexp.capture.codegen.cpu import CPU

_IS_LLVM_15 = llvm.llvm_version_info[0] == 15  # llvmlite 0.44, which Colab's numba needs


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


def load_code(code: bytes) -> Any:
    """Its functions last for as long as the result is held."""
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine(host()))
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine
