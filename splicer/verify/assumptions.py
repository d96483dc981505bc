"""What a verdict takes on trust, because no run on a CPU can show it."""

from collections.abc import Iterator, Mapping

from splicer.ptx import Form
from splicer.verify.sides import Splice
from splicer.verify.trial import kernel_forms

_APPROXIMATE = tuple(f".{name}." for name in ("rcp", "rsq", "amdgcn.sqrt", "exp2", "log", "log2"))
_MIXED_FMA_NOTE = "which round once where the bitcode may round twice; retargeting cannot see that choice"


def assumptions(splice: Splice, mixed_fma: Mapping[str, int], numerics: str, *, accuracy: bool) -> Iterator[str]:
    """`mixed_fma` counts the `v_fma_mix*` instructions in each cut's machine code."""
    bodies = splice.bodies()
    forms, shimmed = kernel_forms(splice.plan), bodies.shimmed
    has_mma = any(form.opcode == "mma" for form in forms)
    if any(".wmma.f32." in name for name in shimmed) or (has_mma and numerics == "amd"):
        yield "one WMMA adds 16 exact products and C and rounds once to f32; AMD's own rounding is unmeasured"
    if numerics == "amd":
        yield "ZLUDA translates the original as the `amd` numerics say, and a NaN's sign and payload do not matter"
    else:
        yield "the original ran as on an H100, which is not what ZLUDA makes of it on an AMD GPU"
    if any(map(is_approximate, forms)) or any(part in name for name in shimmed for part in _APPROXIMATE):
        yield "each `.approx` instruction is the same function as AMD's; both were taken to be correctly rounded"
    if any("cvt.pk.fp8" in name or "cvt.pk.bf8" in name for name in shimmed):
        yield "AMD's FP8 conversion keeps the sign of a NaN; its ISA does not say which NaN it gives"
    if not accuracy and any("ftz" in form for form in forms):
        yield "`.ftz` was honoured; without --accuracy ZLUDA ignores it, so subnormal values may differ on the GPU"
    if bodies.fast_math:
        yield "the bitcode lets AMD's compiler fuse or reorder float operations; they ran as written"
    for name, count in mixed_fma.items():
        if count:
            yield f"the machine code of `{name}` has {count:,} v_fma_mix* instructions, {_MIXED_FMA_NOTE}"


def is_approximate(form: Form) -> bool:
    return "approx" in form or "full" in form
