"""From a template to the shader that ships."""

from dataclasses import replace

from splicer.recipe.model import CutSpec
from splicer.run import ComputeShader
from splicer.support.gpus import Gpu
from splicer.vulkan.engine import shader_name
from splicer.vulkan.glslang import compile_glsl
from splicer.vulkan.rounding import pin_roundings
from splicer.vulkan.source import ShaderSource, shader_source


def make_shader(cut: CutSpec, gpu: Gpu, *, as_portable: bool = False) -> tuple[ShaderSource, ComputeShader]:
    """`as_portable` takes the products through shared memory, whatever the recipe says."""
    template = cut.template
    if template is None:
        raise ValueError(f"`{cut.name}` has no template")
    if as_portable:
        template = replace(template, is_portable=True)
    gpu = template.gpu_for(gpu)
    source = shader_source(cut.name, template, gpu, cut.include)
    spirv = pin_roundings(compile_glsl(source), is_portable=template.is_portable)
    return source, ComputeShader(shader_name(cut.name), spirv, template, gpu)
