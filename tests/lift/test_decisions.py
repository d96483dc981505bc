"""What the lifter decides: renaming or gathering, pairing, the boundary, and what it refuses."""

import json
import re

import pytest

from tests.helpers import CASES, case_recipe, write_recipe
from tests.lift.kernels import STORE, TILE, mma, recipe

pytestmark = pytest.mark.slow


@pytest.fixture
def proven(splice, tmp_path):
    """Verifies a recipe, and gives its cut's report with the build's warnings and source."""

    def run(path, *options):
        ran = splice("verify", path, "-o", "out", "--json", *options)
        assert (ran.code, ran.json.get("verdict")) == (0, "identical"), ran.text
        report = json.loads((tmp_path / "out" / "report.json").read_text())
        warnings = {warning["code"]: warning for warning in report["warnings"]}
        source = (tmp_path / "out" / "body.hip").read_text()
        return {**report["cuts"][0], "warnings": warnings, "source": source, "level": ran.json["level"]}

    return run


def test_mma_that_share_a_pair_across_loads_and_other_mma(proven, tmp_path):
    other = "%r9, %r10, %r11, %r12"
    inside = mma(20, 5) + mma(30, 5, other, "0, 0") + "ld.global.v2.u32 {%r13, %r14}, [%rd4+48];\n"
    inside += mma(22, 13) + mma(32, 13, other, "0, 0")
    after = STORE + "st.global.v4.u32 [%rd5+16], {%r30, %r31, %r32, %r33};"
    assert proven(recipe(tmp_path, inside, after=after))["wmma"] == 4


def test_an_mma_is_not_paired_with_one_that_needs_its_result(proven, tmp_path):
    assert proven(recipe(tmp_path, mma(20, 5) + mma(22, 7, c="%r20, %r21")))["wmma"] == 4


def test_accumulators_stay_in_tile_form_round_a_loop(proven, tmp_path):
    inside = f"mov.u32 %r40, 0;\nAGAIN:\n{TILE}add.u32 %r40, %r40, 1;\nsetp.lt.u32 %p1, %r40, %r41;\n@%p1 bra AGAIN;"
    cut = proven(recipe(tmp_path, inside, before="mov.u32 %r41, %nctaid.x; add.u32 %r41, %r41, 2;"))
    loop = re.search(r"^(block\d+):\n(.*?)goto \1;", cut["source"], re.MULTILINE | re.DOTALL)[2]
    assert "tile_k32" in loop
    assert "to_tile" not in loop


@pytest.mark.parametrize("target", ["gfx1201", "gfx1100"])
def test_a_result_that_is_only_transposed_crosses_no_lanes(proven, tmp_path, target):
    inside = TILE + "".join(f"movmatrix.sync.aligned.m8n8.trans.b16 %r{30 + i}, %r{20 + i};\n" for i in range(4))
    after = "st.global.v4.u32 [%rd5], {%r30, %r31, %r32, %r33};"
    cut = proven(recipe(tmp_path, inside, after=after), "--target", target)
    assert (tmp_path / "out" / "body.s").read_text().count("permute_b32") == cut["words_in"] + cut["words_out"] == 12


def test_the_boundary_holds_only_what_cannot_be_recomputed(proven, splice, tmp_path):
    before = "ld.global.u32 %r50, [%rd1];"
    inside = f"{TILE}xor.b32 %r20, %r20, %r50;\nadd.s64 %rd6, %rd5, 16;\nst.global.u32 [%rd5+32], %r0;"
    path = recipe(tmp_path, inside, before=before, after=STORE.replace("%rd5", "%rd6"))
    exact = splice("check", path, "--json").json["cuts"][0]
    assert {"%r0", "%rd5", "%r20"} <= set(exact["live_in"])
    assert "%rd6" in exact["live_out"]
    cut = proven(path)
    # A and B, the uniform word, and the address of a parameter; only the first eight and the results are permuted.
    assert (cut["words_in"], cut["words_out"], cut["lds_permutes"]) == (8 + 1 + 2, 4, 8 + 4)


def test_warp_instructions_see_the_lanes_that_are_played(proven, tmp_path):
    inside = f"""{TILE}
        setp.lt.s32 %p1, %r20, 0;
        vote.sync.ballot.b32 %r30, %p1, -1;
        mov.u32 %r31, %lanemask_lt;
        shfl.sync.down.b32 %r32|%p2, %r21, 3, 31, -1;
        shfl.sync.idx.b32 %r33, %r22, %r23, 31, -1;
        shfl.sync.idx.b32 %r34, %r22, 5, 31, -1;
        shfl.sync.bfly.b32 %r35, %r22, 22, 31, -1;
        @%p1 bra SKIP;
        activemask.b32 %r21;
        SKIP:
        selp.b32 %r36, %r0, 7, %p2;"""
    after = (
        STORE
        + "st.global.v4.u32 [%rd5+16], {%r30, %r31, %r32, %r33}; st.global.v4.u32 [%rd5+32], {%r34, %r35, %r36, 0};"
    )
    assert proven(recipe(tmp_path, inside, after=after, threads=64))["lanes"] == "renamed"


def test_a_lane_may_fetch_what_another_has_just_stored(proven, tmp_path):
    inside = """mov.u32 %r60, tile;
        mad.lo.u32 %r60, %r0, 16, %r60;
        st.shared.v4.u32 [%r60], {%r12, %r11, %r10, %r9};
        ld.shared.v4.u32 {%r5, %r6, %r7, %r8}, [%r60];
        """
    source = proven(recipe(tmp_path, inside + TILE, threads=64))["source"]
    assert re.search(r"store<SHARED.*wave_barrier\(\);.*load<SHARED", source, re.DOTALL)


FIRST_WARP_ONLY = f"setp.ge.u32 %p1, %r0, 32;\n@%p1 bra SKIP;\n{TILE}SKIP:\nxor.b32 %r20, %r20, %r9;"
FALLBACKS = {
    "partial warp": {"inside": FIRST_WARP_ONLY, "threads": 48},
    "under divergence": {
        "inside": FIRST_WARP_ONLY,
        "before": "setp.gt.u32 %p2, %r0, 40; @%p2 bra OUT;",
        "after": f"OUT: {STORE}",
        "threads": 64,
    },
    "local memory": {"inside": f"{TILE}ld.local.u32 %r20, [depot];", "before": "st.local.u32 [depot], %r9;"},
}


@pytest.mark.parametrize("reason", FALLBACKS)
def test_where_renaming_is_in_doubt_fragments_are_gathered(proven, tmp_path, reason):
    cut = proven(recipe(tmp_path, **FALLBACKS[reason]))
    assert cut["lanes"] == "gathered"
    assert reason in cut["warnings"]["gathered"]["message"]


def test_atomics_keep_the_order_of_the_threads(proven, tmp_path):
    """Each lane gets its own count back, and the floats are summed in order."""
    inside = f"{TILE}atom.global.add.u32 %r20, [%rd2+60], 1;\natom.global.exch.b32 %r21, [%rd2+56], %r20;\n"
    inside += "cvt.rn.f32.s32 %r30, %r9; red.global.add.f32 [%rd2+52], %r30;"
    assert proven(recipe(tmp_path, inside))["lanes"] == "renamed"
    assert proven(recipe(tmp_path, inside), "--target", "gfx1100")["level"] == "machine"


@pytest.mark.parametrize("guard", ["@%p1", "@!%p1 bra SKIP;"])
def test_a_difference_names_the_atomic_whose_order_is_not_kept(proven, splice, tmp_path, guard):
    inside = f"{TILE}setp.lt.u32 %p1, %r0, 24; {guard} atom.global.add.u32 %r20, [%rd2+60], 1;\nSKIP: mov.b32 %r21, 0;"
    ran = splice("verify", recipe(tmp_path, inside), "--json")
    message = ran.json["differences"][0]["message"]
    (module,) = tmp_path.glob("*.ptx")
    line = int(re.search(r"the atomic on line (\d+)", message)[1])
    assert "atom.global" in module.read_text().splitlines()[line - 1]
    assert proven(recipe(tmp_path, inside, body="body = 'gather'"))["lanes"] == "gathered"


def test_a_guard_is_renamed_only_if_the_block_is_known(proven, splice, tmp_path):
    assert proven(recipe(tmp_path, FIRST_WARP_ONLY, threads=64))["lanes"] == "renamed"
    report = splice("build", recipe(tmp_path, FIRST_WARP_ONLY, launch=False), "--json").json
    assert report["cuts"][0]["lanes"] == "gathered"


def test_calls_jump_tables_and_tangled_loops(proven, tmp_path):
    functions = """.shared .align 4 .b8 seen[4];
        .func (.param .align 8 .b8 r[12]) mix(.param .b64 x, .param .b16 y) {
            .reg .b32 a, b; .reg .b16 h; .reg .b64 w; .reg .pred p; .local .align 4 .b8 own[8];
            ld.param.b64 w, [x]; ld.param.b16 h, [y]; mov.b64 {a, b}, w;
            st.local.v2.b32 [own], {b, a}; st.shared.b32 [seen], 1; st.param.b64 [r], w; st.param.b32 [r+8], 0;
            setp.lt.s32 p, a, 0; @p ret;
            ld.local.b32 a, [own]; st.param.b32 [r], a; st.param.b16 [r+10], h; ret;
        }""".replace(".align 4 .b8 own", ".align 8 .b8 own")
    inside = f"""{TILE}
        and.b32 %r30, %r9, 1; and.b32 %r31, %r10, 7;
        WAYS: .branchtargets LEFT, RIGHT;
        brx.idx %r30, WAYS;
        LEFT: mad.lo.u32 %r20, %r20, 3, %r31;
        RIGHT: sub.s32 %r31, %r31, 1;
        setp.gt.s32 %p1, %r31, 0;
        @%p1 bra LEFT;
        {{ .param .b64 x; .param .b16 y; .param .align 8 .b8 r[12];
        st.param.b64 [x], %rd4; st.param.b32 [x], %r21; st.param.b32 [x+4], %r22; st.param.b16 [y], 77;
        call (r), mix, (x, y);
        ld.param.b32 %r21, [r]; ld.param.b32 %r22, [r+8]; }}"""
    assert proven(recipe(tmp_path, inside, functions=functions))["lanes"] == "renamed"


def test_rounding_twice_is_not_fused_into_rounding_once(proven, tmp_path):
    inside = """{ .reg .f16 h, g; .reg .f32 x, y;
        mov.b32 {h, g}, %r1; cvt.f32.f16 x, h; cvt.f32.f16 y, g; mul.rn.f32 x, x, y; cvt.rn.f16.f32 h, x;
        fma.rn.f32 y, x, y, y; cvt.rn.f16.f32 g, y; mov.b32 %r20, {h, g}; }"""
    for target in ("gfx1201", "gfx1100"):
        assert proven(recipe(tmp_path, inside + "\n" + TILE), "--target", target)["level"] == "machine"


def test_an_instruction_with_no_translation_is_named_with_a_range_that_avoids_it(splice, tmp_path):
    path = recipe(tmp_path, f"{TILE}vmad.u32.u32.u32 %r20, %r1, %r2, %r20;")
    ran = splice("check", path, "--json")
    (problem,) = ran.json["problems"]
    assert (ran.code, problem["code"]) == (1, "unsupported-instruction")
    assert "vmad" in problem["message"]
    assert problem["hint"].endswith(f"lines = [{problem['line'] - 2}, {problem['line'] - 1}]")


def test_one_phase_is_a_costly_boundary_and_all_are_not(splice, tmp_path):
    ptx = CASES / "networks" / "relu-chain" / "kernel.ptx"

    def warnings(cut):
        found = splice("check", write_recipe(tmp_path, ptx, cut, entry="relu_chain"), "--json").json["warnings"]
        return [warning for warning in found if warning["code"] == "costly-boundary"]

    (warning,) = warnings("phases = [2, 2]")
    assert not warnings(warning["hint"].removeprefix("a better range is "))


def test_lifted_source_builds_for_any_target_and_is_not_overwritten(splice, tmp_path):
    path = case_recipe(tmp_path, CASES / "networks" / "relu-chain")
    assert splice("lift", path, "-o", "mine").code == 0
    source = tmp_path / "mine" / "body.hip"
    text = source.read_text()
    assert all(mark in text for mark in ("// ---- Phase 2: 32 x 64 x 64", "SPLICE_STAGE_AS(L::id(), p2,"))
    for target in ("gfx1201", "gfx1100"):
        assert splice("verify", tmp_path / "mine" / "recipe.toml", "--target", target).code == 0

    source.write_text(text.replace("encode4<e4m3, true>", "encode4<e4m3, false>", 1))
    assert splice("verify", tmp_path / "mine" / "recipe.toml").code == 1
    assert splice("lift", path, "-o", "mine").code == 2
    assert source.read_text() != text


def test_an_mma_is_not_paired_across_a_store_that_waits_for_its_result(proven, tmp_path):
    before = "mov.u32 %r60, tile; mad.lo.u32 %r60, %r0, 16, %r60; st.shared.v4.u32 [%r60], {%r9, %r10, %r11, %r12};"
    inside = f"""{mma(20, 5)}
        and.b32 %r30, %r20, 12; add.u32 %r30, %r30, %r60;
        ld.shared.u32 %r31, [%r30];
        st.shared.v2.u32 [%r60], {{%r7, %r8}};
        ld.shared.v2.u32 {{%r13, %r14}}, [%r60];
        {mma(22, 13)}
        xor.b32 %r20, %r20, %r31;"""
    assert proven(recipe(tmp_path, inside, before=before))["wmma"] == 4


@pytest.mark.parametrize("body", ["auto", "gather"])
def test_words_that_agree_in_each_round_differ_once_lanes_have_left_in_different_ones(proven, tmp_path, body):
    inside = f"""{TILE}
        mov.u32 %r40, 0;
        AGAIN: add.u32 %r40, %r40, 1;
        activemask.b32 %r41;
        shfl.sync.idx.b32 %r20, %r40, 31, 31, %r41;
        st.shared.u32 [tile], %r40;
        bar.warp.sync %r41;
        ld.shared.u32 %r22, [tile];
        bar.warp.sync %r41;
        setp.le.u32 %p1, %r40, %r0;
        @%p1 bra AGAIN;
        shfl.sync.bfly.b32 %r21, %r20, 1, 31, -1;
        shfl.sync.bfly.b32 %r23, %r22, 2, 31, -1;"""
    proven(recipe(tmp_path, inside, body=f"body = '{body}'"))


def test_lanes_may_part_at_a_jump_table_though_one_way_has_an_mma(proven, tmp_path):
    before = f"""and.b32 %r30, %r9, 1; mov.u32 %r50, 0;
        WAYS: .branchtargets LEFT, RIGHT, NEVER;
        brx.idx %r30, WAYS;
        NEVER: {TILE} bra ON;
        LEFT: mov.u32 %r50, 1; bra ON;
        RIGHT: mov.u32 %r50, 2;
        ON:"""
    proven(recipe(tmp_path, f"{TILE}shfl.sync.bfly.b32 %r20, %r50, 1, 31, -1;", before=before))


def test_registers_may_be_named_like_the_listings_own_copies(proven, tmp_path):
    inside = """{ .reg .b32 x, x_next, y, y_now;
        mov.u32 x, 0; ld.global.v2.u32 {y, y_now}, [%rd4+48];
        AGAIN: add.u32 x_next, x, 1; mad.lo.u32 %r20, %r20, x_next, y; mad.lo.u32 %r21, x, x_next, y_now;
        add.u32 x, x_next, 1;
        setp.lt.u32 %p1, x, 5;
        @%p1 bra AGAIN; }"""
    proven(recipe(tmp_path, inside))


def test_an_indexed_parameter_is_read_only_if_its_guard_holds(proven, tmp_path):
    inside = """mov.u32 %r30, %nctaid.x; mov.u64 %rd6, in; mad.wide.u32 %rd6, %r30, 1000000, %rd6;
        setp.eq.u32 %p1, %r30, 0;
        @%p1 ld.param.u32 %r20, [%rd6];
        sub.s64 %rd6, %rd6, 1000000;
        ld.param.u32 %r21, [%rd6+8]; ld.param.u32 %r22, [out]; sub.u32 %r21, %r21, %r22; mov.u32 %r22, 1;"""
    proven(recipe(tmp_path, inside))


def test_mma_in_a_called_function_are_counted_and_renamed(proven, splice, tmp_path):
    loads = "".join(f"ld.global.v4.u32 {{%r{n}, %r{n + 1}, %r{n + 2}, %r{n + 3}}}, [%rd1+{4 * n - 4}];" for n in (1, 5))
    functions = (
        ".func multiply(.reg .b64 %rd1, .reg .b64 %rd5) {\n.reg .b32 %r<24>;\n"
        f"{loads}\n{mma(20, 5, c='0, 0')}{mma(22, 7, c='0, 0')}{STORE}\nret;\n}}\n"
    )
    cut = proven(recipe(tmp_path, "call multiply, (%rd4, %rd5);", after="", functions=functions, whole=True))
    assert (cut["lanes"], cut["lds_permutes"]) == ("renamed", 0)
    (entry,) = splice("phases", tmp_path / "kernel.ptx", "--json").json["entries"]
    assert (entry["mma"], entry["called_mma"]) == (0, 2)


def test_a_whole_entry_is_not_made_strict_by_another_function(proven, tmp_path):
    """That is what ZLUDA would do, and it takes no part."""
    functions = ".func other(.reg .f64 %fd1) { add.rz.f64 %fd1, %fd1, %fd1; ret; }\n"
    assert "strict-fp" not in proven(recipe(tmp_path, TILE, functions=functions, whole=True))["warnings"]
    assert "v_fma_mix" in (tmp_path / "out" / "body.s").read_text()
