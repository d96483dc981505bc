"""Each pass on a few lines of PTX: what it changes, and a neighbour that it must leave alone."""

import re

import pytest

from splicer.lift.pipeline import STEP_NAMES
from tests.lift.dumps import dump as dump_of
from tests.lift.kernels import TILE, mma, recipe

LOAD_B = "ld.global.v4.u32 {%r5, %r6, %r7, %r8}, [%rd4+48];\n"
TRANSPOSES = "".join(f"movmatrix.sync.aligned.m8n8.trans.b16 %r{20 + i}, %r{20 + i};\n" for i in range(4))
ZEROS = "mov.b32 %r20, 0; mov.b32 %r21, 0; mov.b32 %r22, 0; mov.b32 %r23, 0;\n"


@pytest.fixture
def dump(splice, tmp_path):
    return lambda *arguments, **kernel: dump_of(splice, tmp_path, *arguments, **kernel)


def encode(word, low, high, code="e4m3"):
    convert = f"cvt.rn.satfinite.{code}x2.f16x2"
    return f"{{ .reg .b16 l, h; {convert} l, %r{low}; {convert} h, %r{high}; mov.b32 %r{word}, {{l, h}}; }}\n"


def test_every_pass_has_a_test_here():
    assert {f"test_{name}" for name in STEP_NAMES} <= set(globals())


def test_the_command_prints_the_ir_and_keeps_it(splice, tmp_path):
    path = recipe(tmp_path, TILE)
    ran = splice("lift", path, "--dump-after", "Place", "-o", "out")
    assert ran.code == 0
    assert (tmp_path / "out" / "body.place.ir").read_text() in ran.out
    wrong = splice("lift", path, "--dump-after", "plaice", "-o", "out")
    assert wrong.code == 2
    assert "place" in wrong.err


def test_read(dump):
    inside = "add.u32 %r20, %r1, 7; st.global.u32 [%rd2], %r20;\nld.global.u32 %r21, [%rd2+8];"
    assert dump("read", inside, after="st.global.u32 [%rd5], %r21;").nodes == [
        "%0:u32 = argument(out, 0)",
        "%1:u32 = argument(out, 1)",
        "%2:u64 = join(u32) %0, %1",
        "%3:u64 = load_parameter(u64, 0) %2",
        "%4:u32 = argument(r1, 0, per_lane)",
        "goto block1",
        "%5:u32 = integer(add, u32) %4, 7",
        "!0 store(global, u32, 1, 0) %3, %5",
        "%6:u32 = lane_load(global, 8, 4) %3 after !0",
        "goto block2",
        "!1 return(r21, 0) %6",
    ]


def test_fuse_codes(dump):
    stored = dump("fuse_codes", encode(20, 9, 10))
    assert stored.sequence("encode_two", "encode_four", "positive_nans") == ["encode_four", "positive_nans"]
    multiplied = dump("fuse_codes", encode(1, 9, 10) + TILE)
    codes = multiplied.of("encode_four")[0].partition(":")[0]
    assert f") {codes}, " in multiplied.of("warp_product")[0]
    upper = dump("fuse_codes", "{ .reg .b16 l, h; mov.b32 {l, h}, %r1; cvt.rn.f16x2.e4m3x2 %r20, h; }")
    assert upper.of("decode_two") == ["%1:u32 = decode_two(e4m3, upper) %0"]


def test_pair_tiles(dump):
    paired = dump("pair_tiles", TILE)
    assert not paired.of("warp_product")
    assert ["alone" in tile for tile in paired.of("tile_product")] == [False]
    chained = dump("pair_tiles", mma(20, 5) + mma(22, 7, c="%r20, %r21"))
    assert ["alone" in tile for tile in chained.of("tile_product")] == [True, True]


def test_turn_tiles(dump):
    mixed = TILE.replace("e4m3.e4m3", "e4m3.e5m2")
    turned = dump("turn_tiles", ZEROS + mixed + TRANSPOSES)
    assert "e5m2.e4m3" in turned.of("tile_product")[0]
    for transpose in turned.of("transpose"):  # what is left of them serves the probe
        assert not any(re.search(rf"{transpose.partition(':')[0]}\b", node) for node in turned.of("return"))
    also_stored = dump("turn_tiles", ZEROS + mixed + "st.global.u32 [%rd5+32], %r20;\n" + TRANSPOSES)
    assert "e4m3.e5m2" in also_stored.of("tile_product")[0]


def test_choose_tile_form(dump):
    def between(first, second):
        return f"{TILE}{first}.rn.f16x2 %r1, %r20, %r20; {second}.rn.f16x2 %r2, %r21, %r21;\n{TILE}"

    assert dump("choose_tile_form", between("mul", "mul")).text.count("in tile form") == 1
    assert dump("choose_tile_form", between("mul", "add")).text.count("in tile form") == 0


def test_place(dump):
    placed = dump("place", LOAD_B + TILE)
    assert not placed.sequence("tile_product", "lane_load")
    assert len(placed.of("wmma")) == 1
    # A arrives plain and is exchanged; B is fetched in tile form, and C is a constant.
    assert sum("to_tile" in exchange for exchange in placed.of("exchange")) == 2
    assert sum("for_other_lanes" in load for load in placed.of("load_words")) == 4


def test_round_in_halves(dump):
    inside = TILE + encode(1, 20, 22) + encode(2, 21, 23) + TILE
    assert len(dump("round_in_halves", inside, "--fp8", "widened").of("rounded_operand")) == 1
    assert not dump("round_in_halves", inside, "--fp8", "native").of("rounded_operand")


def test_merge_loads(dump):
    loads = [f"ld.global.u32 %r{20 + index}, [%rd4+{4 * index}];\n" for index in range(4)]
    assert [load.count(":u32") for load in dump("merge_loads", "".join(loads)).of("load_words")] == [4]
    loads.insert(2, "st.global.u32 [%rd5], %r9;\n")
    assert [load.count(":u32") for load in dump("merge_loads", "".join(loads)).of("load_words")] == [2, 2]


def test_sink(dump):
    product = "mul.f32 %r30, %r1, %r2; setp.eq.u32 %p1, %r9, 0;\n"
    branch = dump("sink", f"{product}@%p1 bra SKIP;\nst.global.u32 [%rd5], %r30;\nSKIP:")
    assert branch.block_of("float") == branch.block_of("store")
    loop = dump("sink", f"{product}AGAIN: st.global.u32 [%rd5], %r30;\n@%p1 bra AGAIN;")
    assert loop.block_of("float") != loop.block_of("store")


def test_schedule(dump):
    loads = "".join(f"ld.global.u32 %r{30 + index}, [%rd4+{16 * index}];\n" for index in range(3))
    stores = "".join(f"st.local.u32 [depot+{4 * index}], %r{30 + index};\n" for index in range(3))
    assert dump("sink", loads + stores).sequence("load_words", "store") == ["load_words"] * 3 + ["store"] * 3
    assert dump("schedule", loads + stores).sequence("load_words", "store") == ["load_words", "store"] * 3


def test_fence_stretches(dump):
    def held(count):
        loads = "".join(f"ld.global.u32 %r{30 + index}, [%rd4+{16 * index}];\n" for index in range(count))
        return loads + "".join(f"st.global.u32 [%rd5+{16 * index}], %r{30 + index};\n" for index in range(count))

    assert len(dump("fence_stretches", held(120)).of("keep_order")) > 1
    assert not dump("fence_stretches", held(40)).of("keep_order")


def test_schedule_probes(dump):
    inside = TILE + "".join(f"st.global.u32 [%rd5+{16 * index}], %r{20 + index};\n" for index in range(4))
    before = dump("fence_stretches", inside).sequence("probe", "store")
    after = dump("schedule_probes", inside).sequence("probe", "store")
    assert before[-1] == "probe"  # what has no place yet is printed last
    assert after[-1] == "store"
    assert sorted(before) == sorted(after)


def test_add_hints(dump):
    loop = f"AGAIN:\n{TILE}sub.u32 %r41, %r41, 1;\nsetp.ne.u32 %p1, %r41, 0;\n@%p1 bra AGAIN;"
    looping = dump("add_hints", loop, before="mov.u32 %r41, %nctaid.x;")
    assert looping.block_of("keep_single") == looping.block_of("wmma")
    handed_over = dump("add_hints", "st.global.u32 [%rd4+48], %r9;\n" + LOAD_B + TILE)
    order = handed_over.sequence("store", "keep_accesses")
    assert order[order.index("store") + 1] == "keep_accesses"
    assert not dump("add_hints", LOAD_B + TILE).sequence("keep_single", "keep_accesses")
