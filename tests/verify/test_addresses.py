"""Live-outs that are addresses, and what the kernel's callees mean for a verdict."""

import pytest

from tests.verify.kernels import SCALE, plant

# The cut names FIRST before TILE and the call site passes TILE first, so both arrays move.
TWO_ARRAYS = """
    .shared .align 4 .b8 FIRST[64];
    // <place
    mov.u32 %r7, FIRST;
    mov.u32 %r5, TILE;
    add.u32 %r6, %r5, 8;
    // place>
    st.shared.u32 [%r6], 7;
    ld.shared.u32 %r8, [%r6];
    st.global.u32 [%rd4], %r8;
"""


def with_module_text(recipe, text):
    (module,) = recipe.parent.glob("*.ptx")
    module.write_text(module.read_text().replace(".visible .entry", f"{text} .visible .entry"))
    return recipe


@pytest.mark.parametrize("launch", [True, False])
@pytest.mark.parametrize(("offset", "verdict"), [(8, "identical"), (12, "different")])
def test_an_address_may_move_only_as_far_as_its_array(splice, tmp_path, launch, offset, verdict):
    recipe = plant(tmp_path, TWO_ARRAYS, launch=launch, place=f"OUT(r6) = IN(TILE) + {offset};")
    assert splice("verify", recipe, "--json").json["verdict"] == verdict


@pytest.mark.parametrize(("space", "name"), [("const", "TABLE"), ("param", "n")])
def test_a_constant_or_parameter_address_survives_the_call(splice, tmp_path, space, name):
    code = f"// <take\nmov.u64 %rd5, {name};\n// take>\nld.{space}.u32 %r5, [%rd5];\nst.global.u32 [%rd4], %r5;"
    recipe = with_module_text(plant(tmp_path, code, launch=False, take="ptx"), ".const .b32 TABLE = 5;")
    assert splice("verify", recipe, "--json").json["verdict"] == "identical"


def test_assumptions_cover_called_functions(splice, tmp_path):
    callee = ".func f() { .reg .f32 a; ex2.approx.ftz.f32 a, 0f3F800000; ret; }"
    recipe = with_module_text(plant(tmp_path, f"call f;{SCALE}", scale="ptx"), callee)
    assumed = " ".join(splice("verify", recipe, "--json").json["assumptions"])
    assert "`.approx`" in assumed
    assert "`.ftz`" in assumed
