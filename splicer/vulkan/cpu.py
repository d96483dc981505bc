"""Running a shader's SPIR-V on the CPU executor, with all of its checks."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from splicer.emit.swin import WAVES
from splicer.launch import Buffer, Launch, Pointer, Surface, Texture
from splicer.launch.model import Field
from splicer.ptx import Module, parse_module
from splicer.retarget import retarget
from splicer.run import ComputeShader, Options, Outcome, execute
from splicer.support.cache import cached, digest
from splicer.support.source import Source
from splicer.toolchain.process import isolated
from splicer.toolchain.zig import tool_versions
from splicer.vulkan.engine import FIRST_IMAGE_BINDING, SUBGROUP_LANES, bind, image_bindings
from splicer.vulkan.lowering import KERNEL, lower_spirv

# No launch file can have these names, so they meet none of its images'.
_PARAMETERS = "the parameter block"
_WEIGHTS = "the packed weights"
_ARENA = "the engine's arena"


def run_shader_on_cpu(shader: ComputeShader, launches: Sequence[Launch], main: int, options: Options) -> Outcome:
    """The launch is the original layer's, and so is the memory that comes back."""
    launch = launches[main]
    bound = bind(shader, launch)
    buffers = {_PARAMETERS: bound.parameters, _WEIGHTS: bound.weights, _ARENA: bound.arena}
    arguments: list[Field] = [Pointer(name) for name in buffers]
    arguments += [Surface(each.name) if each.is_storage else Texture(each.name) for each in bound.images]
    dispatch = Launch(
        KERNEL,
        launch.grid,
        (SUBGROUP_LANES * WAVES, 1, 1),
        buffers={name: Buffer.of(data) for name, data in buffers.items()},
        images={each.name: each.image for each in bound.images},
        params=tuple({0: argument} for argument in arguments),
    )
    outcome = execute(_as_ptx(shader), dispatch, options)
    images = {name: outcome.memory[name] for name in dispatch.images}
    return replace(outcome, memory=bound.memory_after(launch, outcome.memory[_ARENA], images), variables=None)


@lru_cache(maxsize=2)
def _as_ptx(shader: ComputeShader) -> Module:
    ir = lower_spirv(shader.spirv, shader.gpu.generation, FIRST_IMAGE_BINDING + len(image_bindings(shader.template)))
    bitcode = cached("shader-bitcode", digest(tool_versions(), ir), lambda: isolated(_to_bitcode, ir))
    return parse_module(Source(retarget(bitcode).ptx, f"{shader.name} as PTX"))


def _to_bitcode(ir: str) -> bytes:
    """GLSL's variables all start in memory. Moving them to registers changes no arithmetic."""
    import llvmlite.binding as llvm

    llvm.initialize_all_targets()
    module = llvm.parse_assembly(ir)
    module.verify()
    machine = llvm.Target.from_triple(module.triple).create_target_machine()
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_dead_code_elimination_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=0)))
    return bytes(module.as_bitcode())
