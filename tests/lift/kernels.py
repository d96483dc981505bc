"""Small kernels round a few mma, for tests of what the lifter decides."""

from tests.helpers import HEADER, write_recipe

_START = """
.visible .entry k(.param .u64 in, .param .u64 out)
{
.reg .pred %p<8>;
.reg .b32 %r<200>;
.reg .b64 %rd<20>;
.local .align 4 .b8 depot[16];
.shared .align 16 .b8 tile[4096];
ld.param.u64 %rd1, [in];
ld.param.u64 %rd2, [out];
mov.u32 %r0, %tid.x;
mul.wide.u32 %rd3, %r0, 64;
add.s64 %rd4, %rd1, %rd3;
add.s64 %rd5, %rd2, %rd3;
ld.global.v4.u32 {%r1, %r2, %r3, %r4}, [%rd4];
ld.global.v4.u32 {%r5, %r6, %r7, %r8}, [%rd4+16];
ld.global.v4.u32 {%r9, %r10, %r11, %r12}, [%rd4+32];
mov.b32 %r20, 0; mov.b32 %r21, 0; mov.b32 %r22, 0; mov.b32 %r23, 0;
"""
_MMA = "mma.sync.aligned.m16n8k32.row.col.f16.e4m3.e4m3.f16"
_ENCODE = "cvt.rn.satfinite.e4m3x2.f16x2"
STORE = "st.global.v4.u32 [%rd5], {%r20, %r21, %r22, %r23};"


def mma(d, b, a="%r1, %r2, %r3, %r4", c=None):
    """Accumulates into registers d and d + 1, from B in registers b and b + 1."""
    result = f"%r{d}, %r{d + 1}"
    return f"{_MMA} {{{result}}}, {{{a}}}, {{%r{b}, %r{b + 1}}}, {{{c or result}}};\n"


TILE = mma(20, 5) + mma(22, 7)


def recipe(
    folder, inside, *, before="", after=STORE, threads=32, launch=True, functions="", body="body = 'auto'", whole=False
):
    """A recipe that cuts exactly `inside`, or else the whole entry."""
    start = f"{HEADER}{functions}{_START}{before}\n"
    first = start.count("\n") + 1
    lines = [first, first + inside.strip().count("\n")]
    (folder / "k.launch.toml").write_text(
        f"entry = 'k'\ngrid = [1, 1, 1]\nblock = [{threads}, 1, 1]\n"
        f"[buffers.in]\nsize = {64 * threads}\nfill = {{type = 'e4m3', seed = 1, std = 1}}\n"
        f"[buffers.out]\nsize = {64 * threads}\n"
        "[[params]]\n0 = {buffer = 'in'}\n[[params]]\n0 = {buffer = 'out'}\n"
    )
    text = f"{start}{inside.strip()}\n{after}\nret;\n}}\n"
    extent = "whole = true" if whole else f"lines = {lines}"
    return write_recipe(folder, text, f"{extent}\n{body}", launch=launch and folder / "k.launch.toml")


def perceptron(rows, layers, held):
    """Layer by layer over tiles of rows, which share each layer's weights. `held` other words are kept meanwhile."""
    lines = [f".reg .b32 a<{4 * rows}>, b<8>, d<8>, e<{held + 1}>; .reg .b16 l, h; .reg .b64 w;"]
    lines.append("mad.wide.u32 w, %r0, 32, %rd1;")
    lines += [f"ld.volatile.shared.u32 e{index}, [tile+{4 * index}];" for index in range(held)]
    factors = [", ".join(f"a{4 * row + word}" for word in range(4)) for row in range(rows)]
    lines += [f"ld.global.v4.u32 {{{a}}}, [%rd4+{16 * row}];" for row, a in enumerate(factors)]
    for layer in range(layers):
        lines += [f"ld.global.u32 b{word}, [w+{32 * layer + 4 * word}];" for word in range(8)]
        for row, a in enumerate(factors):
            lines += [f"{_MMA} {{d{n}, d{n + 1}}}, {{{a}}}, {{b{n}, b{n + 1}}}, {{0, 0}};" for n in (0, 2, 4, 6)]
            for word, low in enumerate((0, 1, 4, 5)):
                lines.append(f"{_ENCODE} l, d{low}; {_ENCODE} h, d{low + 2}; mov.b32 a{4 * row + word}, {{l, h}};")
    lines += [f"st.global.v4.u32 [%rd5+{16 * row}], {{{a}}};" for row, a in enumerate(factors)]
    lines += [f"st.volatile.shared.u32 [tile+{4 * index}], e{index};" for index in range(held)]
    return "{\n" + "\n".join(lines) + "\n}"
