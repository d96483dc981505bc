"""The instruction forms that are compared with an H100, each as a Probe."""

from dataclasses import dataclass
from itertools import product

from tests.run.hardware.operands import THREADS

INTEGERS = ["u16", "s16", "u32", "s32", "u64", "s64"]
BITS = ["b16", "b32", "b64"]
MODES = [".rn", ".rz", ".rm", ".rp"]
FTZ, SAT = ["", ".ftz"], ["", ".sat"]
FLOAT_TESTS = "eq ne lt le gt ge equ neu ltu leu gtu geu num nan".split()  # noqa: SIM905


@dataclass(frozen=True)
class Probe:
    """PTX that sets d0, d1, ... from a0, a1, .... `cell` and `tile` are the addresses of some shared memory.

    Besides PTX's types an input can be `count` (mostly below 80), `quad` (four FP8 codes) or `mild` and a float type
    (numbers near 1, none of them special).
    """

    text: str
    outputs: tuple[str, ...]
    inputs: tuple[str, ...]


def form(name, output, *inputs):
    return Probe(f"{name} d0, {', '.join(f'a{i}' for i in range(len(inputs)))};", (output,), inputs)


def spelled(*parts):
    """Every way to pick one choice from each part. A string is a part with one choice."""
    return ["".join(chosen) for chosen in product(*([part] if isinstance(part, str) else part for part in parts))]


def alike(names, types, count):
    return [form(f"{name}.{type_}", type_, *[type_] * count) for name in names for type_ in types]


def vector(letter, first, count):
    return "{" + ", ".join(f"{letter}{first + i}" for i in range(count)) + "}"


def integers():
    yield from alike(["add", "sub", "mul.lo", "mul.hi", "div", "rem", "min", "max"], INTEGERS, 2)
    yield from alike(["mad.lo", "mad.hi", "sad"], INTEGERS, 3)
    yield from alike(["abs", "neg"], INTEGERS[1::2], 1)
    yield from alike(["add.sat", "sub.sat", "min.relu", "max.relu"], ["s32"], 2)
    yield from alike(["mad.hi.sat", "mad24.hi.sat"], ["s32"], 3)
    yield from alike(["mul24.lo", "mul24.hi"], ["u32", "s32"], 2) + alike(["mad24.lo", "mad24.hi"], ["u32", "s32"], 3)
    yield from alike(["add", "min", "max"], ["u16x2", "s16x2"], 2) + alike(["min.relu"], ["s16x2"], 2)
    for narrow, wide in zip(INTEGERS, INTEGERS[2:], strict=False):
        yield form(f"mul.wide.{narrow}", wide, narrow, narrow)
        yield form(f"mad.wide.{narrow}", wide, narrow, narrow, wide)
    for name in spelled(["dp4a", "dp2a.lo", "dp2a.hi"], [".u32", ".s32"], [".u32", ".s32"]):
        yield form(name, "b32", "b32", "b32", "b32")
    for t, first, second in product(INTEGERS[2:], ["add", "sub", "mad.lo", "mad.hi"], ["addc", "subc", "madc.hi"]):
        if t in ("u32", "s64") or second[:3] == first[:3]:
            sources = ["a0, a1, a2" if "mad" in name else "a0, a1" for name in (first, second)]
            text = f"{first}.cc.{t} d0, {sources[0]}; {second}.cc.{t} d1, {sources[1]}; addc.u32 d2, 0, 0;"
            yield Probe(text, (t, t, "u32"), (t, t, t))


def bits():
    yield from alike(["and", "or", "xor"], [*BITS, "pred"], 2) + alike(["not"], [*BITS, "pred"], 1)
    yield from alike(["cnot"], BITS, 1) + alike(["brev"], BITS[1:], 1)
    yield from (form(f"shl.{t}", t, t, "count") for t in BITS)
    yield from (form(f"shr.{t}", t, t, "count") for t in INTEGERS)
    yield from (form(f"{name}.{t}", "u32", t) for name in ("popc", "clz") for t in BITS[1:])
    yield from (form(f"{name}.{t}", "u32", t) for name in ("bfind", "bfind.shiftamt") for t in INTEGERS[2:])
    yield from (form(f"bfe.{t}", t, t, "count", "count") for t in INTEGERS[2:])
    yield from (form(f"bfi.{t}", t, t, t, "count", "count") for t in BITS[1:])
    for mode in (".clamp", ".wrap"):
        yield from (form(f"shf.{side}{mode}.b32", "b32", "b32", "b32", "count") for side in "lr")
        yield from (form(f"szext{mode}.{t}", t, t, "count") for t in ("u32", "s32"))
        yield form(f"bmsk{mode}.b32", "b32", "count", "count")
    for mode in ("", ".f4e", ".b4e", ".rc8", ".ecl", ".ecr", ".rc16"):
        yield form(f"prmt.b32{mode}", "b32", "b32", "b32", "b32")
    yield from (Probe(f"lop3.b32 d0, a0, a1, a2, {table};", ("b32",), ("b32",) * 3) for table in (0x96, 0xCA, 0x1B))
    yield Probe("lop3.or.b32 d0|d1, a0, a1, a2, 0x80, a3;", ("b32", "pred"), ("b32", "b32", "b32", "pred"))
    text = "and.b32 t0, a1, 31; shr.s32 t1, a2, 28; fns.b32 d0, a0, t0, t1;"
    yield Probe(text, ("b32",), ("b32",) * 3)
    yield Probe("mov.b64 d0, {a0, a1, a2, a3}; mov.b32 d1, {a1, a0};", ("b64", "b32"), ("b16",) * 4)
    yield Probe("mov.b64 {d0, d1, _, d2}, a0; mov.b64 {d3, d4}, a0;", (*["b16"] * 3, "b32", "b32"), ("b64",))


def floats():
    yield from alike(spelled(["add", "sub", "mul"], MODES, FTZ, SAT) + spelled("div", MODES, FTZ), ["f32"], 2)
    yield from alike(spelled("fma", MODES, FTZ, SAT) + ["mad.rn"], ["f32"], 3)  # noqa: RUF005
    yield from alike(spelled(["rcp", "sqrt"], MODES, FTZ) + spelled(["abs", "neg"], FTZ), ["f32"], 1)
    yield from alike(spelled(["add", "sub", "mul", "div"], MODES), ["f64"], 2) + alike(["min", "max"], ["f64"], 2)
    yield from alike(spelled("fma", MODES), ["f64"], 3) + alike(["copysign"], ["f32", "f64"], 2)
    yield from alike([*spelled(["rcp", "sqrt"], MODES), "abs", "neg"], ["f64"], 1)
    halves, brains = ["f16", "f16x2"], ["bf16", "bf16x2"]
    yield from alike(spelled(["add", "sub", "mul"], FTZ, SAT), halves, 2) + alike(["add", "sub", "mul"], brains, 2)
    yield from alike(spelled("fma.rn", FTZ, ["", ".sat", ".relu"]), halves, 3)
    yield from alike(["fma.rn", "fma.rn.relu"], brains, 3)
    yield from alike(spelled(["abs", "neg"], FTZ), halves, 1) + alike(["abs", "neg"], brains, 1)
    yield from alike(spelled(["min", "max"], FTZ, ["", ".NaN"], ["", ".xorsign.abs"]), ["f32", *halves], 2)
    yield from alike(spelled(["min", "max"], ["", ".NaN"], ["", ".xorsign.abs"]), brains, 2)
    for test in ("finite", "infinite", "number", "notanumber", "normal", "subnormal"):
        yield from (form(f"testp.{test}.{t}", "pred", t) for t in ("f32", "f64"))


def approximations():
    yield from alike([*spelled(["rcp", "sqrt", "rsqrt", "ex2", "lg2"], ".approx", FTZ), "tanh.approx"], ["f32"], 1)
    yield from (form(f"{name}.approx.f32", "f32", "mild f32") for name in ("sin", "cos"))
    yield from alike(spelled("div", [".approx", ".full"], FTZ), ["f32"], 2)
    yield from alike(["ex2.approx", "tanh.approx"], ["f16", "f16x2"], 1)
    yield from alike(["ex2.approx.ftz", "tanh.approx"], ["bf16"], 1)
    yield from alike(["rsqrt.approx", "rsqrt.approx.ftz", "rcp.approx.ftz"], ["f64"], 1)


def comparisons():
    for t in INTEGERS:
        tests = ["eq", "ne", "lt", "le", "gt", "ge"] if t[0] == "s" else ["lo", "ls", "hi", "hs", "lt"]
        yield from (form(f"setp.{test}.{t}", "pred", t, t) for test in tests)
    yield from (form(f"setp.{test}.{t}", "pred", t, t) for test in FLOAT_TESTS for t in ("f16", "f32", "f64"))
    yield from (form(f"setp.{name}.{t}", "pred", t, t) for name in ("eq.ftz", "ltu.ftz") for t in ("f16", "f32"))
    yield form("setp.le.bf16", "pred", "bf16", "bf16")
    for combine, t in product(["and", "or", "xor"], ["s32", "f32", "f16x2", "bf16x2"]):
        yield Probe(f"setp.lt.{combine}.{t} d0|d1, a0, a1, !a2;", ("pred", "pred"), (t, t, "pred"))
    pairs = [
        *product(["u32", "s32", "f32", "f16", "bf16"], ["s32", "f32", "f64"]),
        *product(["u16", "u32", "f16"], ["f16"]),
    ]
    pairs += [("f16x2", "f16x2"), ("u32", "f16x2"), ("bf16x2", "bf16x2"), ("s32", "bf16x2"), ("s16", "bf16")]
    yield from (form(f"set.gt.{to}.{t}", to, t, t) for to, t in pairs)
    yield form("set.nan.f16.f16", "f16", "f16", "f16")
    yield form("set.geu.or.ftz.f32.f32", "f32", "f32", "f32", "pred")
    for t in ("b16", "f32", "f64"):
        yield form(f"selp.{t}", t, t, t, "pred")
        yield from (form(f"slct{ftz}.{t}.{by}", t, t, t, by) for ftz, by in (("", "s32"), ("", "f32"), (".ftz", "f32")))


def conversions():
    def cvt(modifiers, to, source, count=1):
        return [form(f"cvt{modifier}.{to}.{source}", to, *[source] * count) for modifier in modifiers]

    whole, all_integers = spelled(MODES, "i"), ["u8", "s8", *INTEGERS]
    for to, source in product(all_integers, repeat=2):
        widens = int(to[1:]) >= int(source[1:]) + (to[0] != source[0]) and to[0] <= source[0]
        yield from cvt([""] if widens else SAT, to, source)
    yield from (form(f"cvt.{name}.u32", "b64", "u32") for name in ("s8", "u16", "s32"))
    for integer, real in product(all_integers, ["f16", "bf16", "f32", "f64"]):
        if real != "bf16" or "8" not in integer:
            is_common = integer in ("s32", "u64", "s64")
            yield from cvt(whole if is_common else [".rni"], integer, real)
            yield from cvt(MODES if is_common else [".rn"], real, integer)
    yield from cvt([".rpi.ftz", ".rmi.ftz", ".rni.sat"], "s32", "f32") + cvt([".rn.sat"], "f32", "s32")
    yield from cvt(spelled(["", *whole], FTZ, SAT), "f32", "f32") + cvt([*whole, ".sat", ""], "f64", "f64")
    yield from cvt([*whole, ".sat", ""], "f16", "f16") + cvt(whole, "bf16", "bf16")
    yield from cvt(spelled(FTZ, SAT), "f32", "f16") + cvt(spelled(FTZ, SAT), "f64", "f32") + cvt(FTZ, "f32", "bf16")
    yield from cvt([""], "f64", "f16") + cvt([""], "f64", "bf16") + cvt(spelled(MODES, FTZ, SAT), "f32", "f64")
    yield from cvt(MODES, "bf16", "f16") + cvt(MODES, "f16", "bf16")
    packing = spelled([".rn", ".rz"], ["", ".relu"], ["", ".satfinite"])
    for half in ("f16", "bf16"):
        yield from cvt([*packing, ".rm", ".rp", ".rp.ftz"], half, "f32") + cvt(MODES, half, "f64")
        yield from cvt(packing, f"{half}x2", "f32", 2)
    yield from cvt([".rn.sat"], "f16", "f32") + cvt([".rna", ".rna.satfinite", ".rn", ".rz", ".rn.relu"], "tf32", "f32")
    for fp8 in ("e4m3x2", "e5m2x2"):
        saturating = [".rn.satfinite", ".rn.satfinite.relu"]
        yield from (
            cvt(saturating, fp8, "f32", 2) + cvt(saturating, fp8, "f16x2") + cvt([".rn", ".rn.relu"], "f16x2", fp8)
        )
    yield from (form(f"cvt.pack.sat.{t}.s32", "b32", "s32", "s32") for t in ("u16", "s16"))
    yield from (form(f"cvt.pack.sat.{t}.s32.b32", "b32", "s32", "s32", "b32") for t in ("u8", "s8", "u4", "s4", "s2"))


def video():
    def probe(name, operands):
        return Probe(f"{name} {operands};", ("b32",), ("b32",) * 3)

    for name in spelled(["vadd", "vsub", "vabsdiff", "vmin", "vmax"], [".u32.u32.u32", ".s32.s32.u32"], SAT):
        is_sum = name.startswith(("vadd", "vsub"))
        if not (is_sum and "sat" in name):
            yield probe(name, "d0, a0, a1")
            yield probe(f"{name}.{'add' if is_sum else 'max'}", "d0, a0.h1, a1.b3, a2")
    for name in spelled(["vshl", "vshr"], [".u32.u32.u32", ".s32.s32.u32"], SAT, [".clamp", ".wrap"]):
        yield probe(f"{name}.add", "d0, a0, a1.b0, a2")
    yield from (probe("vset.s32.u32.lt", "d0, a0.h0, a1.b1"), probe("vset.u32.u32.ge.add", "d0, a0, a1, a2"))
    for count, selected in ((2, "d0.h0, a0.h21, a1.h03, a2"), (4, "d0.b31, a0.b7012, a1.b3345, a2")):
        operations = [f"v{name}{count}" for name in ("add", "sub", "avrg", "absdiff", "min", "max")]
        for name in spelled(operations, [".u32.u32.u32", ".s32.s32.u32"], ["", ".sat", ".add"]):
            yield probe(name, selected if "s32" in name else "d0, a0, a1, a2")
        yield from (probe(f"vset{count}.s32.u32.le", selected), probe(f"vset{count}.u32.u32.ne.add", "d0, a0, a1, a2"))


def across_lanes():
    for mode in ("up", "down", "bfly", "idx"):
        yield Probe(f"shfl.sync.{mode}.b32 d0|d1, a0, a1, a2, -1;", ("b32", "pred"), ("b32",) * 3)
    yield from (Probe(f"vote.sync.{mode}.pred d0, !a0, -1;", ("pred",), ("pred",)) for mode in ("all", "any", "uni"))
    yield Probe("vote.sync.ballot.b32 d0, a0, -1;", ("b32",), ("pred",))
    for t in ("b32", "b64"):
        yield Probe(f"match.any.sync.{t} d0, a0, -1; match.all.sync.{t} d1|d2, a1, -1;", ("b32", "b32", "pred"), (t, t))
    for name in ("add.s32", "min.s32", "max.s32", "min.u32", "max.u32", "and.b32", "or.b32", "xor.b32"):
        yield Probe(f"redux.sync.{name} d0, a0, -1;", ("b32",), ("b32",))
    yield Probe("movmatrix.sync.aligned.m8n8.trans.b16 d0, a0;", ("b32",), ("b32",))
    yield Probe("mov.b32 d0, %lanemask_le; mov.b32 d1, %lanemask_gt; mov.b32 d2, %lanemask_ge;", ("b32",) * 3, ("b32",))


def memory():
    def around(text):
        return f"st.shared.v4.b32 [cell], {vector('a', 0, 4)}; bar.warp.sync -1; {text}; bar.warp.sync -1;"

    four, read_back = ("b32",) * 4, f"bar.warp.sync -1; ld.shared.v4.b32 {vector('d', 0, 4)}, [cell]"
    for count, trans in product([1, 2, 4], ["", ".trans"]):
        shape = f"sync.aligned.m8n8.x{count}{trans}.shared.b16"
        yield Probe(around(f"ldmatrix.{shape} {vector('d', 0, count)}, [cell]"), four[:count], four)
        yield Probe(around(f"stmatrix.{shape} [cell], {vector('a', 0, count)}; {read_back}"), four, four)
    for t, into in product(["u8", "s8", "u16", "s16", "s32"], ["b32", "b64"]):
        yield Probe(around(f"ld.shared.v2.{t} {{d0, d1}}, [cell+8]"), (into, into), four)
    yield Probe(around(f"st.shared.v4.b8 [cell+4], {{a3, a1, a0, 7}}; {read_back}"), four, four)
    atomics = spelled(["and", "or", "xor", "exch", "cas"], [".b32", ".b64"]) + spelled(["inc", "dec"], ".u32")
    atomics += spelled(["min", "max"], [".u32", ".s32", ".u64", ".s64"]) + spelled(
        "add", [".u32", ".u64", ".f32", ".f64"]
    )
    for name in [*atomics, "cas.b16", *spelled("add.noftz", [".f16", ".f16x2", ".bf16", ".bf16x2"])]:
        t = name.rpartition(".")[2]
        raw = "b32" if "x2" in t else f"b{t[-2:]}"
        for space, at in (("shared", "cell"), ("global", "own")) if "add" in name else (("global", "own"),):
            change = f"atom.{space}.{name} d0, [{at}], a1{', a2' * ('cas' in name)}"
            yield Probe(f"st.{space}.{raw} [{at}], a0; {change}; ld.{space}.{raw} d1, [{at}];", (t, t), (t, t, t))


def wide_and_vectors():
    four, halves = ("b32",) * 4, ("b64",) * 2
    join = ".reg .b128 x, y, z; mov.b128 x, {a0, a1}; mov.b128 y, {a1, a0};"
    yield Probe(f"{join} mov.b128 z, y; mov.b128 {vector('d', 0, 4)}, z;", four, halves)
    for space, at in (("shared", "cell"), ("global", "spare")):
        back = f"ld.{space}.b128 y, [{at}]; mov.b128 {{d0, d1}}, z; mov.b128 {{d2, d3}}, y;"
        for change in (
            f"atom.{space}.exch.b128 z, [{at}], y",
            f"setp.lt.s64 p, a0, a1; mov.b128 z, x; @p mov.b128 z, y; atom.{space}.cas.b128 z, [{at}], z, y",
            f"ld.acquire.gpu.{space}.b128 z, [{at}]; st.relaxed.gpu.{space}.b128 [{at}], y",
        ):
            yield Probe(
                _with_spare(f"{join} .reg .pred p; st.{space}.b128 [{at}], x; {change}; {back}"), halves * 2, halves
            )
    kinds = [("add", "f32", count) for count in (2, 4)]
    for operation, half in product(["add.noftz", "min.noftz", "max.noftz"], ["f16", "bf16"]):
        kinds += [(operation, half, 2), (operation, half, 8), (operation, f"{half}x2", 4)]
    for operation, t, count in kinds:
        raw, size = ("b16", 2) if t.endswith("16") else ("b32", 4)
        fill = " ".join(f"st.global.{raw} [spare+{size * i}], a{i};" for i in range(count))
        back = " ".join(f"ld.global.{raw} d{count + i}, [spare+{size * i}];" for i in range(count))
        name = f"global.{operation}.v{count}.{t}"
        given = vector("a", count, count)
        text = f"{fill} atom.{name} {vector('d', 0, count)}, [spare], {given}; red.{name} [spare], {given}; {back}"
        yield Probe(_with_spare(text), (t,) * 2 * count, (t,) * 2 * count)
    yield Probe("lop3.and.b32 _|d0, a0, a1, a2, 0x40, a3;", ("pred",), ("b32", "b32", "b32", "pred"))
    yield Probe("elect.sync d0|d1, -1;", ("b32", "pred"), ("b32",))


def _with_spare(text):
    """`spare` is the address of 16 bytes for the thread, among the cells that its warp's first two results go to."""
    start = ".reg .b64 spare; .reg .b32 lane, step; mov.u32 lane, %laneid; mul.lo.s32 step, lane, 8;"
    start += (
        f" shr.u32 lane, lane, 4; mad.lo.s32 step, lane, {8 * THREADS - 256}, step; mad.wide.s32 spare, step, 1, own;"
    )
    return f"{start} {text} bar.warp.sync -1;"


def matrices():
    def mma(shape, a, b, c, words, data, modifiers=""):
        c_words, held = (2, "f16x2") if c == "f16" else (4, c)
        a_words, c_words = (words // 2, c_words // 2) if shape.startswith("m8") else (words, c_words)
        operands = [
            vector("a", 0, a_words),
            vector("a", a_words, words // 2),
            vector("a", a_words + words // 2, c_words),
        ]
        name = f"mma.sync.aligned.{shape}.row.col{modifiers}.{c}.{a}.{b}.{c}"
        text = f"{name} {vector('d', 0, c_words)}, {', '.join(operands)};"
        given = f"mild {held}" if data.startswith("mild") else held
        return Probe(text, (held,) * c_words, (data,) * (a_words + words // 2) + (given,) * c_words)

    for mild, (k, words) in product(["", "mild "], [(8, 2), (16, 4)]):
        for c in ("f16", "f32"):
            yield mma(f"m16n8k{k}", "f16", "f16", c, words, f"{mild}f16x2")
            for a, b in product(["e4m3", "e5m2"], repeat=2):
                yield mma(f"m16n8k{2 * k}", a, b, c, words, f"{mild}quad")
        yield mma(f"m16n8k{k}", "bf16", "bf16", "f32", words, f"{mild}bf16x2")
        yield mma(f"m16n8k{k // 2}", "tf32", "tf32", "f32", words, f"{mild}f32")
    for shape, words in (("m8n8k16", 2), ("m16n8k16", 2), ("m16n8k32", 4)):
        for a, b, modifiers in (("s8", "s8", ""), ("u8", "s8", ".satfinite"), ("u8", "u8", ".satfinite")):
            yield mma(shape, a, b, "s32", words, "b32", modifiers)
    yield from (mma(shape, "s4", "u4", "s32", words, "b32") for shape, words in (("m8n8k32", 2), ("m16n8k64", 4)))
    text = "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {d0, d1}, {a0}, {a1}, {a2, a3};"
    yield Probe(text, ("f64",) * 2, ("mild f64",) * 4)


def fragments():
    fill = f"st.shared.v4.b32 [cell], {vector('a', 0, 4)}; st.shared.v4.b32 [cell+512], {vector('a', 4, 4)};"
    sync, shape, eight = "bar.warp.sync -1;", "sync.aligned.{}.m16n16k16", ("b32",) * 8
    back = f"ld.shared.v4.b32 {vector('d', 0, 4)}, [cell]; ld.shared.v4.b32 {vector('d', 4, 4)}, [cell+512];"
    for layout in ("row", "col"):
        for name, t, count, stride in (
            ("a", "f16", 8, 24),
            ("b", "f16", 8, 16),
            ("c", "f16", 4, 32),
            ("c", "f32", 8, 16),
        ):
            kind, words = f"{shape.format(layout)}.shared.{t}", ("b32",) * count
            load = f"wmma.load.{name}.{kind} {vector('d', 0, count)}, [tile], {stride};"
            yield Probe(f"{fill} {sync} {load} {sync}", words, eight)
            if name == "c":
                store = f"wmma.store.d.{kind} [tile], {vector('a', 0, count)}, {stride};"
                yield Probe(f"{fill} {sync} {store} {sync} {back} {sync}", eight, eight)
    a, b = (vector("a", first, 4)[1:-1] for first in (0, 4))
    for layouts, d, c in (
        ("row.col", "f16", "f16"),
        ("row.row", "f32", "f32"),
        ("col.col", "f32", "f32"),
        ("col.row", "f16", "f16"),
    ):
        count, held = (4, "f16x2") if c == "f16" else (8, "f32")
        operands = f"{vector('d', 0, count)}, {{{a}, {a}}}, {{{b}, {b}}}, {vector('a', 8, count)}"
        text = f"wmma.mma.{shape.format(layouts)}.{d}.{c} {operands};"
        yield Probe(text, (held,) * count, ("mild f16x2",) * 8 + (f"mild {held}",) * count)


FAMILIES = (
    integers,
    bits,
    floats,
    approximations,
    comparisons,
    conversions,
    video,
    across_lanes,
    memory,
    wide_and_vectors,
    matrices,
    fragments,
)
