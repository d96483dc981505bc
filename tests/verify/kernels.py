"""Small kernels with hand-written bodies, in which faults can be planted."""

from tests.helpers import HEADER, write_recipe

PROLOGUE = (
    HEADER
    + """.visible .entry k(.param .u64 in, .param .u64 out, .param .u32 n) {
    .reg .pred %p<4>;
    .reg .b16 %h<4>;
    .reg .b32 %r<12>;
    .reg .f32 %f<8>;
    .reg .b64 %rd<8>;
    .shared .align 4 .b8 TILE[256];
    ld.param.u64 %rd1, [in];
    ld.param.u64 %rd2, [out];
    ld.param.u32 %r4, [n];
    mov.u32 %r1, %tid.x;
    mov.u32 %r2, %ctaid.x;
    mad.lo.u32 %r3, %r2, 64, %r1;
    mad.wide.u32 %rd3, %r3, 8, %rd1;
    mad.wide.u32 %rd4, %r3, 8, %rd2;
    ld.global.v2.f32 {%f1, %f2}, [%rd3];
"""
)
LAUNCH = """entry = "k"
grid = [3, 1, 1]
block = [64, 1, 1]
[buffers.in]
size = 1536
fill = [{{ type = "f32", {fill} }}]
[buffers.out]
size = {out}
[[params]]
0 = {{ buffer = "in" }}
[[params]]
0 = {{ buffer = "out" }}
[[params]]
0 = {{ u32 = {n} }}
"""
SOURCE = """
#define IN(name) in[SPLICE_IN_##name]
#define OUT(name) out[SPLICE_OUT_##name]
#define FLOAT(name) __builtin_bit_cast(float, IN(name))
#define BITS(value) __builtin_bit_cast(uint32_t, float(value))
#define THREAD (__builtin_amdgcn_workgroup_id_x() * 64 + __builtin_amdgcn_workitem_id_x())
"""


def plant(folder, code, *, launch=True, fill="std = 1.0, seed = 1", n=4, out=1536, **bodies):
    """A recipe for PROLOGUE + code. A cut lies between `// <NAME` and `// NAME>`; its body is HIP or "ptx"."""
    ptx = f"{PROLOGUE}{code}\n    ret;\n}}\n"
    lines = [line.strip() for line in ptx.splitlines()]
    cuts = ""
    for name, body in bodies.items():
        cuts += f"[[cut]]\nname = '{name}'\nlines = [{lines.index(f'// <{name}') + 2}, {lines.index(f'// {name}>')}]\n"
        cuts += f"body = '{body}'\n" if body in ("ptx", "auto") else f"source = '{name}.hip'\n"
        function = f'extern "C" __attribute__((device)) void {name}(const uint32_t *in, uint32_t *out)'
        (folder / f"{name}.hip").write_text(f"{SOURCE}{function} {{\n{body}\n}}\n")
    (folder / "launch.toml").write_text(LAUNCH.format(fill=fill, n=n, out=out))
    return write_recipe(folder, ptx, launch="launch.toml" if launch else None, more=cuts)


# Each thread multiplies, swaps its product with the other warp through shared memory, stores it, and adds.
EXCHANGE = """
    // <swap
    mul.rn.f32 %f3, %f1, %f2;
    mov.u32 %r5, TILE;
    mad.lo.u32 %r6, %r1, 4, %r5;
    st.shared.f32 [%r6], %f3;
    bar.sync 0;
    xor.b32 %r7, %r1, 32;
    mad.lo.u32 %r8, %r7, 4, %r5;
    ld.shared.f32 %f4, [%r8];
    st.global.f32 [%rd4+4], %f4;
    add.rn.f32 %f5, %f3, %f2;
    // swap>
    st.global.f32 [%rd4], %f5;
"""
EXCHANGE_BODY = """
    auto tile = (__attribute__((address_space(3))) float *)IN(TILE);
    auto place = (float *)(IN(rd4) | uint64_t(in[SPLICE_IN_rd4 + 1]) << 32);
    float product = FLOAT(f1) * FLOAT(f2);
    tile[IN(r1)] = product;
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
    place[1] = tile[IN(r1) ^ 32];
    OUT(f5) = BITS(product + FLOAT(f2));
"""

SCALE = """
    // <scale
    mul.rn.f32 %f3, %f1, %f2;
    // scale>
    st.global.f32 [%rd4], %f3;
"""
SCALE_BODY = "OUT(f3) = BITS(FLOAT(f1) * FLOAT(f2));"
