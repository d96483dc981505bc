"""AMD instructions in each rewrite's helper: python benchmarks/rewrites.py

A helper is compiled inside a kernel that loads its operands and stores its results, and the count of that kernel
with an empty helper is taken off. For a surface store, `direct` is the code that is left when the surface object is
a known constant, so its tests fold away; `inlined` is all that a call site carries, and `general` what it may call.
Counts are static and include waits.
"""

import re
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from splicer.api.build import BuildOptions, prepare
from splicer.api.check import load_plan
from splicer.emit.kernel import calling_kernel
from splicer.launch import Image, Redirect
from splicer.link.bodies import assemble, disassemble
from splicer.run.cpu.objects import SURFACE_OFFSET, image_objects
from splicer.toolchain.codegen import generate

TARGETS = ("gfx1201", "gfx1100")
AT, HALVES, WORDS = "[handle, {r0, r1}]", "{h0, h1, h2, h3}", "{r0, r1, r2, r3}"
RGBA16F = Image(64, 64, "rgba16f")
SURFACES = {
    "rgba16f": RGBA16F,
    "redirected": replace(RGBA16F, redirect=Redirect("", 512)),
    **{name: Image(64, 64, name) for name in ("rg16f", "r32f", "rgba8snorm")},
}
# Each statement, with the surfaces that its direct path is counted for.
STATEMENTS = {
    f"sust.b.2d.b32.zero {AT}, {{r2}};": ("r32f", "rg16f", "redirected"),
    f"sust.b.2d.v2.b16.zero {AT}, {{h0, h1}};": ("rg16f",),
    f"sust.b.2d.v4.b16.zero {AT}, {HALVES};": ("rgba16f", "redirected"),
    f"sust.p.2d.b32.zero {AT}, {{r2}};": ("r32f",),
    f"sust.p.2d.v4.b32.zero {AT}, {WORDS};": ("rgba16f", "rgba8snorm", "redirected"),
    "cvt.rn.satfinite.e4m3x2.f16x2 h0, r0;": (),
    "cvt.rn.satfinite.relu.e4m3x2.f16x2 h0, r0;": (),
    "cvt.rn.f16x2.e4m3x2 r0, h0;": (),
    f"tex.base.2d.v4.f16.s32 {HALVES}, {AT};": (),
    f"tex.base.2d.v4.f16.f32 {HALVES}, {AT};": (),
    "movmatrix.sync.trans.aligned.m8n8.b16 r0, r0;": (),
    f"mma.sync.aligned.m16n8k32.row.col.f16.e4m3.e4m3.f16 {{r0, r1}}, {WORDS}, {{r0, r1}}, {{r2, r3}};": (),
}
PTX = """.version 8.7
.target sm_89
.address_size 64
.entry k() {{ .reg .b64 handle; .reg .b32 r<4>; .reg .b16 h<4>;
{}
ret; }}"""
RECIPE = """format = 1
rewrite = [{use = "surface-stores"}, {use = "e4m3"}, {use = "upstream"}]
kernel = {entry = "k", file = "k.ptx"}"""


def kernel_for(helper):
    """The handle is the same in all lanes, as a kernel parameter is."""
    ir = calling_kernel(helper, 256)
    return re.sub(r"(%place[01] = .*) %own", r"\1 %registers", ir) if helper.signature.inputs[0].bits == 64 else ir


@cache
def with_constant_object(build, surface):
    data = "".join(f"\\{byte:02X}" for byte in image_objects(SURFACES[surface], 1 << 40, 1 << 41)[SURFACE_OFFSET:])
    pointer = "ptr addrspace(4)"
    ir = re.sub(
        rf"inttoptr i64 %\w+ to {re.escape(pointer)}",
        f"bitcast {pointer} @object to {pointer}",
        disassemble(build.bitcode),
    )
    return assemble(f'{ir}@object = internal addrspace(4) constant [128 x i8] c"{data}", align 32', build.options.gpu)


def counts(build, ir, surface=None):
    """Of the kernel, and of what it calls."""
    bitcode = with_constant_object(build, surface) if surface else build.bitcode
    code = generate(ir, [bitcode, *build.libraries.bitcodes], build.options.gpu)
    functions = re.findall(r"(?ms)^([\w.]+):(?: *;[^\n]*)?\n(.*?)^\.Lfunc_end", code.assembly)
    sizes = [(".amdhsa_kernel" in text, len(re.findall(r"(?m)^\t[a-z]\w+", text))) for _, text in functions]
    return sum(size for is_kernel, size in sizes if is_kernel), sum(size for is_kernel, size in sizes if not is_kernel)


def frame(build, helper):
    """The kernel's own cost, round a helper that only keeps its operands alive."""
    signature = helper.signature
    words, results = (
        f"[{signature.words_in} x i32]",
        f"[{signature.words_out} x i32]" if signature.words_out else "void",
    )
    lines = [f"define internal {results} @empty({words} %in) {{"]
    for word in range(signature.words_in):
        lines += [f"%w{word} = extractvalue {words} %in, {word}", f'call void asm sideeffect "", "v"(i32 %w{word})']
    for word in range(signature.words_out):
        lines += [f"%o{word} = insertvalue {results} {f'%o{word - 1}' if word else 'poison'}, i32 %w{word}, {word}"]
    lines += [f"ret {results} {f'%o{signature.words_out - 1}' if signature.words_out else ''}", "}"]
    ir = re.sub(rf"(call .*)@{signature.symbol}\(", r"\1@empty(", kernel_for(helper))
    return counts(build, ir + "\n".join(lines))[0]


def main():
    with TemporaryDirectory() as name:
        (Path(name) / "k.ptx").write_text(PTX.format("\n".join(STATEMENTS)))
        (Path(name) / "k.toml").write_text(RECIPE)
        plan = load_plan(Path(name) / "k.toml")
    builds = [prepare(plan, BuildOptions(target)) for target in TARGETS]
    print(f"| helper | path | {' | '.join(TARGETS)} |\n|---|---|{'--:|' * len(TARGETS)}")
    for helper, surfaces in zip(plan.helpers, STATEMENTS.values(), strict=True):
        frames, whole = [frame(b, helper) for b in builds], [counts(b, kernel_for(helper)) for b in builds]
        rows = {f"direct, {name}": [counts(b, kernel_for(helper), name) for b in builds] for name in surfaces}
        for path, measured in {**rows, "inlined": whole}.items():
            figures = " | ".join(str(own - less) for (own, _), less in zip(measured, frames, strict=True))
            print(f"| `{helper.range.instructions[0].form}` | {path} | {figures} |", flush=True)
        if whole[0][1]:
            print(f"| | general | {' | '.join(str(called) for _, called in whole)} |")


if __name__ == "__main__":
    main()
