"""A kernel of one multiplication, with a body of the user's, for tests that are about neither."""

from tests.helpers import HEADER, write_recipe

KERNEL = (
    HEADER
    + """.visible .entry k(.param .u64 data)
{
.reg .f32 %f<4>;
.reg .b64 %rd<1>;
ld.param.u64 %rd0, [data];
ld.global.f32 %f1, [%rd0];
mul.rn.f32 %f2, %f1, 0f3F000000;
add.rn.f32 %f3, %f2, %f2;
st.global.f32 [%rd0], %f3;
ret;
}
"""
)
CUT = "lines = [10, 10]\n"


def body(top, factor="FACTOR"):
    product = f"__builtin_bit_cast(float, in[0]) * ({factor})"
    return (
        f'{top}\nextern "C" __device__ void body(const uint32_t *in, uint32_t *out) {{\n'
        f"    out[0] = __builtin_bit_cast(uint32_t, {product});\n}}\n"
    )


def recipe(folder, keys="source = 'body.hip'"):
    return write_recipe(folder, KERNEL, CUT + keys)
