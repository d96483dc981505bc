"""A few lines for each spelling whose meaning only a GPU can settle. Run as a script, this records what one gives:

    python tests/run/hardware/spellings.py tests/data/h100/spellings.json

It needs CuPy and nothing of the product, whose reading of these lines is what the record tests.
"""

import json
import subprocess
import sys
from pathlib import Path

THREADS, WORDS, DYNAMIC_SHARED = 4, 8, 1024

# The lines write %r10 to %r17. %r1 and %rd1 hold the thread's number, and %rd2 a zero that no compiler can see.
_FRAME = """.version 8.7
.target sm_89
.address_size 64
{before}
.visible .entry k(.param .u64 out, .param .u64 zero)
{{
.reg .b32 %r<32>; .reg .b16 %h<8>; .reg .b64 %rd<8>; .reg .f32 %f<8>; .reg .f64 %fd<4>; .reg .pred %p<4>;
ld.param.u64 %rd0, [out]; ld.param.u64 %rd2, [zero]; mov.u32 %r1, %tid.x; cvt.u64.u32 %rd1, %r1;
mov.b32 %r10, 90; mov.b32 %r11, 91; mov.b32 %r12, 92; mov.b32 %r13, 93;
mov.b32 %r14, 94; mov.b32 %r15, 95; mov.b32 %r16, 96; mov.b32 %r17, 97;
{lines}
mad.wide.u32 %rd0, %r1, 32, %rd0;
st.global.v4.b32 [%rd0], {{%r10, %r11, %r12, %r13}}; st.global.v4.b32 [%rd0+16], {{%r14, %r15, %r16, %r17}};
ret;
}}
"""
LINE = 11  # where the lines under test are

_COUNT = "{" + ", ".join(map(str, range(64))) + "}"
_BYTES = f".const .align 16 .u8 t[64] = {_COUNT};"
_WORDS = f".const .align 16 .u32 t[64] = {_COUNT}; .global .align 16 .u32 g[64] = {_COUNT};"
_SHAPES = ".global .v2 .u32 pairs[8]; .global .u32 rows[4][4]; .global .u16 halves[8];"
_EXTERN = ".extern .shared .align {} .b8 {}[];".format
_FIXED = ".shared .align 4 .b8 fixed[12]; st.shared.u32 [fixed], 9; ld.volatile.shared.u32 %r17, [fixed];"
_POINT = "[%rd2, {%r1, %r1}]"


def _distances(origin, *names):
    moves = (f"mov.u32 %r3, {name}; sub.u32 %r{10 + i}, %r3, %r2;" for i, name in enumerate(names))
    return f"mov.u32 %r2, {origin}; " + " ".join(moves)


def _spaces(address):
    spaces = enumerate(("global", "const", "shared", "local"), 10)
    return address + " ".join(f"isspacep.{space} %p1, %rd3; selp.u32 %r{i}, 1, 0, %p1;" for i, space in spaces)


SPELLINGS = {
    "index-by-register": (_BYTES, "ld.const.u8 %r10, t[%r1]; ld.const.u8 %r11, t[%r1+2]; ld.const.u8 %r12, t[%rd1];"),
    "index-words": (
        _WORDS,
        "shl.b32 %r2, %r1, 2; ld.const.u32 %r10, t[%r2]; ld.const.u32 %r11, t[%r2+4]; ld.global.u32 %r12, g[%r2];"
        " ld.const.u8 %r13, t[4]; ld.const.v2.u32 {%r14, %r15}, t[8];",
    ),
    "index-wide": (_WORDS, "shl.b64 %rd3, %rd1, 2; ld.global.u32 %r10, g[%rd3+8]; ld.const.u32 %r11, t[%rd3];"),
    "index-address": (
        _WORDS,
        "mov.u64 %rd3, g; mov.u64 %rd4, g[%r1]; sub.u64 %rd4, %rd4, %rd3; mov.b64 {%r10, %r11}, %rd4;"
        " mov.u64 %rd4, g[%r1+3]; sub.u64 %rd4, %rd4, %rd3; mov.b64 {%r12, %r13}, %rd4;"
        " cvta.global.u64 %rd4, g[%r1]; sub.u64 %rd4, %rd4, %rd3; mov.b64 {%r14, %r15}, %rd4;",
    ),
    "index-negative": (
        _WORDS,
        "neg.s32 %r2, %r1; mov.u64 %rd3, g; mov.u64 %rd4, g[%r2]; sub.u64 %rd4, %rd4, %rd3; mov.b64 {%r10, %r11}, %rd4;"
        " .reg .u32 u; .reg .s32 s; mov.b32 u, %r2; mov.b32 s, %r2;"
        " mov.u64 %rd4, g[u]; sub.u64 %rd4, %rd4, %rd3; mov.b64 {%r12, %r13}, %rd4;"
        " mov.u64 %rd4, g[s]; sub.u64 %rd4, %rd4, %rd3; mov.b64 {%r14, %r15}, %rd4;",
    ),
    "index-shared": (
        "",
        ".shared .align 16 .u32 s[32]; shl.b32 %r2, %r1, 2; st.shared.u32 s[%r2], %r1; st.shared.u32 s[20], 7;"
        " ld.shared.u32 %r10, s[%r2]; ld.shared.u32 %r11, [s+80]; " + "mov.u32 %r3, s; mov.u32 %r4, s[%r1+1];"
        " sub.u32 %r12, %r4, %r3;",
    ),
    "index-shapes": (
        _SHAPES,
        " ".join(
            f"mov.u64 %rd3, {name}; mov.u64 %rd4, {name}[3]; sub.u64 %rd4, %rd4, %rd3; cvt.u32.u64 %r{i}, %rd4;"
            for i, name in enumerate(("pairs", "rows", "halves"), 10)
        ),
    ),
    "offset-expressions": (
        _WORDS,
        "ld.const.u32 %r10, [t+1<<2]; ld.const.u32 %r11, [t+4|8]; ld.const.u32 %r12, [t+0?4:8];"
        " ld.const.u32 %r13, [t+16-4]; add.u32 %r14, %r1+1<<2, 1; mov.u64 %rd3, g+2<<3; ld.global.u32 %r15, [%rd3];"
        " ld.global.u32 %r16, [%rd3+-4];",
    ),
    "single-in-expressions": (
        "",
        "mov.f32 %f1, (0f3FC00000); mov.b32 %r10, %f1; mov.f32 %f1, -(0f3FC00000); mov.b32 %r11, %f1;"
        " mov.f32 %f1, (0f3FC00000)+1.0; mov.b32 %r12, %f1; mov.f32 %f1, +(0f3FC00000); mov.b32 %r13, %f1;"
        " mov.f64 %fd1, -(0f3FC00000); mov.b64 {%r14, %r15}, %fd1; mov.u32 %r16, (0f3FC00000)>1.0;",
    ),
    "double-in-single": (
        "",
        "mov.f32 %f1, 0d7FF8123456789ABC; mov.b32 %r10, %f1; mov.f32 %f1, 1e39; mov.b32 %r11, %f1;"
        " mov.f32 %f1, 1e-40; mov.b32 %r12, %f1; mov.f32 %f1, .1+.2*3.; mov.b32 %r13, %f1;"
        " cvt.rn.f32.f64 %f1, 0f3FC00000; mov.b32 %r14, %f1; cvt.f64.f32 %fd1, 0.1; mov.b64 {%r15, %r16}, %fd1;",
    ),
    "predicate-constants": (
        "",
        "selp.u32 %r10, 1, 2, !0; selp.u32 %r11, 1, 2, 2; selp.u32 %r12, 1, 2, 1<<32; mov.pred %p1, 2;"
        " selp.u32 %r13, 1, 2, %p1; selp.u32 %r14, 1, 2, 3>4;",
    ),
    "id-vectors": ("", "mov.v4.u32 {%r10, %r11, %r12, %r13}, %ntid; mov.v4.u32 {%r14, %r15, %r16, %r17}, %nctaid;"),
    "id-elements": (
        "",
        "mov.u32 %r10, %tid .x; mov.u32 %r11, %tid.w; mov.u32 %r12, %tid.r; mov.u32 %r13, %ntid.g;"
        " mov.u32 %r14, %ntid.a; mov.v4.u16 {%h1, %h2, %h3, %h4}, %tid; mov.b32 %r15, {%h1, %h4};"
        " .reg .v4 .u32 v; mov.v4.u32 v, %ctaid; mov.u32 %r16, v .w;",
    ),
    "extern-order-of-use": (_EXTERN(4, "a") + _EXTERN(128, "b"), _FIXED + _distances("fixed", "b", "a")),
    "extern-wide-first": (_EXTERN(128, "a") + _EXTERN(4, "b"), _FIXED + _distances("fixed", "b", "a")),
    "extern-unused": (_EXTERN(128, "a") + _EXTERN(4, "b"), _FIXED + _distances("fixed", "b")),
    "extern-three": (
        _EXTERN(32, "a") + _EXTERN(8, "b") + _EXTERN(256, "c"),
        _FIXED + _distances("fixed", "a", "b", "c") + " mov.u32 %r13, %dynamic_smem_size;",
    ),
    "static-order": (
        ".shared .align 4 .b8 m[20]; .shared .align 4 .b8 idle[400];" + _EXTERN(4, "e"),
        ".shared .align 4 .b8 a[12]; .shared .align 64 .b8 b[8]; .shared .align 2 .b8 c[2]; .shared .b8 spare[100];"
        + _distances("a", "e", "c", "m", "b"),
    ),
    "space-of-const": (_WORDS, _spaces("cvta.const.u64 %rd3, t; add.u64 %rd3, %rd3, %rd2;")),
    "space-of-global": (_WORDS, _spaces("cvta.global.u64 %rd3, g; add.u64 %rd3, %rd3, %rd2;")),
    "space-of-param": ("", _spaces("cvta.param.u64 %rd3, zero; add.u64 %rd3, %rd3, %rd2;")),
    "space-of-null": ("", _spaces("mov.u64 %rd3, %rd2;")),
    "null-gather": ("", "mov.f32 %f1, 0.5; tld4.a.2d.v4.f32.f32 {%r10, %r11, %r12, %r13}, [%rd2, {%f1, %f1}];"),
    "null-level": ("", f"tex.level.2d.v4.u32.s32 {{%r10, %r11, %r12, %r13}}, {_POINT}, 0;"),
    "null-texture-size": ("", "txq.width.b32 %r10, [%rd2]; txq.height.b32 %r11, [%rd2];"),
    "null-surface-size": ("", "suq.width.b32 %r10, [%rd2]; suq.height.b32 %r11, [%rd2];"),
    **{
        f"null-{name}-{mode}": ("", "shl.b32 %r2, %r1, 3; " + line.replace("MODE", mode))
        for mode in ("zero", "clamp", "trap")
        for name, line in {
            "load": "suld.b.2d.v2.b32.MODE {%r10, %r11}, [%rd2, {%r2, %r1}];",
            "store": "sust.b.2d.b32.MODE [%rd2, {%r2, %r1, %r1, %r1}], %r1;",
            "formatted": f"sust.p.2d.v4.b32.MODE {_POINT}, {{%r1, %r1, %r1, %r1}};",
        }.items()
    },
}


def kernel_round(lines, before=""):
    return _FRAME.format(before=before, lines=lines)


def kernel_of(name):
    before, lines = SPELLINGS[name]
    return kernel_round(lines, before)


def _on_gpu(name):
    import cupy

    out = cupy.zeros(THREADS * WORDS, "uint32")
    module = cupy.cuda.function.Module()
    module.load(kernel_of(name).encode())
    module.get_function("k")((1,), (THREADS,), (out, cupy.uint64(0)), shared_mem=DYNAMIC_SHARED)
    return out.get().tolist()


def _record(path):
    """Each runs in a process of its own, since a fault ends a CUDA context. A fault is recorded as its message."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    runs = {name: subprocess.Popen([sys.executable, __file__, name], **options) for name in SPELLINGS}
    rows = []
    for name, run in runs.items():
        last = run.communicate()[0].splitlines()[-1]
        rows.append(f'"{name}": {json.dumps(last) if run.returncode else last}')
    path.write_text("{\n" + ",\n".join(rows) + "\n}\n")


if __name__ == "__main__":
    if sys.argv[1] in SPELLINGS:
        print(_on_gpu(sys.argv[1]))
    else:
        _record(Path(sys.argv[1]))
