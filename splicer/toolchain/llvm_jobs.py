"""Work done inside LLVM. Call these through `process.isolated`."""

from collections.abc import Sequence

import llvmlite.binding as llvm

TRIPLE = "amdgcn-amd-amdhsa"
FEATURES = "+wavefrontsize32,-wavefrontsize64,+cumode"


def generate_assembly(kernel_ir: str, bitcodes: Sequence[bytes], gpu_name: str) -> bytes:
    machine, module = optimise(kernel_ir, bitcodes, gpu_name)
    return str(machine.emit_assembly(module)).encode()


def generate_commented(kernel_ir: str, bitcodes: Sequence[bytes], gpu_name: str) -> bytes:
    machine, module = optimise(kernel_ir, bitcodes, gpu_name)
    machine.set_asm_verbosity(True)
    return str(machine.emit_assembly(module)).encode()


def generate_object(kernel_ir: str, bitcodes: Sequence[bytes], gpu_name: str) -> bytes:
    machine, module = optimise(kernel_ir, bitcodes, gpu_name)
    return bytes(machine.emit_object(module))


def optimised_ir(kernel_ir: str, bitcodes: Sequence[bytes], gpu_name: str) -> str:
    return str(optimise(kernel_ir, bitcodes, gpu_name)[1])


def optimise(kernel_ir: str, bitcodes: Sequence[bytes], gpu_name: str) -> tuple[llvm.TargetMachine, llvm.ModuleRef]:
    """Link and optimise as ZLUDA does."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    llvm.set_option("splice", "-ignore-tti-inline-compatible")
    llvm.set_option("splice", "-cgpp-huge-func=0")  # or CodeGenPrepare starts the function again after many a change
    machine = llvm.Target.from_triple(TRIPLE).create_target_machine(
        cpu=gpu_name, features=FEATURES, opt=3, reloc="pic", codemodel="default"
    )
    module = llvm.parse_assembly(kernel_ir)
    for part in [module, *(linked := [llvm.parse_bitcode(bitcode) for bitcode in bitcodes])]:
        part.triple = TRIPLE
        part.data_layout = str(machine.target_data)
    for part in linked:
        module.link_in(part)
    for function in module.functions:
        if not function.is_declaration and function.visibility == llvm.Visibility.hidden:
            function.linkage = llvm.Linkage.internal
    module.verify()
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=3))
    builder.getModulePassManager().run(module, builder)
    return machine, module
