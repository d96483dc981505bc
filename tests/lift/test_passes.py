"""Each pass on a few lines of PTX: what it changes, and a neighbour that it must leave alone."""

import re

import pytest

from splicer.lift.pipeline import STEP_NAMES
from tests.lift.dumps import dump as dump_of
from tests.lift.kernels import TILE, mma, perceptron, recipe

LOAD_B = "ld.global.v4.u32 {%r5, %r6, %r7, %r8}, [%rd4+48];\n"
TRANSPOSES = "".join(f"movmatrix.sync.aligned.m8n8.trans.b16 %r{20 + i}, %r{20 + i};\n" for i in range(4))
COUNT = "mov.u32 %r41, %nctaid.x;"
ZEROS = "mov.b32 %r20, 0; mov.b32 %r21, 0; mov.b32 %r22, 0; mov.b32 %r23, 0;\n"


@pytest.fixture
def dump(splice, tmp_path):
    return lambda *arguments, **kernel: dump_of(splice, tmp_path, *arguments, **kernel)


def encode(word, low, high, code="e4m3"):
    convert = f"cvt.rn.satfinite.{code}x2.f16x2"
    return f"{{ .reg .b16 l, h; {convert} l, %r{low}; {convert} h, %r{high}; mov.b32 %r{word}, {{l, h}}; }}\n"


def words(first):
    return ", ".join(f"%r{first + index}" for index in range(4))


def counted(body, first=""):
    return f"{first}\nAGAIN:\n{body}\nsub.u32 %r41, %r41, 1;\nsetp.ne.u32 %p1, %r41, 0;\n@%p1 bra AGAIN;"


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
        "%6:u32 = lane_load(global, 8, 4, u32) %3 after !0",
        "goto block2",
        "!1 return(r21, 0) %6",
    ]


def test_order_atomics(dump):
    def lanes_read(atomic):
        return len(dump("order_atomics", TILE + atomic).of("read_lane"))

    assert lanes_read("red.global.add.f32 [%rd2], %r20;") == 1
    assert lanes_read("atom.global.add.u32 %r20, [%rd4], 1;") == 3  # the address's two words, and the result
    assert lanes_read("atom.global.add.u32 %r30, [%rd4], %r20;") == 0


def test_fuse_codes(dump):
    stored = dump("fuse_codes", encode(20, 9, 10))
    assert stored.sequence("encode_two", "encode_four", "positive_nans") == ["encode_four", "positive_nans"]
    multiplied = dump("fuse_codes", encode(1, 9, 10) + TILE)
    codes = multiplied.of("encode_four")[0].partition(":")[0]
    assert f") {codes}, " in multiplied.of("warp_product")[0]
    upper = dump("fuse_codes", "{ .reg .b16 l, h; mov.b32 {l, h}, %r1; cvt.rn.f16x2.e4m3x2 %r20, h; }")
    assert upper.of("decode_two") == ["%1:u32 = decode_two(e4m3, upper) %0"]


def test_drop_flushes(dump):
    from_halves = "{ .reg .b16 h; cvt.u16.u32 h, %r1; cvt.f32.f16 %r30, h; } mul.ftz.f32 %r20, %r30, %r30;"
    assert not dump("drop_flushes", from_halves).of("flush")
    any_number = "mul.ftz.f32 %r20, %r1, %r2;"
    assert len(dump("drop_flushes", any_number).of("flush")) == 3
    assert not dump("drop_flushes", any_number, whole=True).of("flush")
    mixed = any_number + "mul.f32 %r21, %r3, %r4;"
    assert len(dump("drop_flushes", mixed, whole=True).of("flush")) == 3


def test_halve_clamps(dump):
    def encoded(operation):
        (node,) = dump("halve_clamps", operation.format(30, 9) + operation.format(31, 10) + encode(20, 30, 31)).of(
            "encode_four"
        )
        return node

    assert "never_too_low" in encoded("mul.rn.f16x2 %r{0}, %r{1}, %r{1};")
    assert "never_too_low" in encoded("and.b32 %r{0}, %r{1}, 0x7fe07fe0;")
    assert "never_too_low" not in encoded("add.rn.f16x2 %r{0}, %r{1}, %r{1};")
    assert "never_too_low" not in encoded("and.b32 %r{0}, %r{1}, 0x7fe0ffe0;")


def test_fold_first_trips(dump):
    def loop(predicate):
        select = "selp.b32 %r20, %r20, 0, %p2;"
        return counted(f"{select} add.u32 %r20, %r20, %r1; {predicate}", first="setp.ne.u32 %p2, 0, 0;")

    assert not dump("fold_first_trips", loop("setp.eq.u32 %p2, 0, 0;"), before=COUNT).of("select")
    assert dump("fold_first_trips", loop("setp.eq.u32 %p2, %r20, 0;"), before=COUNT).of("select")


def test_delay_copies(dump):
    def copies(wait):
        copy = "cp.async.cg.shared.global [tile+{0}], [%rd4+{0}], 16;\ncp.async.commit_group;\n"
        inside = f"{copy.format(0)}{copy.format(16)}cp.async.wait_group {wait};\nbar.sync 0;"
        return dump("delay_copies", inside).sequence("fetch", "land", "barrier", "copy_to_shared", "wait_for_copies")

    assert copies(0) == ["fetch", "fetch", "land", "land", "barrier"]
    assert copies(1) == ["fetch", "fetch", "land", "barrier", "land"]


def test_split_loop_exits(dump):
    skippable = f"setp.eq.u32 %p3, %r41, 9; @%p3 bra DONE;\n{counted(TILE)}\nDONE:"
    blocks = len(dump("delay_copies", skippable, before=COUNT).blocks)
    assert len(dump("split_loop_exits", skippable, before=COUNT).blocks) == blocks + 1
    sunk = dump("sink", skippable, before=COUNT)
    assert len(sunk.of("exchange", sunk.blocks[f"block{blocks}"])) == 2


def test_prepare_weights(dump):
    def weights(index):
        address = f"mov.u32 %r30, {index}; mad.wide.u32 %rd6, %r30, 16, %rd1;\n"
        inside = f"{address}ld.global.v4.u32 {{%r5, %r6, %r7, %r8}}, [%rd6];\n{TILE}"
        return dump("prepare_weights", inside, "--target", "gfx1100", whole=True)

    assert len(weights("%laneid").of("share_of")) == 4  # A's loads, at the kernel's top, depend on no block either
    assert len(weights("%ctaid.x").of("share_of")) == 2


def test_codes_are_prepared_only_if_one_load_does_not_fetch_them(dump):
    def stores(step):
        inside = f"mov.u32 %r30, %laneid; mad.wide.u32 %rd6, %r30, {step}, %rd1;\n"
        inside += "".join(f"ld.global.u32 %r{5 + index}, [%rd6+{512 * index}];\n" for index in range(4))
        by_block = "mov.u32 %r31, %ctaid.x;" + "".join(f"xor.b32 %r{a}, %r{a}, %r31;" for a in (1, 2, 3, 4))
        found = dump("prepare_weights", inside + TILE, before=by_block, whole=True)
        return [node for node in found.of("store") if "prepared" in node]

    assert not stores(4)
    assert len(stores(16)) == 2


def test_relax_halves(dump):
    products = "".join(f"mul.rn.f16x2 %r{30 + index}, %r{1 + index}, %r{5 + index};\n" for index in range(4))
    inside = f"{products}sub.rn.f16x2 %r20, %r9, %r30; add.rn.f16x2 %r21, %r31, %r31;\n{encode(22, 32, 33)}"

    def work(arithmetic):
        found = dump("relax_halves", inside, "--arithmetic", arithmetic)
        return sorted(re.findall(r"float\((\w+)", found.text)), len(found.of("encode_products"))

    assert work("relaxed") == (["add", "fma", "mul", "neg"], 1)  # a product that is used twice stays
    assert work("finite") == (["add", "mul", "mul", "mul", "mul", "sub"], 0)


def test_load_again(dump):
    def loads(step, held):
        return len(dump(step, perceptron(rows=4, layers=6, held=held), after="").of("load_words"))

    assert loads("load_again", held=150) > 2 * loads("schedule", held=110)
    assert loads("load_again", held=0) == loads("schedule", held=0)


def test_short_of_registers_each_tile_of_rows_goes_through_all_layers(dump):
    def lines_of_tiles(held):
        text = dump("schedule", perceptron(rows=4, layers=6, held=held), after="").text
        return [int(line) for line in re.findall(r"= wmma.*// line (\d+)", text)]

    roomy, tight = lines_of_tiles(0), lines_of_tiles(150)
    assert tight[11] > sorted(tight)[-9]  # the first rows' twelve tiles end in the last layer
    assert roomy[11] < sorted(roomy)[-9]


def test_split_operands(dump):
    def tiles(count):
        loads = "".join(f"ld.global.v4.u32 {{{words(40 + 4 * i)}}}, [%rd4+{16 * i}];\n" for i in range(count))
        each = [mma(20, 5, words(40 + 4 * i)) + mma(22, 7, words(40 + 4 * i)) for i in range(count)]
        return dump("split_operands", loads + "".join(each + each), "--target", "gfx1100")

    assert not tiles(4).sequence("share_of", "renew")
    assert tiles(22).of("renew")


def test_carry_sums(dump):
    def carried(arithmetic):
        inside = TILE + mma(20, 9) + mma(22, 11) + encode(1, 20, 22) + encode(2, 21, 23) + ZEROS + TILE
        found = dump("carry_sums", inside, "--arithmetic", arithmetic)
        codes, _ = found.of("encode_sums")
        return "takes_sums" in found.of("wmma")[1], len(found.of("round_sums")), "rounds_to_half" in codes

    assert carried("exact") == (False, 0, True)
    assert carried("finite") == (True, 1, True)
    assert carried("relaxed") == (True, 0, False)


def test_expand_products(dump):
    product = "mma.sync.aligned.m16n8k4.row.col.f32.tf32.tf32.f32 {{{0}}}, {{%r1, %r2}}, {{%r{1}}}, {{{0}}};\n"
    after = f"st.global.v4.u32 [%rd5], {{{words(20)}}}; st.global.v4.u32 [%rd5+16], {{{words(9)}}};"
    expanded = dump("expand_products", product.format(words(20), 5) + product.format(words(9), 6), after=after)
    assert len(expanded.of("outer_product")) == 2 * 4
    assert len(expanded.of("shuffle")) == 4 * (2 + 2 * 2)  # the two share their rows
    assert not expanded.of("fused_product")


def test_stack_products(dump):
    def stacked(*factors):
        form = "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32"
        inside = ""
        for index, (a, b) in enumerate(factors):
            sums = f"{{%r{20 + 2 * index}, %r{21 + 2 * index}}}"
            inside += f"{form} {sums}, {{%r{a}}}, {{%r{b}}}, {{0, 0}};\n"
        after = f"st.global.v4.u32 [%rd5], {{{words(20)}}}; st.global.v4.u32 [%rd5+16], {{{words(24)}}};"
        return len(dump("pair_tiles", inside, after=after).of("tile_product"))

    assert stacked((1, 5), (2, 5), (2, 6), (1, 6)) == 1
    assert stacked((1, 5), (2, 6), (3, 7), (4, 8)) == 4


def test_bound_sums(dump):
    form = "mma.sync.aligned.m16n8k16.row.col.satfinite.s32.s8.s8.s32"
    product = f"{form} {{{words(20)}}}, {{%r1, %r2}}, {{%r5}}, {{{words(20)}}};"

    def tile(inside):
        (node,) = dump("bound_sums", inside, before=COUNT).of("wmma")
        return re.findall("saturates|guarded", node)

    assert tile(ZEROS + product) == []
    assert tile(ZEROS + "mov.b32 %r21, 0x7fffff00;" + product) == ["saturates"]
    assert tile("mov.b32 %r21, %r9;" + product) == ["saturates"]
    assert tile(counted(product)) == ["saturates", "guarded"]


def test_pair_tiles(dump):
    paired = dump("pair_tiles", TILE)
    assert not paired.of("warp_product")
    assert ["alone" in tile for tile in paired.of("tile_product")] == [False]
    chained = dump("pair_tiles", mma(20, 5) + mma(22, 7, c="%r20, %r21"))
    assert ["alone" in tile for tile in chained.of("tile_product")] == [True, True]


def test_carry_spares(dump):
    def distinct_addends(form, d, factors):
        product = f"mma.sync.aligned.{form} {{{d}}}, {factors}, {{{d}}};"
        (tile,) = dump("carry_spares", counted(product), before=COUNT).of("tile_product")
        addends = re.findall(r"%\d+", tile.partition(") ")[2])[4:]
        return len(set(addends))

    assert distinct_addends("m16n8k16.row.col.s32.s8.s8.s32", words(20), "{%r1, %r2}, {%r5}") == 8
    assert distinct_addends("m8n8k16.row.col.s32.s8.s8.s32", "%r20, %r21", "{%r1}, {%r5}") == 8
    assert distinct_addends("m16n8k8.row.col.f16.f16.f16.f16", "%r20, %r21", "{%r1, %r2}, {%r5}") == 2


def test_turn_tiles(dump):
    mixed = TILE.replace("e4m3.e4m3", "e4m3.e5m2")
    turned = dump("turn_tiles", ZEROS + mixed + TRANSPOSES)
    assert "e5m2.e4m3" in turned.of("tile_product")[0]
    for transpose in turned.of("transpose"):  # what is left of them serves the probe
        assert not any(re.search(rf"{transpose.partition(':')[0]}\b", node) for node in turned.of("return"))
    also_stored = dump("turn_tiles", ZEROS + mixed + "st.global.u32 [%rd5+32], %r20;\n" + TRANSPOSES)
    assert "e4m3.e5m2" in also_stored.of("tile_product")[0]


def test_a_stage_that_moves_on_costs_no_exchange_in_the_loop(dump):
    """Two loads from one register are a pair, whose addresses in tile form need only be worked out once."""
    loads = "mad.lo.u32 %r42, %r41, 512, %r43;\n"
    for offset, registers in ((0, "%r5, %r6"), (256, "%r7, %r8")):
        loads += f"ldmatrix.sync.aligned.m8n8.x2.shared.b16 {{{registers}}}, [%r42+{offset}];\n"
    first = "mov.u32 %r44, %tid.x; shl.b32 %r43, %r44, 4; xor.b32 %r43, %r43, %r44; and.b32 %r43, %r43, 240;"
    first += (
        "mov.u32 %r44, %tid.y; mad.lo.u32 %r43, %r44, 1024, %r43; mov.u32 %r44, %ctaid.x; xor.b32 %r43, %r43, %r44;"
    )
    placed = dump("place", counted(loads + TILE, COUNT + first), whole=True)
    loop = placed.blocks[placed.block_of("wmma")]
    assert not any("to_tile" in node for node in loop)
    addresses = {node.rpartition(") ")[2] for node in placed.of("load_words", loop) if "for_other_lanes" in node}
    assert len(addresses) == 2  # one for each word of B, as both of a pair lie side by side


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


def test_work_that_frees_registers_is_not_put_off(dump):
    def is_put_off(work):
        found = dump("sink", f"{work} setp.eq.u32 %p1, %r9, 0;\n@%p1 bra JOIN;\nst.global.u32 [%rd5], %r9;\nJOIN:")
        return not found.of("float", found.blocks[found.block_of("compare")])

    assert not is_put_off("mul.f32 %r20, %r5, %r6;")
    assert is_put_off("mul.f32 %r20, %r1, %r1; add.f32 %r21, %r1, %r1;")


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
    assert (
        1
        < len(
            dump("fence_stretches", "mul.lo.u32 %r20, %r20, %r20;\n" * 2500, before="mov.u32 %r20, %r1;").of(
                "keep_order"
            )
        )
        < 5
    )


def test_a_constant_pointer_is_known_after_any_number_of_steps(splice, tmp_path):
    before = "mov.u64 %rd6, table;\n" + "add.u64 %rd6, %rd6, 4;\n" * 600
    path = recipe(tmp_path, "ld.const.u32 %r20, [%rd6];", before=before, functions=".const .b32 table[1000];\n")
    assert "cvta.const" in splice("diff", path).out


def test_schedule_probes(dump):
    inside = TILE + "".join(f"st.global.u32 [%rd5+{16 * index}], %r{20 + index};\n" for index in range(4))
    before = dump("fence_stretches", inside).sequence("probe", "store")
    after = dump("schedule_probes", inside).sequence("probe", "store")
    assert before[-1] == "probe"  # what has no place yet is printed last
    assert after[-1] == "store"
    assert sorted(before) == sorted(after)


def test_add_hints(dump):
    looping = dump("add_hints", counted(TILE), before=COUNT)
    assert looping.block_of("keep_single") == looping.block_of("wmma")
    handed_over = dump("add_hints", "st.global.u32 [%rd4+48], %r9;\n" + LOAD_B + TILE)
    order = handed_over.sequence("store", "keep_accesses")
    assert order[order.index("store") + 1] == "keep_accesses"
    assert not dump("add_hints", LOAD_B + TILE).sequence("keep_single", "keep_accesses")


def wmma_loop(address, space=".global"):
    """Each trip loads an A that only one product uses, from an address that steps."""
    a = f"{words(1)}, {words(9)}"
    load = f"wmma.load.a.sync.aligned.row.m16n16k16{space}.f16 {{{a}}}, [%rd6], 64;"
    product = f"wmma.mma.sync.aligned.row.col.m16n16k16.f16.f16 {{{words(20)}}}, {{{a}}}, {{{words(5)}, {words(5)}}}"
    return counted(f"{load}\n{product}, {{{words(20)}}};\nadd.u64 %rd6, %rd6, 32;", COUNT + address)


BY_WARP = "mov.u32 %r42, %tid.x; and.b32 %r42, %r42, 0x7fe0; mad.wide.u32 %rd6, %r42, 64, %rd1;"


def test_share_addresses(dump):
    def spaces(address):
        loads = dump("share_addresses", wmma_loop(address, ""), whole=True, threads=64).of("fragment_load")
        return {re.search(r"fragment_load\((\w+)", load)[1] for load in loads}

    before, after = (dump(step, wmma_loop(BY_WARP), whole=True, threads=64) for step in ("read", "share_addresses"))
    assert before.of("agreed")
    assert not after.of("agreed")
    assert not after.of("broadcast", after.blocks[after.block_of("fragment_load")])
    assert spaces(BY_WARP) == {"global"}
    assert spaces("mov.u64 %rd6, tile; cvta.shared.u64 %rd6, %rd6;") == {"shared"}
    assert spaces("ld.global.u64 %rd6, [%rd1];") == {"generic"}


def test_carry_offsets(dump):
    def pins(inside, *options):
        found = dump("carry_offsets", inside, *options, whole=True, threads=64)
        return found.text.count("library(held_in_lanes"), found.text.count("library(held_in_scalars")

    assert pins(wmma_loop(BY_WARP)) == (1, 2)
    assert pins(wmma_loop(BY_WARP), "--target", "gfx1100") == (1, 1)
    assert pins(counted(LOAD_B + TILE, COUNT)) == (0, 0)


def test_a_counter_that_starts_as_a_copy_of_a_sum_is_uniform(dump):
    """As nvcc writes a loop. The sum varies, but not yet where it is copied."""

    def counter(first):
        text = dump("read", counted(TILE, first)).text
        (line,) = (line for line in text.splitlines() if "phi" in line and "%r41" in line)
        return line

    assert "uniform" in counter("mov.b32 %r20, 4; mov.u32 %r41, %r20;")
    assert "uniform" not in counter("mov.b32 %r20, %r9; mov.u32 %r41, %r20;")
