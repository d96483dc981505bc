"""PTX that an instruction-by-instruction translation gets wrong: it is translated rightly, or refused by line."""

import pytest

from tests.helpers import CASES, case_recipe, write_recipe
from tests.lift.kernels import TILE, recipe

pytestmark = pytest.mark.slow

ODD = "and.b32 %r30, %r0, 1; setp.eq.u32 %p1, %r30, 1;"
BY_DATA = "and.b32 %r30, %r9, 1; setp.eq.u32 %p1, %r30, 1;"
BY_WARP = "setp.lt.u32 %p1, %r0, 32;"


def shuffle(mask, result="%r20"):
    return f"shfl.sync.bfly.b32 {result}, %r1, 2, 31, {mask};"


def arms(first, second):
    return f"@%p1 bra OTHER;\n{first}\nbra DONE;\nOTHER:\n{second}\nDONE:\nadd.u32 %r22, %r20, 1;"


def verdict(splice, path, *options):
    ran = splice("verify", path, "--json", *options)
    return ran.json.get("verdict") or ran.text


SPLIT = {
    "shuffles": (ODD, arms(shuffle(-1), shuffle(-1))),
    "by data": (BY_DATA, arms(shuffle(-1), shuffle(-1))),
    "a mask in a register": (BY_DATA + "mov.u32 %r31, -1;", arms(shuffle("%r31"), shuffle(-1))),
    "votes": (ODD, arms(*["vote.sync.ballot.b32 %r20, %p1, -1;"] * 2)),
    "reductions": (ODD, arms(*["redux.sync.add.u32 %r20, %r1, -1;"] * 2)),
    "warp barriers": (BY_DATA, arms(*["bar.warp.sync -1;"] * 2)),
    "block barriers": (BY_DATA, arms(*["barrier.sync 0;"] * 2)),
    "guards": (BY_DATA, f"@%p1 {shuffle(-1)}\n@!%p1 {shuffle(-1)}"),
    "an arm and the join": (ODD, f"@%p1 bra DONE;\n{shuffle(-1)}\nDONE:\n{shuffle(-1, '%r21')}"),
}


@pytest.mark.parametrize("name", SPLIT)
def test_one_warp_operation_met_from_two_places_is_refused(splice, tmp_path, name):
    before, inside = SPLIT[name]
    path = recipe(tmp_path, inside, before=before)
    ran = splice("check", path, "--json")
    (problem,) = ran.json["problems"]
    assert (ran.code, problem["code"]) == (1, "split-warp-operation")
    lines = (tmp_path / "kernel.ptx").read_text().splitlines()
    assert all(".sync" in lines[place["line"] - 1] for place in (problem, *problem["related"]))


def test_it_is_refused_through_calls_too(splice, tmp_path):
    functions = ".func meet() { bar.warp.sync -1; ret; }\n"
    path = recipe(tmp_path, arms("call meet;", "call meet;"), before=BY_DATA, functions=functions)
    assert [problem["code"] for problem in splice("check", path, "--json").json["problems"]] == ["split-warp-operation"]


OWN_LANES = f"activemask.b32 %r31; {shuffle('%r31')}"
APART = {
    "constants": (ODD, arms(shuffle(0x55555555), shuffle(0xAAAAAAAA))),
    "active masks": (ODD, arms(OWN_LANES, OWN_LANES)),
    "a ballot": (
        ODD + "vote.sync.ballot.b32 %r31, %p1, -1; not.b32 %r32, %r31;",
        arms(shuffle("%r32"), shuffle("%r31")),
    ),
    "one arm twice": (ODD, f"@%p1 bra A;\n{shuffle(0x55555555)}\nA: @%p1 bra B;\n{shuffle(0x55555555, '%r21')}\nB:"),
    "whole warps": (BY_WARP, arms(shuffle(-1), shuffle(-1, "%r21"))),
}


@pytest.mark.parametrize("name", APART)
def test_arms_that_keep_to_their_own_lanes_are_lifted(splice, tmp_path, name):
    before, inside = APART[name]
    assert verdict(splice, recipe(tmp_path, inside, before=before, threads=64)) == "identical"


@pytest.mark.parametrize(("first", "second"), [("u8 %r1", "u16 %r2"), ("u16 %r1", "u8 %r2")])
def test_words_of_unlike_origin_are_not_paired(splice, tmp_path, first, second):
    inside = f"ld.global.{first}, [%rd4+48];\nld.global.{second}, [%rd4+50];\n{TILE}"
    assert verdict(splice, recipe(tmp_path, inside)) == "identical"


def test_a_narrowed_and_a_widened_word_are_not_paired(splice, tmp_path):
    inside = f"""{{ .reg .b16 h; ld.global.u16 h, [%rd4+48]; ld.global.u64 %rd6, [%rd4+56];
        cvt.u32.u16 %r1, h; cvt.u32.u64 %r2, %rd6; }}
        {TILE}"""
    assert verdict(splice, recipe(tmp_path, inside)) == "identical"


# The addresses are made in the cut, enter it, and leave it.
@pytest.mark.parametrize("lines", [[37, 50], [40, 44], [38, 39], [42, 43]])
def test_a_const_or_param_address_may_have_32_bits(splice, tmp_path, lines):
    case = CASES / "corners" / "short-pointers"
    path = write_recipe(tmp_path, case / "kernel.ptx", f"lines = {lines}", launch=case / "launch.toml")
    assert verdict(splice, path) == "identical"


def test_a_short_address_may_be_widened_before_its_use(splice, tmp_path):
    functions = ".const .align 4 .u32 table[4] = {3, 1, 4, 1};\n"
    inside = """and.b32 %r30, %r9, 12; mov.u32 %r31, table; add.u32 %r31, %r31, %r30; cvt.u64.u32 %rd6, %r31;
        ld.const.u32 %r20, [%rd6]; cvta.const.u64 %rd7, %rd6; ld.u32 %r21, [%rd7];"""
    assert verdict(splice, recipe(tmp_path, inside, functions=functions)) == "identical"


def test_const_data_is_not_global(splice, tmp_path):
    assert verdict(splice, case_recipe(tmp_path, CASES / "corners" / "long-isspacep")) == "identical"
    functions = ".const .align 4 .u32 table[4] = {3, 1, 4, 1};\n"
    before = "cvta.const.u64 %rd6, table; setp.lt.s32 %p2, %r9, 0; selp.b64 %rd6, %rd6, %rd1, %p2;"
    inside = "isspacep.global %p1, %rd6; selp.u32 %r20, 1, 2, %p1; isspacep.const %p1, %rd6; selp.u32 %r21, 1, 2, %p1;"
    assert verdict(splice, recipe(tmp_path, inside, before=before, functions=functions)) == "identical"
