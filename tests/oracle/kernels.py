"""A small kernel with a loop and two warps a block, its hand-written body, and ways to plant faults in a body."""

from tests.helpers import HEADER, ROOT, write_recipe

KERNEL = (
    HEADER
    + """
.visible .entry k(.param .align 8 .b8 p[24])  // one struct (as the layers have)
{
	.reg .pred %p<3>;
	.reg .b16 %rs<2>;
	.reg .b32 %r<16>;
	.reg .b64 %rd<8>;
	ld.param.u64 %rd1, [p];
	ld.param.u64 %rd2, [p+8];
	ld.param.u32 %r10, [p+16];
	mov.u32 %r0, %ctaid.y;
	mov.u32 %r1, %ctaid.x;
	mad.lo.u32 %r0, %r0, 3, %r1;
	mov.u32 %r1, %tid.z;
	mad.lo.u32 %r0, %r0, 2, %r1;
	mov.u32 %r1, %tid.x;
	mad.lo.u32 %r0, %r0, 32, %r1;
	mul.wide.u32 %rd3, %r0, 4;
	add.u64 %rd4, %rd1, %rd3;
	add.u64 %rd5, %rd2, %rd3;
	ld.global.u32 %r4, [%rd4];  // loaded
	add.u32 %r5, %r4, 7;  // first
	mov.u32 %r6, 0;
LOOP:
	mul.lo.u32 %r5, %r5, 3;  // top
	xor.b32 %r5, %r5, %r6;  // bottom
	add.u32 %r6, %r6, 1;
	setp.lt.u32 %p1, %r6, %r10;
	@%p1 bra LOOP;
	cvt.u16.u32 %rs1, %r5;
	setp.lt.s32 %p2, %r5, 0;
	mul.wide.u32 %rd6, %r5, 77;  // mixed
	add.u32 %r9, %r5, 1;  // last
	st.global.u32 [%rd5], %r9;
	ret;
}
"""
)
STAGES = {
    "loaded": ["%r4"],
    "first": ["%r5"],
    "top": ["%r5"],
    "bottom": ["%r5", "%r6"],
    "mixed": ["%rs1", "%p2", "%rd6", "%r5"],  # five words, which do not fill whole 16-byte stores
    "last": ["%r9"],
}
BODY = """
extern "C" __device__ void body(const uint32_t *in, uint32_t *out) {
    const uint32_t lane = __builtin_amdgcn_workitem_id_x(), warp = __builtin_amdgcn_workitem_id_z();
    const uint32_t block = __builtin_amdgcn_workgroup_id_x() + 3 * __builtin_amdgcn_workgroup_id_y();
    uint32_t value = in[SPLICE_IN_r4] + 7, turn = 0;
    SPLICE_STAGE(first, value);
    do {
        value *= 3;
        SPLICE_STAGE(top, value);
        value ^= turn;
        SPLICE_STAGE(bottom, value, turn);
    } while (++turn < in[SPLICE_IN_r10]);
    const uint64_t wide = value * 77ull;
    const uint32_t words[] = {uint16_t(value), int32_t(value) < 0, uint32_t(wide), uint32_t(wide >> 32), value};
    SPLICE_STAGE_ARRAY(mixed, words);
    out[0] = value + 1;
}
"""
# The arena holds the input from 0 and the output from 2048. Each takes 1536 bytes.
LAUNCH = """
entry = "k"
grid = [3, 2, 1]
block = [32, 1, 2]
[buffers.arena]
size = 1048576
fill = {{ type = "u32", count = 384, seed = 1 }}
[[params]]
0 = {{ buffer = "arena" }}
8 = {{ buffer = "arena", offset = 2048 }}
16 = {{ u32 = {turns} }}
"""
PROBE = "[probe]\npointer = 8\noffset = 6144\nsize = 1000000\n"


def line_of(mark, kernel=KERNEL):
    return next(number for number, line in enumerate(kernel.split("\n"), 1) if line.endswith(f"// {mark}"))


def toy_recipe(folder, body=BODY, *, turns=3, more="", kernel=KERNEL):
    """`body` is HIP source, or "ptx" or "auto"."""
    (folder / "k.launch.toml").write_text(LAUNCH.format(turns=turns))
    (folder / "body.hip").write_text(body)
    cut = f"lines = [{line_of('first', kernel)}, {line_of('last', kernel)}]\n"
    cut += f"body = '{body}'" if body in ("ptx", "auto") else "source = 'body.hip'"
    for name, registers in STAGES.items():
        more += f"[[stage]]\nname = '{name}'\nline = {line_of(name, kernel)}\nregisters = {registers}\n"
    return write_recipe(folder, kernel, cut, launch="k.launch.toml", more=more)


def changed(text, old, new):
    assert text.count(old) == 1, old
    return text.replace(old, new)


def sample_recipe(folder, layer, body):
    text = changed((ROOT / "recipes" / f"{layer}.toml").read_text(), 'body = "auto"', f'body = "{body}"')
    path = folder / f"{layer}.toml"
    path.write_text(changed(text, f'"{layer}.launch.toml"', f"'{ROOT / 'recipes' / layer}.launch.toml'"))
    return path


def codes(ran):
    return {problem["code"] for problem in ran.json["problems"]}
