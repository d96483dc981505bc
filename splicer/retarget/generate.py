"""The part of retargeting that needs LLVM, and so runs in a child process."""

import re
from dataclasses import dataclass, field
from typing import Any

from splicer.retarget import rewrite

TARGET = "sm_89"  # the first with FP8 conversions, which the shims use
VERSION = (8, 1)
PTX_FEATURE = "+ptx{}{}".format(*VERSION)
TRIPLE = "nvptx64-nvidia-cuda"

# Intrinsics that mean the same on every target, and that the NVPTX back end lowers exactly.
_PORTABLE = re.compile(
    r"""llvm\.(abs|[su](min|max|cmp)|[su](add|sub|shl)\.sat|[su](add|sub|mul)\.with\.overflow|fsh[lr]|bswap|bitreverse
    |ct(pop|lz|tz)|fma|sqrt|fabs|copysign|floor|ceil|trunc|rint|nearbyint|round|roundeven|(min|max)(num|imum|imumnum)
    |is\.fpclass|fpto[su]i\.sat|mem(cpy|move|set)|vector\.reduce\.(add|mul|and|or|xor|[su](min|max))|ptrmask|expect
    |is\.constant|objectsize|trap|donothing|sideeffect)(\.|$)""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class Retargeted:
    ptx: str = field(default="", repr=False)  # a whole module
    shimmed: list[str] = field(default_factory=list)  # the intrinsics and library functions that shims stand in for
    unknown: list[str] = field(default_factory=list)
    fast_math: bool = False  # whether the bitcode lets AMD's code generator fuse or reorder float operations


def generate_ptx(bitcode: bytes, shim_bitcode: bytes) -> Retargeted:
    import llvmlite.binding as llvm

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    # LDS and private pointers are 32 bits on AMD. At 64, one stored in a struct would overwrite the next field.
    llvm.set_option("splice", "-nvptx-short-ptr")
    machine = llvm.Target.from_triple(TRIPLE).create_target_machine(cpu=TARGET, features=PTX_FEATURE, opt=0)

    original = llvm.parse_bitcode(bitcode)
    shims = llvm.parse_bitcode(shim_bitcode)
    available = {f.name.removeprefix(rewrite.SHIM) for f in shims.functions if f.name.startswith(rewrite.SHIM)}
    source = str(original)
    ir = rewrite.for_nvptx(source, available)
    called = rewrite.callees(ir)
    shimmed = sorted(name.removeprefix(rewrite.SHIM) for name in called if name.startswith(rewrite.SHIM))
    defined = {function.name for function in original.functions if not function.is_declaration}
    unknown = [name for name in called - defined if not name.startswith(rewrite.SHIM) and not _PORTABLE.match(name)]
    if unknown := sorted(unknown) + rewrite.foreign_operations(ir):
        return Retargeted(unknown=unknown)

    module = llvm.parse_assembly(str(ir))
    if mistyped := [name for name in shimmed if _type_of(module, name) != _type_of(shims, name)]:
        return Retargeted(unknown=[f"{name} as {_type_of(module, name)}" for name in mistyped])
    for part in (module, shims):
        part.triple = TRIPLE
        part.data_layout = str(machine.target_data)
    module.link_in(shims)
    _keep_names_apart(module)
    module.verify()

    passes = llvm.create_new_module_pass_manager()
    passes.add_global_dead_code_eliminate_pass()
    passes.add_always_inliner_pass()
    passes.add_dead_code_elimination_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=0)))
    ptx = _unflushed_halves(_typed_results(_without_comments(machine.emit_assembly(module))))
    return Retargeted(ptx, shimmed, [], rewrite.has_fast_math(source))


def _type_of(module: Any, shim: str) -> str:
    return str(module.get_function(rewrite.SHIM + shim).global_value_type)


def _keep_names_apart(module: Any) -> None:
    """Shims become private, and what is private gets a name that the kernel's module will not have."""
    for value in (*module.functions, *module.global_variables):
        if value.name.startswith(rewrite.SHIM) and not value.is_declaration:
            value.linkage = "internal"
        if value.linkage.name in ("internal", "private"):
            value.name = "__body_" + re.sub(r"\W", "_", value.name)


def _without_comments(ptx: str) -> str:
    return re.sub(r"(?m)^\s*//.*\n", "", ptx)


def _typed_results(ptx: str) -> str:
    """Store a function's vector results as f32, which moves the same bits.

    With b32, ptxas 13.0 above -O1 takes the results of different calls to the GPU's WMMA to be the same values.
    """
    return re.sub(r"(st\.param\.v\d)\.b32(\s+\[func_retval)", r"\1.f32\2", ptx)


def _unflushed_halves(ptx: str) -> str:
    """NVPTX takes the mode that flushes f32 to cover f16 arithmetic too. On AMD, f16 has a mode of its own."""
    return re.sub(
        r"\b((?:add|sub|mul|fma|neg|abs|min|max|setp?)(?:\.\w+)*?)\.ftz((?:\.\w+)*\.f16(?:x2)?)\b", r"\1\2", ptx
    )
