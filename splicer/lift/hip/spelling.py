"""Each operation as a C++ expression over the headers in splice/. `L` is the body's choice of lanes."""

from collections.abc import Sequence
from itertools import groupby

from splicer.ir.lane_tables import LANE_BITS, LaneNumbers, bit_weights, xor_mask
from splicer.ir.ops import Op, Type, bits, boundary, floats, hints, lanes, matrices, memory
from splicer.ptx import TYPE_BITS, is_float, is_integer, is_signed
from splicer.ptx.matrices import MatrixForm

Names = Sequence[str]

_OPERAND_TYPES = {
    Type.INTEGER_OPERAND: "IntegerOperand",
    Type.HALF_OPERAND: "HalfOperand",
    Type.FP8_OPERAND: "Fp8Operand",
    Type.SUMS: "Sums",
}
_SPACES = {
    "global": "GLOBAL", "shared": "SHARED", "local": "LOCAL", "const": "CONSTANT", "param": "CONSTANT",
    "generic": "GENERIC", "prepared": "GLOBAL",
}  # fmt: skip
_SCOPES = {"cta": "workgroup", "gpu": "agent", "sys": ""}
_SIGNS = {
    "add": "+", "sub": "-", "mul": "*", "and": "&", "or": "|", "xor": "^",
    "eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">=",
}  # fmt: skip
_FLOAT_RELATIONS = {
    "eq": "{0} == {1}", "ne": "__builtin_islessgreater({0}, {1})",
    "lt": "{0} < {1}", "le": "{0} <= {1}", "gt": "{0} > {1}", "ge": "{0} >= {1}",
    "equ": "!__builtin_islessgreater({0}, {1})", "neu": "{0} != {1}",
    "ltu": "!({0} >= {1})", "leu": "!({0} > {1})", "gtu": "!({0} <= {1})", "geu": "!({0} < {1})",
    "num": "!__builtin_isunordered({0}, {1})", "nan": "__builtin_isunordered({0}, {1})",
}  # fmt: skip
_FLOAT_CLASSES = {
    "finite": 0x1F8, "infinite": 0x204, "number": 0x3FC, "notanumber": 0x3, "normal": 0x168, "subnormal": 0x90,
}  # fmt: skip
# The library operations that clang has by itself. The headers have all the others under their own names.
_BUILTINS = {
    "count_ones": "__builtin_popcountll({0})",
    "reverse_bits": "__builtin_elementwise_bitreverse({0})",
    "saturating_add": "__builtin_elementwise_add_sat(s32({0}), s32({1}))",
    "saturating_sub": "__builtin_elementwise_sub_sat(s32({0}), s32({1}))",
    "permute_bytes": "__builtin_amdgcn_perm({1}, {0}, {2})",
}
_HINTS = {
    hints.KeepOrder: "keep_order",
    hints.KeepSingle: "keep_single",
    hints.KeepAccesses: "wave_barrier",
    hints.KeepPacked: "keep_packed",
    hints.Renew: "renew",
    hints.SaturateConversions: "saturate_conversions",
}


def spell(op: Op, arguments: Names) -> str:
    """`arguments` are the names of the node's arguments."""
    text = _BY_MODULE[type(op).__module__](op, arguments)
    if text is None:
        raise NotImplementedError(f"the HIP printer has no spelling for {op}")
    return text


def type_name(of: Type) -> str:
    return _OPERAND_TYPES.get(of, of.value)


def callee_name(number: int) -> str:
    return f"function{number}"


def array_name(number: int) -> str:
    return f"array{number}"


def _call(function: str, parameters: Sequence[object], arguments: Sequence[object]) -> str:
    options = [str(each).lower() if isinstance(each, bool) else str(each) for each in parameters]
    template = f"<{', '.join(options)}>" if options else ""
    return f"{function}{template}({', '.join(map(str, arguments))})"


def _boundary(op: Op, arguments: Names) -> str | None:
    match op:
        case boundary.Constant():
            return _literal(op.number, op.type)
        case boundary.Argument():
            word = _slot_word("in", op.slot, op.word)
            return f"L::enter({word})" if op.is_per_lane else word
        case boundary.Return():
            word = f"L::leave({arguments[0]})" if op.is_per_lane else arguments[0]
            return f"{_slot_word('out', op.slot, op.word)} = {word}"
        case boundary.LaneId():
            return "L::id()"
        case boundary.ThreadId():
            own = f"__builtin_amdgcn_workitem_id_{'xyz'[op.axis]}(){' >> 5' if op.is_warp else ''}"
            return f"L::enter({own})" if op.is_per_lane else f"uniform({own})"
        case boundary.GridId(register="ctaid"):
            return f"__builtin_amdgcn_workgroup_id_{'xyz'[op.axis]}()"
        case boundary.GridId():
            return _call("grid_blocks" if op.register == "nctaid" else "block_threads", [], [op.axis])
        case boundary.WarpId():
            return "warp_in_block()"
        case boundary.DynamicSharedSize():
            return "dynamic_shared_bytes()"
        case boundary.LibraryEffect():
            return _call(op.name, op.parameters, arguments)
        case boundary.PreparedData():
            return "u64(prepared_data)"
        case boundary.KernelParameter():
            return _call("field_of", [op.type], [f"parameter{op.number}", op.offset])
        case boundary.LocalArray():
            return f"from_generic<LOCAL>(u64({array_name(op.number)}))"
        case boundary.PassWord() | boundary.TakeWord():
            word = f"{callee_name(op.callee)}_{'out' if op.is_result else 'in'}[{op.index}]"
            return f"{word} = {arguments[0]}" if arguments else word
        case boundary.Invoke():
            return f"{callee_name(op.callee)}()"
        case boundary.Trap():
            return "__builtin_trap()"
        case boundary.Probe():
            return _call("SPLICE_STAGE_AS", [], ["L::id()", op.stage, *arguments])
    return None


def _slot_word(array: str, slot: str, word: int) -> str:
    first = f"SPLICE_{array.upper()}_{slot}"
    return f"{array}[{first} + {word}]" if word else f"{array}[{first}]"


def _literal(number: int, of: Type) -> str:
    if of is Type.BOOL:
        return "true" if number else "false"
    digits = str(number) if number < 4096 else hex(number)
    return {Type.U32: f"{digits}u", Type.U64: f"{digits}ull"}.get(of, f"{of}({digits})")


def _bits(op: Op, arguments: Names) -> str | None:
    first = arguments[0]
    match op:
        case bits.Integer(operator="mul") if op.type.bits < 32:  # C++ would multiply these as signed
            return f"u32({first}) * {arguments[1]}"
        case bits.Integer():
            return f"{first} {_SIGNS[op.operator]} {arguments[1]}"
        case bits.Invert():
            return f"!{first}" if op.type is Type.BOOL else f"~{first}"
        case bits.ShiftRight():
            return f"{_signed(first, op.type) if op.is_signed else first} >> {op.count}"
        case bits.Compare():
            left, right = (_signed(each, op.type) if op.is_signed else each for each in arguments)
            return f"{left} {_SIGNS[op.relation]} {right}"
        case bits.Select():
            return "{} ? {} : {}".format(*arguments)
        case bits.Extend(is_signed=True):
            return _signed(first, op.source)
        case bits.Extend() | bits.Truncate():
            return f"{op.to}({first})"
        case bits.Join():
            return _call("join", [], arguments)
        case bits.HighHalf():
            return f"high_half({first})" if op.half is Type.U16 else f"{first} >> {op.half.bits}"
        case bits.LaneTable():
            return _table(op.table, op.type, first)
        case bits.Library() if op.name in _BUILTINS:
            return _BUILTINS[op.name].format(*arguments)
        case bits.Library():
            return _call(op.name, op.parameters, arguments)
    return None


def _signed(name: str, of: Type) -> str:
    return f"s{of.bits}({name})"


def _table(table: LaneNumbers, of: Type, lane: str) -> str | None:
    if of is Type.BOOL:
        return f"{sum(bit << index for index, bit in enumerate(table)):#x}u >> {lane} & 1"
    weights = bit_weights(table)
    if weights is None:
        return None
    terms = []
    # Neighbouring bits whose weights double are one field.
    for unit, run in groupby(LANE_BITS, key=lambda bit: weights[bit] << 4 - bit):
        lowest, *others = run
        if unit:
            shifted = f"{lane} >> {lowest}" if lowest else lane
            field = f"({shifted} & {(2 << len(others)) - 1})"
            factor = f"{weights[lowest]}ll" if of is Type.U64 else str(weights[lowest])
            terms.append(field if factor == "1" else f"{factor} * {field}")
    if table[0]:
        terms.append(f"{table[0]}u")
    return " + ".join(terms)


def _floats(op: Op, arguments: Names) -> str | None:
    match op:
        case floats.Float():
            says_rounding = op.rounding != "rn" or op.operator == "to_whole"
            return _call(op.operator, [op.format, op.rounding.upper()] if says_rounding else [op.format], arguments)
        case floats.Approximate(function="tanh"):
            return _call("tanh", [op.format], arguments)
        case floats.Approximate(function="div"):
            return _call("div_approx", [], arguments)
        case floats.Approximate():
            return _call(f"{op.function}_ftz" if op.flushes else op.function, [], arguments)
        case floats.Flush():
            return _call("flushed", [op.format], arguments)
        case floats.FloatCompare():
            return _FLOAT_RELATIONS[op.relation].format(*_numbers(op.format, arguments))
        case floats.FloatTest():
            return _call("__builtin_isfpclass", [], [*_numbers(op.format, arguments), hex(_FLOAT_CLASSES[op.kind])])
        case floats.Convert():
            return _conversion(op, arguments)
        case floats.EncodeTwo():
            return _call(
                "encode2", [op.code, op.is_relu], _numbers("f32", arguments) if op.source == "f32" else arguments
            )
        case floats.EncodeFour(is_never_too_low=True):
            return _call("encode4_from_above", [], arguments)
        case floats.EncodeFour():
            return _call("encode4", [op.code, op.is_relu], arguments)
        case floats.EncodeProducts():
            return _call("encode_products", [op.is_relu], arguments)
        case floats.PositiveNans():
            return _call("positive_nans", [], arguments)
        case floats.DecodeTwo():
            return _call("decode2", [op.code, op.is_relu, op.is_upper], arguments)
    return None


def _numbers(number_format: str, arguments: Names) -> Names:
    return [f"number<{number_format}>({argument})" for argument in arguments]


def _conversion(op: floats.Convert, arguments: Names) -> str:
    parameters = [op.to, op.source, op.rounding.upper()]
    if is_integer(op.to):
        return _call("to_integer", parameters, arguments)
    if is_integer(op.source):
        return _call("from_integer", parameters, arguments)
    return _call("convert", parameters[:2] if op.rounding == "rn" else parameters, arguments)


def _memory(op: Op, arguments: Names) -> str | None:
    match op:
        case memory.GuardedRead() | memory.GuardedEffect():
            return _guarded(op.inner, arguments[:-1], arguments[-1])
        case memory.ToGeneric():
            return _call("to_generic", [_SPACES[op.space]], arguments)
        case memory.FromGeneric():
            return _call("from_generic", [_SPACES[op.space]], arguments)
        case memory.IsInSpace():
            test = "is_shared" if op.space == "shared" else "is_private"
            return f"__builtin_amdgcn_{test}(pointer<GENERIC, char>({arguments[0]}))"
        case memory.LoadParameter():
            return _call("load", [_SPACES["param"], op.type], [*arguments, op.offset])
        case memory.LoadWords():
            shape = [op.count, op.align] if op.count > 1 else []
            return _call("load", [_SPACES[op.space], op.item, *shape], [*arguments, op.offset])
        case memory.Load():
            shape = [op.count] if op.count > 1 else []
            return _call("load", [_SPACES[op.space], op.type, *shape], [*arguments, op.offset])
        case memory.Store():
            return _call("store", [_SPACES[op.space], op.type], [arguments[0], op.offset, *arguments[1:]])
        case memory.Atomic():
            return _atomic(op, arguments[0], arguments[1:])
        case memory.Fetch():
            start, count = arguments
            return _call("fetch", [op.size], [start, op.offset, count])
        case memory.Land():
            to, count, *words = arguments
            return _call("land", [], [to, op.offset, count, *words])
        case memory.Fence():
            return f'__builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "{_SCOPES[op.scope]}")'
        case memory.Barrier():
            return "wave_barrier()" if op.scope == "warp" else "block_barrier()"
        case memory.CountingBarrier():
            return _call("block_count", [], arguments)
    return _image(op, arguments)


def _guarded(op: Op, arguments: Names, condition: str) -> str:
    _, gives = op.types()
    if not gives:
        return f"if ({condition}) {spell(op, arguments)}"
    zeros = f"Words<{len(gives)}, {gives[0]}>()" if len(gives) > 1 else f"{gives[0]}()"
    return f"{condition} ? {spell(op, arguments)} : {zeros}"


def _atomic(op: memory.Atomic, address: str, operands: Names) -> str:
    space = _SPACES[op.space]
    order = f"__ATOMIC_{op.order.upper()}"
    if op.format == "b128":
        access = {"load": "WIDE_LOAD", "cas": "WIDE_COMPARE"}.get(op.operator, "WIDE_EXCHANGE")
        return _call("wide_atomic", [space, access], [address, op.offset, *operands])
    if op.operator in ("load", "store"):
        return _call(f"{op.operator}_ordered", [space, op.format, order], [address, op.offset, *operands])
    item = f"u{TYPE_BITS[op.format]}" if is_float(op.format) else op.format
    place = _call("pointer", [space, item], [address, op.offset])
    if change := _atomic_change(op, operands[0]):
        return _call("update", [order], [place, f"[=]({item} old) SPLICE_LAMBDA -> {item} {{ return {change}; }}"])
    typed = [f"{item}({operand})" for operand in operands]
    if op.operator == "cas":
        return _call("compare_and_swap", [order], [place, *typed])
    function = "__atomic_exchange_n" if op.operator == "exch" else f"__atomic_fetch_{op.operator}"
    return _call(function, [], [place, *typed, order])


def _atomic_change(op: memory.Atomic, operand: str) -> str | None:
    """For an atomic that goes round a compare-and-swap: the new value, from the `old`."""
    if op.format == "f32" and op.space != "shared":  # the ISA has these flush in global memory
        return f"flushed<f32>(add<f32>(flushed<f32>(old), flushed<f32>({operand})))"
    if op.format == "bf16x2":
        halves = [f"{op.operator}<bf16>({half}(old), {half}({operand}))" for half in ("low_half", "high_half")]
        return _call("join", [], halves)
    if is_float(op.format):
        return f"{op.operator}<{op.format}>(old, {operand})"
    if op.operator == "inc":
        return f"old >= {operand} ? 0 : old + 1"
    if op.operator == "dec":
        return f"old == 0 || old > {operand} ? {operand} : old - 1"
    return None


def _image(op: Op, arguments: Names) -> str | None:
    match op:
        case memory.TextureRead():
            texel = _call(f"image::{op.method}", [op.channel] if op.method == "gather" else [], arguments)
            return f"image::split({texel})"
        case memory.ImageExtent():
            return _call(f"image::{op.axis}", [], arguments)
        case memory.SurfaceLoad():
            return f"image::split({_call('image::load_raw', [], [*_pixel(op, arguments), op.size])})"
        case memory.SurfaceStore():
            words = [*arguments[3:], "0", "0", "0"][:4]
            given = [*_pixel(op, arguments), f"image::Quad{{{', '.join(words)}}}"]
            return (
                _call("image::store_raw", [op.size], given) if op.size else _call("image::store_formatted", [], given)
            )
    return None


def _pixel(op: memory.SurfaceLoad | memory.SurfaceStore, arguments: Names) -> Names:
    handle, x, y = arguments[:3]
    if op.is_clamped:
        return handle, f"image::clamped_x<{op.size}>({handle}, {x})", f"image::clamped_y({handle}, {y})"
    return handle, x, y


def _lanes(op: Op, arguments: Names) -> str | None:
    match op:
        case lanes.Shuffle() if len(arguments) == 1:
            return _call("L::read_xor", [xor_mask(op.sources)], arguments)
        case lanes.Shuffle() | lanes.ReadLane():
            return _call("L::read", [], arguments)
        case lanes.Broadcast():
            return _call("L::broadcast", [op.lane], arguments)
        case lanes.Ballot():
            return _call("L::ballot", [], arguments)
        case lanes.Reduce():
            return _call(
                "reduce", ["L"], [*arguments, f"[](u32 a, u32 b) SPLICE_LAMBDA {{ return {_combination(op)}; }}"]
            )
        case lanes.Matching():
            return _call("matching", ["L"], arguments)
        case lanes.Exchange():
            return _call("to_tile" if op.is_to_tile else "from_tile", ["L"], arguments)
        case lanes.ShuffleSource():
            return _call("shuffle_source", [op.mode.upper()], arguments) + (".w1" if op.is_test else ".w0")
    return None


def _combination(op: lanes.Reduce) -> str:
    if op.operator in _SIGNS:
        return f"a {_SIGNS[op.operator]} b"
    item = "s32" if op.is_signed else "u32"
    return f"{item}(a) {'<' if op.operator == 'min' else '>'} {item}(b) ? a : b"


def _matrices(op: Op, arguments: Names) -> str | None:
    match op:
        case matrices.HalfOperand():
            return _call("half_operand", [], arguments)
        case matrices.Fp8Operand():
            return _call("fp8_operand", [op.code, op.accumulator], arguments)
        case matrices.RoundedOperand():
            return _call("rounded_operand", [], arguments)
        case matrices.ShareOf(operand=matrices.Fp8Operand() as codes):
            return _call("fp8_share", [codes.code, codes.accumulator], arguments)
        case matrices.ShareOf():
            return _call("rounded_share", [], arguments)
        case matrices.OperandOfShare():
            return _call("operand_of_share", [], [_braced(arguments)])
        case matrices.IntegerOperand():
            return _call("integer_operand", [], arguments)
        case matrices.OuterProduct():
            return _call("outer_product", [op.format, op.rounding.upper()], arguments)
        case matrices.Wmma() if op.form.d == "s32":
            return _integer_tile(op, arguments[: 2 * op.steps], arguments[2 * op.steps :])
        case matrices.Wmma():
            return _tile(op, arguments[: 2 * op.steps], arguments[2 * op.steps :])
        case matrices.WordsOfSums():
            return _call("words_of", _accumulator(op.form), arguments)
        case matrices.SeedOf():
            return _call("from_sums", [8], [_call("sums_of", _accumulator(op.form), [_braced(arguments)])])
        case matrices.SumsOfSeed():
            return _call("to_sums", [], [f"Words<8>{_braced(arguments)}"])
        case matrices.RoundSums():
            return _call("rounded_sums", [], arguments)
        case matrices.EncodeSums():
            return _call("encode_sums", [op.low, op.high, op.is_relu, op.rounds_to_half], arguments)
    return None


def _tile(op: matrices.Wmma, operands: Names, addends: Names) -> str:
    elements = [op.form.a, op.form.b] if len(op.kind.elements) > 1 else [op.form.a]
    parameters = [2 * op.form.c_words, *elements]
    depth = 16 * op.steps
    if not op.takes_sums and not op.gives_sums:
        return _call(f"tile_k{depth}", parameters, [*operands, _braced(addends)])
    start = addends[0] if op.takes_sums else _call("sums_of", _accumulator(op.form), [_braced(addends)])
    sums = _call(f"sums_k{depth}", parameters, [*operands, start])
    return sums if op.gives_sums else _call("words_of", _accumulator(op.form), [sums])


def _integer_tile(op: matrices.Wmma, operands: Names, rest: Names) -> str:
    signs = (str(is_signed(element)).lower() for element in (op.form.a, op.form.b))
    tile = f"IntegerTile<{TYPE_BITS[op.form.a]}, {', '.join(signs)}>"
    if op.is_guarded:
        return _call(f"{tile}::saturating_if", [], [rest[0], _braced(rest[1:]), *operands])
    return _call(f"{tile}::{'saturating' if op.saturates else 'wrapping'}", [], [_braced(rest), *operands])


def _accumulator(form: MatrixForm) -> list[object]:
    return [2 * form.c_words, form.a, form.b]


def _braced(words: Names) -> str:
    return f"{{{', '.join(words)}}}"


def _hints(op: Op, arguments: Names) -> str | None:
    return _call(_HINTS[type(op)], [], arguments) if type(op) in _HINTS else None


_BY_MODULE = {
    bits.__name__: _bits,
    boundary.__name__: _boundary,
    floats.__name__: _floats,
    hints.__name__: _hints,
    lanes.__name__: _lanes,
    matrices.__name__: _matrices,
    memory.__name__: _memory,
}
