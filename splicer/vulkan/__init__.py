"""The Swin templates as compute shaders for d4r's Vulkan engine. docs/vulkan.md is the manual.

    template ─source→ NAME.comp ─glslang→ SPIR-V ─rounding→ NAME.spv ─┬─lowering→ amdgcn IR ─cpu→ the executor
                                                                      └─card→ a GPU's driver

engine     what d4r's engine binds for a stage, and its line in `rr.txt`
source     the shader's text, from swin/*.glsl
glslang    compiling it
spirv      a module as a list of instructions
rounding   the pass that pins float arithmetic down, and its check
shader     those steps in order
lowering   SPIR-V to amdgcn IR, with `emitter` and `operations`
cpu, card  the two devices; `driver` and `dispatch` talk to Vulkan
verdict    a shader against the original
model      installing into a model's folder
"""
