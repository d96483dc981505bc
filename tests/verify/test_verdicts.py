"""When agreement counts, what a verdict assumes, and the command's options."""

import json

import pytest

from tests.helpers import case_recipe, cases, read_case
from tests.verify.kernels import EXCHANGE, SCALE, SCALE_BODY, plant


def doubts(ran):
    assert (ran.code, ran.json["verdict"]) == (3, "inconclusive")
    return {problem["code"] for problem in ran.json["problems"]}


@pytest.mark.parametrize("case", cases("cuts", "networks"))
def test_recorded_cuts_moved_into_ptx_are_identical(splice, tmp_path, case, bitcode_only):
    ran = splice("verify", case_recipe(tmp_path, case, "body = 'ptx'"), "--json")
    assert ran.json.get("verdict", "refused") == ("refused" if "refuse" in read_case(case) else "identical")


def test_a_cut_that_never_ran(splice, tmp_path):
    code = f"st.global.f32 [%rd4], %f1;\nsetp.lt.u32 %p1, %r4, 9;\n@%p1 bra SKIP;\n{SCALE}SKIP:"
    assert doubts(splice("verify", plant(tmp_path, code, scale="ptx"), "--json")) == {"never-ran"}
    assert splice("verify", plant(tmp_path, code, n=9, scale="ptx")).code == 0


def test_outputs_that_stay_untouched(splice, tmp_path):
    assert doubts(splice("verify", plant(tmp_path, SCALE, fill="value = 0.0", scale="ptx"), "--json")) == {"untouched"}


def test_outputs_that_are_all_nan(splice, tmp_path):
    code = SCALE.replace("[%rd4], %f3;", "[%rd4+4], %f4;").replace(
        "// scale>", "// scale>\nmul.rn.f32 %f4, %f3, 0f7FC00000;"
    )
    assert doubts(splice("verify", plant(tmp_path, code, scale="ptx"), "--json")) == {"all-nan"}


def test_live_outs_that_are_all_nan_behind_ordinary_outputs(splice, tmp_path):
    code = SCALE.replace("// scale>", "// scale>\nmax.f32 %f3, %f3, 0f3F800000;")
    assert doubts(splice("verify", plant(tmp_path, code, fill="value = nan", scale="ptx"), "--json")) == {"all-nan"}


def test_an_original_that_faults(splice, tmp_path):
    assert doubts(splice("verify", plant(tmp_path, SCALE, out=64, scale="ptx"), "--json")) == {"original-faults"}


def test_an_intrinsic_without_a_shim(splice, tmp_path):
    body = "OUT(f3) = BITS(__builtin_amdgcn_cubeid(FLOAT(f1), FLOAT(f2), 1));"
    ran = splice("verify", plant(tmp_path, SCALE, scale=body), "--json")
    assert doubts(ran) == {"unknown-intrinsic"}
    assert "llvm.amdgcn.cubeid" in ran.json["problems"][0]["message"]
    assert ran.json["compared_bytes"] == 0


def test_a_live_out_that_the_original_leaves_unset_may_be_anything(splice, tmp_path):
    code = """
    setp.lt.u32 %p1, %r1, 40;
    // <scale
    @%p1 mul.rn.f32 %f3, %f1, %f2;
    // scale>
    @%p1 st.global.f32 [%rd4], %f3;
    """
    ran = splice("verify", plant(tmp_path, code, scale=SCALE_BODY), "--json")
    assert (ran.json["verdict"], ran.json["register_bytes"]) == ("identical", 3 * 40 * 4)


def test_lanes_may_leave_a_cut_apart_and_others_may_jump_past_it(splice, tmp_path):
    code = """
    mov.f32 %f3, %f2;
    setp.lt.u32 %p1, %r1, 5;
    setp.gt.u32 %p2, %r1, 20;
    @%p1 bra DONE;
    // <scale
    @%p2 bra DONE;
    mul.rn.f32 %f3, %f1, %f2;
    // scale>
    DONE:
    st.global.f32 [%rd4], %f3;
    """
    ran = splice(
        "verify", plant(tmp_path, code, scale="OUT(f3) = IN(p2) ? IN(f3) : BITS(FLOAT(f1) * FLOAT(f2));"), "--json"
    )
    assert (ran.json["verdict"], ran.json["register_bytes"]) == ("identical", 3 * 59 * 4)


def test_a_warning_that_both_sides_have_only_warns(splice, tmp_path):
    code = "st.shared.u32 [TILE], %r1;" + EXCHANGE
    ran = splice("verify", plant(tmp_path, code, swap="ptx"), "--json")
    assert "shared-race" in {warning["code"] for warning in ran.json["warnings"]}
    assert "warning" not in {difference["kind"] for difference in ran.json["differences"]}


def test_blocks_choose_what_runs(splice, tmp_path):
    recipe = plant(tmp_path, SCALE, scale=SCALE_BODY + "OUT(f3) += THREAD == 5;")
    assert splice("verify", recipe, "--blocks", "1:2", "--json").json["calls"] == {"scale": 4}
    assert [splice("verify", recipe, "--blocks", blocks).code for blocks in ("1:2", "0,2", "3", "2:1", "x")] == [
        0,
        1,
        2,
        2,
        2,
    ]


@pytest.mark.parametrize(
    "options", [("--numerics", "ampere"), ("--device", "hip"), ("--device", "cuda", "--blocks", "0")]
)
def test_bad_options_are_refused_before_anything_is_built(splice, tmp_path, options):
    assert splice("verify", plant(tmp_path, SCALE, scale="ptx"), *options).code == 2
    assert not (tmp_path / "build").exists()


def test_the_verdict_is_kept_with_the_hashes_of_what_ran(splice, tmp_path):
    def kept(**settings):
        ran = splice("verify", plant(tmp_path, SCALE, **settings), "-o", "out", "--json")
        verdict, report = (
            json.loads((tmp_path / "out" / name).read_text()) for name in ("verdict.json", "report.json")
        )
        assert verdict == ran.json
        assert verdict["files"].items() <= report["files"].items()
        return verdict["files"]["extra.bc"], verdict["inputs"]["launch"]

    first, other_inputs, other_body = kept(scale=SCALE_BODY), kept(scale=SCALE_BODY, n=5), kept(scale="ptx")
    assert first[0] == other_inputs[0] != other_body[0]
    assert first[1] == other_body[1] != other_inputs[1]


def test_assumptions_follow_from_the_code(splice, tmp_path):
    def assumed(code, body, *options):
        return " ".join(splice("verify", plant(tmp_path, code, scale=body), *options, "--json").json["assumptions"])

    flushing = SCALE.replace("mul.rn", "mul.rn.ftz")
    assert ".ftz" in assumed(flushing, "ptx")
    assert ".ftz" not in assumed(flushing, "ptx", "--accuracy")
    assert not any(word in assumed(SCALE, SCALE_BODY) for word in (".ftz", "v_fma_mix", ".approx"))
    mixed = "OUT(f3) = BITS(__builtin_fmaf(__builtin_bit_cast(_Float16, uint16_t(IN(f1))), FLOAT(f2), 1));"
    assert "v_fma_mix" not in assumed(SCALE, mixed)  # the machine code has shown what it does
    assert "v_fma_mix" in assumed(SCALE + ".shared .b8 big[70000]; st.shared.u32 [big], %r0;", mixed)  # past AMD's LDS
