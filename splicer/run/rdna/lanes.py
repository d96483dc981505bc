"""Lowering what crosses lanes: DPP, permutes, single lanes and WMMA. See splicer/run/cpu/runtime/wave_lanes.c."""

from collections.abc import Callable, Sequence
from functools import cache

from splicer.run.cpu.abi import Element, ExchangeFlag, OpKind
from splicer.run.cpu.forms.matrix import WMMA, WmmaForm
from splicer.run.cpu.program import WORD
from splicer.run.cpu.routines import Routine
from splicer.run.rdna.instructions import FIRST_VECTOR, INLINE_FLOATS, M0, MachineInstruction, MachineOperand
from splicer.run.rdna.products import WaveProduct
from splicer.run.rdna.writer import CannotRun, LaneCode, WaveWriter, is_register

_EXCHANGE = Routine("wave_lanes", "exchange")
_SCATTER = Routine("wave_lanes", "scatter")
_MOVE_RELATIVE = Routine("wave_lanes", "move_relative")
_SINGLE_LANES = {
    "v_readfirstlane_b32": Routine("wave_lanes", "read_first_lane"),
    "v_readlane_b32": Routine("wave_lanes", "read_one_lane"),
    "v_writelane_b32": Routine("wave_lanes", "write_one_lane"),
}
_ELEMENTS = {
    "f16": Element.F16,
    "bf16": Element.BF16,
    "fp8": Element.E4M3,
    "bf8": Element.E5M2,
    "f32": Element.F32,
    "i32": Element.S32,
}
_NO_LANE = 32
_LANES = range(32)

_LANE_OF_ADDRESS = LaneCode([("(a + b) >> 2 & 31", "ua & 0x7f", 1)], ["u32", "u32"])
# From the selectors, and 16 to read the other half of the wave.
_LANE_OF_NIBBLES = LaneCode(
    [("(l & 8 ? b : a) >> 4 * ((u32)l & 7) & 15 | ((u32)l & 16 ^ c)", "ua | ub", 1)], ["u32", "u32", "u32"]
)
_LANE_OF_WORD = LaneCode([("a & 15 | ((u32)l & 16 ^ b)", "ua & 15", 1)], ["u32", "u32"])
_WITH_SIGNS = LaneCode([("a & ~b ^ c", "ua", 1)], ["u32", "u32", "u32"])
_IN_BOTH_HALVES = LaneCode([("halves(a >> b, a >> b)", "0", 1)], ["u32", "u32"])
# From the word that is written, the word that is read, and where their halves are.
HALF_MOVED = LaneCode([("blend(0xffff << c, b >> d << c, a)", "blend(0xffff << c, ub >> d << c, ua)", 1)], ["u32"] * 4)


def _flags(instruction: MachineInstruction) -> int:
    flags = ExchangeFlag(0)
    if instruction["fi"]:
        flags |= ExchangeFlag.READS_INACTIVE
    if instruction["bound_ctrl"] or instruction["dpp"] == 8:
        flags |= ExchangeFlag.GIVES_ZERO
    return flags


def through_dpp(writer: WaveWriter, instruction: MachineInstruction, source: int) -> int:
    """The slot of what each lane reads. Lanes that are not to be written are inactive until OpKind.ALL_ACTIVE."""
    if not instruction.sources or instruction.sources[0].words != 1:
        raise CannotRun("DPP")
    if instruction["dpp"] == 8:
        lanes = tuple(lane & 24 | instruction["lanes"] >> 3 * (lane & 7) & 7 for lane in _LANES)
        written = WORD
    else:
        lanes = _dpp_lanes(instruction["control"])
        written = _dpp_written(instruction["row_mask"], instruction["bank_mask"])
    (read,) = writer.temporary(1)
    writer.emit(_EXCHANGE, [read, source, writer.lane_table(lanes), written, _flags(instruction)])
    return read


@cache
def _dpp_written(rows: int, banks: int) -> int:
    return sum(1 << lane for lane in _LANES if rows >> lane // 16 & banks >> lane // 4 % 4 & 1)


@cache
def _dpp_lanes(control: int) -> tuple[int, ...]:
    """Each pattern works within a row of sixteen lanes."""
    count = control & 15
    patterns: dict[int, Callable[[int], int]] = {
        0x100: lambda place: place + count,
        0x110: lambda place: place - count,
        0x120: lambda place: (place - count) % 16,
        0x150: lambda _: count,
        0x160: lambda place: place ^ count,
    }
    if control < 0x100:
        places = [place & 12 | control >> 2 * (place & 3) & 3 for place in range(16)]
    elif control in (0x140, 0x141):
        places = [place ^ (15 if control == 0x140 else 7) for place in range(16)]
    elif control - count in patterns:
        places = list(map(patterns[control - count], range(16)))
    else:
        raise CannotRun(f"the DPP control {control:#x}")
    return tuple(lane & 16 | places[lane % 16] if 0 <= places[lane % 16] < 16 else _NO_LANE for lane in _LANES)


def _swizzled_lanes(pattern: int) -> list[int]:
    if pattern < 0x8000:
        return [(lane & pattern | pattern >> 5 & 31) ^ pattern >> 10 for lane in _LANES]
    if pattern < 0xC000:
        return [lane & 28 | pattern >> 2 * (lane & 3) & 3 for lane in _LANES]
    raise CannotRun("a rotating or FFT pattern")


def _result(writer: WaveWriter, instruction: MachineInstruction) -> Sequence[int]:
    if instruction.result is None or instruction["dpp"]:
        raise CannotRun
    return writer.destination(instruction.result)


def _source_slots(writer: WaveWriter, instruction: MachineInstruction) -> list[int]:
    return [writer.source(source)[0] for source in instruction.sources]


def lower_single_lane(writer: WaveWriter, instruction: MachineInstruction) -> None:
    operands = [*_result(writer, instruction), *_source_slots(writer, instruction)]
    writer.emit(_SINGLE_LANES[instruction.name], operands, OpKind.SCALAR)


def lower_permlane(writer: WaveWriter, instruction: MachineInstruction) -> None:
    value, *selectors = _source_slots(writer, instruction)
    lanes, read = writer.temporary(2)
    other_half = writer.constant(16 if "x16" in instruction.name else 0)
    writer.compute(_LANE_OF_WORD if "_var" in instruction.name else _LANE_OF_NIBBLES, [lanes, *selectors, other_half])
    writer.emit(_EXCHANGE, [read, value, lanes, WORD, _flags(instruction)])
    writer.copy(_result(writer, instruction), [read])
    writer.emit(None, (), OpKind.ALL_ACTIVE)


def lower_lds_permute(writer: WaveWriter, instruction: MachineInstruction) -> None:
    sources = _source_slots(writer, instruction)
    lanes, read = writer.temporary(2)
    if instruction.name == "ds_swizzle_b32":
        lanes = writer.lane_table(_swizzled_lanes(instruction["offset"]))
    else:
        writer.compute(_LANE_OF_ADDRESS, [lanes, sources[0], writer.constant(instruction["offset"])])
    if instruction.name == "ds_permute_b32":
        writer.emit(_SCATTER, [read, sources[-1], lanes])
    else:
        flags = ExchangeFlag.GIVES_ZERO
        if "_fi_" in instruction.name:
            flags |= ExchangeFlag.READS_INACTIVE
        writer.emit(_EXCHANGE, [read, sources[-1], lanes, WORD, flags])
    writer.copy(_result(writer, instruction), [read])


def lower_swap(writer: WaveWriter, instruction: MachineInstruction) -> None:
    (to,) = _result(writer, instruction)
    pair = (instruction.result, instruction.sources[0])
    (other,) = writer.destination(instruction.sources[0])
    before = writer.temporary(2)
    writer.copy(before, [to, other])
    if instruction.name == "v_swap_b32":
        writer.copy([other, to], before)
        return
    shifts = [writer.constant(16 if operand and operand.high else 0) for operand in pair]
    writer.compute(HALF_MOVED, [to, to, before[1], *shifts])
    writer.compute(HALF_MOVED, [other, other, before[0], *reversed(shifts)])


def lower_relative_move(writer: WaveWriter, instruction: MachineInstruction) -> None:
    """M0 is added to the number of the source or of the destination."""
    slots = [*_result(writer, instruction), *_source_slots(writer, instruction)]
    indexed = 1 if instruction.name == "v_movrels_b32" else 0
    if instruction.operands[indexed].code < FIRST_VECTOR:
        raise CannotRun
    writer.emit(_MOVE_RELATIVE, [*slots, indexed, *writer.source(MachineOperand(M0)), writer.registers[-1]])


def lower_product(writer: WaveWriter, instruction: MachineInstruction, product: WaveProduct) -> None:
    d = _result(writer, instruction)
    a, b, third = instruction.sources
    if min(a.code, b.code) < FIRST_VECTOR:
        raise CannotRun("a factor outside the vector registers")
    a_slots = writer.source(a)
    b_slots = writer.source(b)
    if product.is_sparse:
        c_slots = d
        a_slots = _dense(writer, product, a_slots, writer.source(third)[0], instruction["op_sel"] & 1)
    else:
        c_slots = writer.source(third) if is_register(third) else _constant_sums(writer, product, third)
    negated = instruction["neg_lo"]
    upper = instruction["neg_hi"]
    clamps = bool(instruction["clamp"])
    if product.is_integer:  # there, those bits say which factors are signed
        a_type, b_type = (Element[f"{'S' if negated & bit else 'U'}{product.element_bits}"] for bit in (1, 2))
    elif clamps or ((negated | upper) & 3 and product.element_bits != 16):
        raise CannotRun("these modifiers")
    else:
        a_type, b_type = _ELEMENTS[product.a], _ELEMENTS[product.b]
        a_slots = _with_signs(writer, a_slots, 0, (negated & 1) << 15 | (upper & 1) << 31)
        b_slots = _with_signs(writer, b_slots, 0, (negated & 2) << 14 | (upper & 2) << 30)
        signs = 0x80000000 if product.sums == "f32" else 0x80008000
        c_slots = _with_signs(writer, c_slots, signs if upper & 4 else 0, signs if negated & 4 else 0)
    # A sparse product is run as two dense ones.
    depth = product.depth // 2 if product.is_sparse else product.depth
    is_upper = product.generation == 11 and bool(instruction["op_sel"] & 4)
    form = WmmaForm(product.generation, a_type, b_type, _ELEMENTS[product.sums], depth, clamps, is_upper)
    words = product.a_words
    for first in range(0, product.b_words, words):
        writer.emit(WMMA, [*form.settings, *d, *a_slots[first:][:words], *b_slots[first:][:words], *c_slots])
        c_slots = d


def _constant_sums(writer: WaveWriter, product: WaveProduct, constant: MachineOperand) -> tuple[int, ...]:
    """Every element of C is the constant."""
    if product.sums in ("f32", "i32"):
        return writer.source(constant._replace(type="f32")) * product.sum_words
    (word,) = writer.source(constant._replace(type="f16" if product.sums == "f16" else "f32"))
    is_upper = product.sums == "bf16" and constant.code in INLINE_FLOATS
    both = writer.temporary(1)
    writer.compute(_IN_BOTH_HALVES, [*both, word, writer.constant(16 if is_upper else 0)])
    return both * product.sum_words


def _with_signs(writer: WaveWriter, slots: Sequence[int], dropped: int, flipped: int) -> tuple[int, ...]:
    if not dropped | flipped:
        return tuple(slots)
    changed = writer.temporary(len(slots))
    for to, slot in zip(changed, slots, strict=True):
        writer.compute(_WITH_SIGNS, [to, slot, writer.constant(dropped), writer.constant(flipped)])
    return changed


@cache
def _spreading(bits: int) -> LaneCode:
    """From a word of A, the indices, and where this word's begin."""
    unset = f"ua | ub >> c & {(1 << 64 // bits) - 1} ? -1 : 0"
    return LaneCode([(f"spread_sparse({bits}, a, b >> c)", unset, 2)], ["u32"] * 3)


def _dense(writer: WaveWriter, product: WaveProduct, a: Sequence[int], places: int, key: int) -> tuple[int, ...]:
    """Each lane's elements of A are spread out to lie as its own elements of B do."""
    dense = writer.temporary(2 * len(a))
    bits_a_word = 64 // product.element_bits
    for index, word in enumerate(a):
        shift = writer.constant((16 * key + index * bits_a_word) % 32)
        writer.compute(_spreading(product.element_bits), [*dense[2 * index :][:2], word, places, shift])
    return dense
