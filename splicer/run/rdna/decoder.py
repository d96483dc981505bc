"""From words of machine code to instructions: one function for each layout of bits."""

import re
from collections.abc import Callable, Iterator, Sequence

from splicer.run.rdna.instructions import (
    EXEC,
    FIRST_VECTOR,
    LITERAL,
    NOTHING,
    NULL,
    SCC,
    VCC,
    MachineInstruction,
    MachineOperand,
    type_bits,
)
from splicer.run.rdna.opcodes import opcode_name
from splicer.run.rdna.operations import Operation, operation_named
from splicer.run.rdna.products import product_named

_LONGEST = 3  # words
_DPP16 = 250
_DPP8 = 233  # and the next, which reads inactive lanes
_IMPLIED = {"SCC": SCC, "VCC": VCC, "EXEC": EXEC}
# Those that cross lanes have no expression, only operands.
_ACROSS_LANES = {
    "v_readfirstlane_b32": Operation("b32", ("b32",), None),
    "v_readlane_b32": Operation("b32", ("b32", "b32"), None),
    "v_writelane_b32": Operation("b32", ("b32", "b32"), None),
    "v_swap_b32": Operation("b32", ("b32",), None),
    "v_swap_b16": Operation("b16", ("b16",), None),
    "v_movrels_b32": Operation("b32", ("b32",), None),
    "v_movreld_b32": Operation("b32", ("b32",), None),
    "v_permlane16_b32": Operation("b32", ("b32", "b32", "b32"), None),
    "v_permlanex16_b32": Operation("b32", ("b32", "b32", "b32"), None),
    "v_permlane16_var_b32": Operation("b32", ("b32", "b32"), None),
    "v_permlanex16_var_b32": Operation("b32", ("b32", "b32"), None),
    "s_getpc_b64": Operation("b64", (), None),
    "s_setpc_b64": Operation(None, ("b64",), None),
    "s_swappc_b64": Operation("b64", ("b64",), None),
    "s_call_b64": Operation("b64", (), None),
    "s_getreg_b32": Operation("b32", (), None),
    "s_barrier_signal": Operation(None, ("i32",), None),
}


class _Bits:
    """The words of one instruction, and perhaps some after it, as one number."""

    def __init__(self, words: Sequence[int], generation: int) -> None:
        self.generation = generation
        self._words = (*words, *[0] * _LONGEST)
        self._all = self._words[0] | self._words[1] << 32 | self._words[2] << 64
        self.length = 1
        self.encoding = ""
        self.name = ""
        self.fields: dict[str, int] = {}
        self._literal_at = 1

    def __call__(self, highest: int, lowest: int) -> int:
        return self._all >> lowest & (2 << highest - lowest) - 1

    def bit(self, place: int) -> bool:
        return bool(self._all >> place & 1)

    def signed(self, highest: int, lowest: int) -> int:
        return self(highest - 1, lowest) - (self(highest, highest) << highest - lowest)

    def begin(self, encoding: str, opcode: int, length: int) -> str:
        self.encoding = encoding
        self.length = self._literal_at = length
        self.name = opcode_name(self.generation, encoding, opcode)
        return self.name

    def extra_word(self) -> int:
        """The literal or the DPP controls that follow. All operands share one."""
        self.length = self._literal_at + 1
        return self._words[self._literal_at]

    def done(
        self,
        result: MachineOperand | None = None,
        sources: Sequence[MachineOperand] = (),
        flag: MachineOperand | None = None,
        **fields: int,
    ) -> MachineInstruction:
        stated = {name: value for name, value in (self.fields | fields).items() if value}
        words = self._words[: self.length]
        return MachineInstruction(self.name, self.encoding, words, result, flag, tuple(sources), stated)


def decode(words: Sequence[int], generation: int) -> MachineInstruction:
    """The instruction that `words` begin with. If they end too soon, its own are longer, with zeros for the rest."""
    bits = _Bits(words[:_LONGEST], generation)
    for highest_bits, value, generations, layout in _LAYOUTS:
        if words[0] >> 32 - highest_bits == value and generation in generations:
            return layout(bits)
    bits.name = f"the word {words[0]:#010x}"
    return bits.done()


def decode_all(words: Sequence[int], generation: int) -> Iterator[MachineInstruction]:
    """Equal words give the same object."""
    known: dict[tuple[int, ...], MachineInstruction] = {}
    at = 0
    while at < len(words):
        ahead = tuple(words[at : at + _LONGEST])
        instruction = known.get(ahead[:1]) or known.get(ahead[:2]) or known.get(ahead)
        if instruction is None:
            instruction = decode(ahead, generation)
            known[instruction.words] = instruction
        yield instruction
        at += len(instruction.words)


# Arithmetic


def _shape(name: str) -> Operation | None:
    return _ACROSS_LANES.get(name) or operation_named(name)


def _sources(
    bits: _Bits, operation: Operation, result: MachineOperand | None, stated: Sequence[MachineOperand]
) -> list[MachineOperand]:
    """Gives the stated operands their types, and adds those that the opcode implies."""
    left = iter(stated)
    sources = []
    for source in operation.sources:
        type_name, _, place = source.partition("=")
        if place == "D" and result:
            sources.append(result._replace(is_implicit=True))
        elif place in _IMPLIED:
            sources.append(MachineOperand(_IMPLIED[place], type_name, is_implicit=True))
        else:
            operand = MachineOperand(LITERAL) if place == "K" else next(left, MachineOperand(VCC))
            literal = bits.extra_word() if operand.code == LITERAL else 0
            sources.append(MachineOperand(operand.code, type_name, literal, *operand[3:]))
    return sources


def _unknown(bits: _Bits, codes: Sequence[int]) -> MachineInstruction:
    if LITERAL in codes:
        bits.extra_word()
    return bits.done()


def _scalar(bits: _Bits, to: int, codes: Sequence[int], **fields: int) -> MachineInstruction:
    operation = _shape(bits.name)
    if operation is None:
        return _unknown(bits, codes)
    result = MachineOperand(to, operation.result) if operation.result else None
    flag = MachineOperand(SCC, is_implicit=True) if operation.flag else None
    return bits.done(result, _sources(bits, operation, result, list(map(MachineOperand, codes))), flag, **fields)


def _sop1(bits: _Bits) -> MachineInstruction:
    bits.begin("SOP1", bits(15, 8), 1)
    return _scalar(bits, bits(22, 16), [bits(7, 0)])


def _sop2(bits: _Bits) -> MachineInstruction:
    bits.begin("SOP2", bits(29, 23), 1)
    return _scalar(bits, bits(22, 16), [bits(7, 0), bits(15, 8)])


def _sopc(bits: _Bits) -> MachineInstruction:
    bits.begin("SOPC", bits(22, 16), 1)
    return _scalar(bits, NULL, [bits(7, 0), bits(15, 8)])


def _sopp(bits: _Bits) -> MachineInstruction:
    name = bits.begin("SOPP", bits(22, 16), 1)
    return bits.done(offset=bits.signed(15, 0)) if "branch" in name else bits.done(value=bits(15, 0))


def _sopk(bits: _Bits) -> MachineInstruction:
    name = bits.begin("SOPK", bits(27, 23), 1)
    register = MachineOperand(bits(22, 16))
    if name == "s_call_b64":
        return _scalar(bits, register.code, [], offset=bits.signed(15, 0))
    if name == "s_getreg_b32":
        return _scalar(bits, register.code, [], value=bits(15, 0))
    if name == "s_setreg_imm32_b32":
        register = MachineOperand(LITERAL, literal=bits.extra_word())
    operation = operation_named(name)
    if operation is None:
        return bits.done(None, [register], value=bits(15, 0))
    type_name = operation.sources[0]
    register = MachineOperand(register.code, type_name)
    number = MachineOperand(LITERAL, type_name, bits(15, 0) if type_name == "u32" else bits.signed(15, 0) % (1 << 32))
    implied = [register._replace(is_implicit=True), MachineOperand(SCC, is_implicit=True)]
    flag = implied[1] if operation.flag else None
    if operation.result is None:
        return bits.done(None, [register, number], flag)
    return bits.done(register, [number, *implied][: len(operation.sources)], flag)


def _with_dpp(bits: _Bits, stated: list[MachineOperand]) -> list[MachineOperand]:
    """If the first source asks for DPP, another word says which register and lane it really is."""
    code = stated[0].code
    if code not in (_DPP16, _DPP8, _DPP8 + 1):
        return stated
    word = bits.extra_word()
    stated = [stated[0]._replace(code=FIRST_VECTOR + (word & 0xFF)), *stated[1:]]
    if code != _DPP16:
        bits.fields = {"dpp": 8, "lanes": word >> 8, "fi": code - _DPP8}
        return stated
    bits.fields = {
        "dpp": 16,
        "control": word >> 8 & 0x1FF,
        "fi": word >> 18 & 1,
        "bound_ctrl": word >> 19 & 1,
        "bank_mask": word >> 24 & 15,
        "row_mask": word >> 28,
    }
    if bits.length == 2:  # a longer instruction has these modifiers itself
        for index, operand in enumerate(stated):
            modifiers = word >> 20 + 2 * index
            stated[index] = operand._replace(negated=bool(modifiers & 1), absolute=bool(modifiers & 2))
    return stated


def _writes_scalar(name: str) -> bool:
    return name.startswith(("v_read", "v_s_"))


def _short_half(operand: MachineOperand) -> MachineOperand:
    """In a one-word instruction, the top bit of a 16-bit operand's register says which half it is."""
    if operand.code >= FIRST_VECTOR + 128 and operand.bits == 16:
        return operand._replace(code=operand.code - 128, high=True)
    return operand


def _short_vector(bits: _Bits, to: int, codes: Sequence[int]) -> MachineInstruction:
    stated = _with_dpp(bits, list(map(MachineOperand, codes)))
    operation = _shape(bits.name)
    if operation is None:
        return _unknown(bits, codes)
    result = flag = None
    if operation.result:
        result = _short_half(MachineOperand(to if _writes_scalar(bits.name) else FIRST_VECTOR + to, operation.result))
    if bits.name.startswith("v_cmpx"):
        flag = MachineOperand(EXEC, "mask", is_implicit=True)
    elif operation.flag:
        flag = MachineOperand(VCC, "mask")
    return bits.done(result, list(map(_short_half, _sources(bits, operation, result, stated))), flag)


def _vop1(bits: _Bits) -> MachineInstruction:
    bits.begin("VOP1", bits(16, 9), 1)
    return _short_vector(bits, bits(24, 17), [bits(8, 0)])


def _vop2(bits: _Bits) -> MachineInstruction:
    bits.begin("VOP2", bits(30, 25), 1)
    return _short_vector(bits, bits(24, 17), [bits(8, 0), FIRST_VECTOR + bits(16, 9)])


def _vopc(bits: _Bits) -> MachineInstruction:
    bits.begin("VOPC", bits(24, 17), 1)
    return _short_vector(bits, 0, [bits(8, 0), FIRST_VECTOR + bits(16, 9)])


def _three_codes(bits: _Bits) -> list[int]:
    return [bits(40, 32), bits(49, 41), bits(58, 50)]


def _vop3(bits: _Bits) -> MachineInstruction:
    name = bits.begin("VOP3", bits(25, 16), 2)
    codes = _three_codes(bits)
    operation = _shape(name)
    if operation is None:
        _with_dpp(bits, [MachineOperand(codes[0])])
        return _unknown(bits, codes)
    # A second result takes the place of the bits that choose halves and drop signs.
    has_two_results = bool(operation.result and operation.flag)
    halves = 0 if has_two_results else bits(14, 11)
    sizes = 0 if has_two_results else bits(10, 8)
    fields = {"clamp": bits(15, 15), "omod": bits(60, 59)}
    if name.startswith("v_permlane"):
        fields |= {"fi": halves & 1, "bound_ctrl": halves >> 1 & 1}
    elif name in ("v_cvt_f32_fp8", "v_cvt_f32_bf8"):
        fields["byte"] = (halves & 1) << 1 | halves >> 1 & 1
    stated = []
    for index, code in enumerate(codes):
        is_high = bool(halves >> index & 1)
        stated.append(MachineOperand(code, "", 0, is_high, bits.bit(61 + index), bool(sizes >> index & 1)))
    result = flag = None
    if operation.result:
        code = bits(7, 0) if _writes_scalar(name) else FIRST_VECTOR + bits(7, 0)
        result = MachineOperand(code, operation.result, high=bool(halves & 8))
    if name.startswith("v_cmpx"):
        flag = MachineOperand(EXEC, "mask", is_implicit=True)
    elif operation.flag:
        flag = MachineOperand(bits(14, 8) if has_two_results else bits(7, 0), "mask")
    return bits.done(result, _sources(bits, operation, result, _with_dpp(bits, stated)), flag, **fields)


def _vop3p(bits: _Bits) -> MachineInstruction:
    name = bits.begin("VOP3P", bits(22, 16), 2)
    codes = _three_codes(bits)
    to = FIRST_VECTOR + bits(7, 0)
    if product := product_named(name, bits.generation):
        literal = bits.extra_word() if LITERAL in codes else 0
        sources = [MachineOperand(code, kind, literal) for code, kind in zip(codes, product.source_types, strict=True)]
        fields = {"neg_lo": bits(63, 61), "neg_hi": bits(10, 8), "op_sel": bits(13, 11), "clamp": bits(15, 15)}
        return bits.done(MachineOperand(to, product.result_type), sources, None, **fields)
    upper_halves = bits(60, 59) | bits(14, 14) << 2
    stated = []
    for index, code in enumerate(codes):
        upper = (bool(upper_halves >> index & 1), bits.bit(8 + index))
        stated.append(MachineOperand(code, "", 0, bits.bit(11 + index), bits.bit(61 + index), upper=upper))
    stated = _with_dpp(bits, stated)
    operation = operation_named(name)
    if operation is None or operation.result is None:
        return _unknown(bits, codes)
    sources = _sources(bits, operation, None, stated)
    if name.startswith("v_pk_"):
        return bits.done(MachineOperand(to, operation.result, upper=(True, False)), sources, clamp=bits(15, 15))
    result = MachineOperand(to, operation.result, high=name == "v_fma_mixhi_f16")
    if "_mix" in name:
        return bits.done(result, list(map(_mixed, sources)), clamp=bits(15, 15))
    whole = [MachineOperand(*source[:3]) for source in sources]
    if name == "v_dot2_f32_f16":  # ROCm's library always sets `clamp`, which does nothing here
        is_plain = upper_halves == 7 and not bits(13, 8) and not bits(63, 61) and min(codes[:2]) >= FIRST_VECTOR
        return bits.done(result, whole) if is_plain else bits.done()
    return bits.done(result, whole, clamp=bits(15, 15), signs=bits(62, 61))


def _mixed(source: MachineOperand) -> MachineOperand:
    """The bits for an upper result say here whether a source is a half, and whether its sign is dropped."""
    is_half, is_absolute = source.upper or (False, False)
    return source._replace(type="f16" if is_half else "f32", absolute=is_absolute, upper=None)


def _vopd(bits: _Bits) -> MachineInstruction:
    first_to = bits(63, 56)
    second_to = bits(55, 49) << 1 | ~first_to & 1
    pair = []
    for opcode, to, at in ((bits(25, 22), first_to, 0), (bits(21, 17), second_to, 32)):
        name = bits.begin("VOPD", opcode, 2)
        codes = [bits(at + 8, at), FIRST_VECTOR + bits(at + 16, at + 9)]
        if operation := operation_named(name):
            result = MachineOperand(FIRST_VECTOR + to, operation.result or "b32")
            pair.append(bits.done(result, _sources(bits, operation, result, list(map(MachineOperand, codes)))))
        else:
            pair.append(_unknown(bits, codes))
    pair[0].words = max(pair[0].words, pair[1].words, key=len)
    pair[0].partner = pair[1]
    return pair[0]


# Memory


def element_type(name: str) -> str:
    """The type of what a memory opcode moves for one address."""
    found = re.search(r"_([biuf](?:8|16|32|64|96|128|256|512))(?![a-z0-9])", name)
    return found[1] if found else "b32"


def _data(name: str, number: int, count: int = 1) -> MachineOperand:
    """The vector registers that hold `count` elements. A narrow store, or a `d16` load, names only half of one."""
    bits = type_bits(element_type(name))
    if "d16" in name or (bits < 32 and "store" in name):
        return MachineOperand(FIRST_VECTOR + number, "b16", high="d16_hi" in name)
    return MachineOperand(FIRST_VECTOR + number, f"b{max(bits, 32) * count}")


def _smem(bits: _Bits) -> MachineInstruction:
    is_old = bits.generation == 11
    name = bits.begin("SMEM", bits(25, 18) if is_old else bits(18, 13), 2)
    if not name.startswith("s_load"):
        return bits.done()
    result = MachineOperand(bits(12, 6), f"b{max(32, type_bits(element_type(name)))}")
    sources = [MachineOperand(2 * bits(5, 0), "b64"), MachineOperand(bits(63, 57))]
    return bits.done(result, sources, offset=bits.signed(52 if is_old else 55, 32))


def _ds(bits: _Bits) -> MachineInstruction:
    name = bits.begin("DS", bits(25, 18), 2)
    sources = [MachineOperand(FIRST_VECTOR + bits(39, 32))]
    if "_load" not in name and "swizzle" not in name:
        sources.append(_data(name, bits(47, 40)))
    if "store_2addr" in name or "cmpstore" in name:
        sources.append(_data(name, bits(55, 48)))
    result = None
    if re.search("_load|_rtn|swizzle|permute", name):
        result = _data(name, bits(63, 56), 2 if "2addr" in name else 1)
    offsets = {"offset0": bits(7, 0), "offset1": bits(15, 8)} if "2addr" in name else {"offset": bits(15, 0)}
    return bits.done(result, sources, None, **offsets, gds=bits(17, 17))


def _vector_memory(bits: _Bits) -> MachineInstruction:
    """The sources are the vector part of the address, the data, and its scalar part."""
    if bits.generation == 11:
        name = bits.begin(("FLAT", "SCRATCH", "GLOBAL", "reserved")[bits(17, 16)], bits(24, 18), 2)
        to, address, data, base = bits(63, 56), bits(39, 32), bits(47, 40), bits(54, 48)
        has_address = bits.bit(55)
        returns = bits.bit(14)
        fields = {"offset": bits.signed(12, 0), "glc": bits(14, 14)}
    else:
        name = bits.begin(("FLAT", "SCRATCH", "GLOBAL", "reserved")[bits(25, 24)], bits(21, 14), 3)
        to, address, data, base = bits(39, 32), bits(71, 64), bits(62, 55), bits(6, 0)
        has_address = bits.bit(49)
        returns = bits.bit(52)
        fields = {"offset": bits.signed(95, 72), "scope": bits(51, 50)}
    if not re.search("_(load|store|atomic)_", name):
        return bits.done()
    scalar = NOTHING
    if base != NULL and bits.encoding != "FLAT":
        scalar = MachineOperand(base, "b64" if bits.encoding == "GLOBAL" else "b32")
    if bits.encoding == "SCRATCH":
        vector = MachineOperand(FIRST_VECTOR + address) if has_address else NOTHING
    else:
        vector = MachineOperand(FIRST_VECTOR + address, "b64" if scalar is NOTHING else "b32")
    stored = NOTHING if "_load" in name else _data(name, data, 2 if "cmpswap" in name else 1)
    result = _data(name, to) if "_load" in name or ("_atomic" in name and returns) else None
    return bits.done(result, [vector, stored, scalar], None, **fields)


def _image(bits: _Bits) -> MachineInstruction:
    """The sources are the data, x, y, the image's descriptor and the sampler's. A level of detail chooses nothing."""
    if bits.generation == 11:
        is_scattered = bits.bit(0)
        name = bits.begin("IMAGE", bits(25, 18), 3 if is_scattered else 2)
        data, x, y = bits(47, 40), bits(39, 32), bits(71, 64) if is_scattered else bits(39, 32) + 1
        descriptor, sampler = 4 * bits(52, 48), 4 * bits(62, 58)
        fields = {"dmask": bits(11, 8), "dim": bits(4, 2), "r128": bits(15, 15), "a16": bits(16, 16)}
        fields |= {"d16": bits(17, 17), "tfe": bits(54, 53)}
    else:
        name = bits.begin("IMAGE", bits(21, 14), 3)
        data, x, y = bits(39, 32), bits(71, 64), bits(79, 72)
        descriptor, sampler = bits(47, 41), bits(61, 55)
        fields = {"dmask": bits(25, 22), "dim": bits(2, 0), "r128": bits(4, 4), "a16": bits(6, 6), "d16": bits(5, 5)}
        fields["tfe"] = bits(3, 3) | bits(40, 40) if bits.bit(29) else bits(55, 55)
    channels = 4 if "gather4" in name else max(1, fields["dmask"].bit_count())
    texel = MachineOperand(FIRST_VECTOR + data, f"b{32 * channels}")
    sources = [
        texel if "store" in name else NOTHING,
        MachineOperand(FIRST_VECTOR + x),
        MachineOperand(FIRST_VECTOR + y),
        MachineOperand(descriptor, "b256"),
        MachineOperand(sampler, "b128") if "sample" in name or "gather" in name else NOTHING,
    ]
    return bits.done(None if "store" in name else texel, sources, None, **fields)


def _buffer(bits: _Bits) -> MachineInstruction:
    if bits.generation == 11:
        bits.begin("BUFFER", bits(25, 18), 2)
    else:
        bits.begin("BUFFER", bits(21, 14), 3)
    return bits.done()


# So many of the first word's highest bits, their value, the generations, and the layout. The first that fits counts.
_LAYOUTS: tuple[tuple[int, int, tuple[int, ...], Callable[[_Bits], MachineInstruction]], ...] = (
    (7, 0b0111111, (11, 12), _vop1),
    (7, 0b0111110, (11, 12), _vopc),
    (1, 0b0, (11, 12), _vop2),
    (6, 0b110101, (11, 12), _vop3),
    (8, 0b11001100, (11, 12), _vop3p),
    (6, 0b110010, (11, 12), _vopd),
    (9, 0b101111111, (11, 12), _sopp),
    (9, 0b101111110, (11, 12), _sopc),
    (9, 0b101111101, (11, 12), _sop1),
    (4, 0b1011, (11, 12), _sopk),
    (2, 0b10, (11, 12), _sop2),
    (6, 0b111101, (11, 12), _smem),
    (6, 0b110110, (11, 12), _ds),
    (6, 0b110111, (11,), _vector_memory),
    (6, 0b111011, (12,), _vector_memory),
    (6, 0b111100, (11,), _image),
    (6, 0b110100, (12,), _image),
    (6, 0b111001, (12,), _image),
    (6, 0b111000, (11,), _buffer),
    (6, 0b110001, (12,), _buffer),
)
