import pytest

from splicer.ptx import (
    Address,
    Edit,
    Effect,
    Immediate,
    Instruction,
    Pair,
    Target,
    apply_edits,
    initial_values,
    parse_module,
    read_module,
)
from splicer.ptx.syntax import without_comments
from splicer.support.errors import SpliceError
from tests import wheels
from tests.helpers import CASES, DATA, HEADER, OUTSIDE, SAMPLES, needs_outside_data

REGISTERS = ".reg .b32 %r<50>; .reg .b64 %rd<9>; .reg .pred %p<4>;"


def module_of(body, top=""):
    """The body starts on line 7."""
    return parse_module(f"{HEADER}{top}.entry k(.param .u64 .ptr .align 1 k_param_0)\n{{\n{REGISTERS}\n{body}\n}}\n")


def instructions(body, top=""):
    return module_of(body, top).entry("k").body.instructions


def names(registers):
    return " ".join(map(str, registers))


def assert_read_whole(module):
    """Every body parses, into known instructions, and what lies between statements is only space and comments."""
    text = module.source.text
    for variable in module.variables.values():
        initial_values(variable)
    for function in [function for function in module.functions.values() if function.body_span]:
        ends = [function.body_span.start, *(statement.end for statement in function.body.statements)]
        starts = [*(statement.start for statement in function.body.statements), function.body_span.end]
        assert all(end <= start for end, start in zip(ends, starts, strict=True))
        assert not without_comments("\n".join(text[end:start] for end, start in zip(ends, starts, strict=True))).strip()
        assert not {form.text for form in {i.form for i in function.body.instructions} if not form.is_known}
        del function.body  # a library's modules do not all fit in memory


def assert_round_trip(module):
    def meaning(parsed):
        found = (i for function in parsed.functions.values() for i in function.body.instructions)
        return [(str(i), [r.index for r in i.reads], [r.index for r in i.writes]) for i in found]

    edits = [Edit(i.start, i.end, str(i)) for f in module.functions.values() for i in f.body.instructions]
    assert meaning(parse_module(apply_edits(module.source, edits))) == meaning(module)
    assert apply_edits(module.source, []) == module.source.text


OWN = [*sorted((DATA / "ptx").glob("*.ptx")), SAMPLES / "mlp.ptx", *sorted(CASES.glob("[cis]*/*/kernel.ptx"))]


@pytest.mark.parametrize("path", OWN, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_our_own_files_are_read_whole_and_print_back(path):
    assert_read_whole(read_module(path))
    assert_round_trip(read_module(path))


@needs_outside_data
def test_zludas_files_are_read_whole_and_print_back():
    paths = sorted(OUTSIDE.glob("zluda-*/**/*.ptx"))
    assert len(paths) > 100
    for path in paths:
        assert_read_whole(read_module(path))
        assert_round_trip(read_module(path))


@pytest.mark.wheels
@pytest.mark.parametrize(
    ("library", "step"),
    [(wheels.NVJPEG_DLL, 1), (wheels.NVJPEG_SO, 1), (wheels.CUBLAS, 5), (wheels.CUBLASLT, 5)],
    ids=lambda value: getattr(value, "member", None),
)
def test_nvidias_libraries_are_read_whole(library, step):
    paths = sorted(library.extracted().glob("*.ptx"))[:: 1 if wheels.EVERYTHING else step]
    assert paths
    for path in paths:
        assert_read_whole(read_module(path))


@pytest.mark.parametrize(
    ("written", "printed", "writes", "reads"),
    [
        ("{mul.f16x2 %r1,%r2,%r3;\n}", "mul.f16x2 %r1, %r2, %r3;", "%r1", "%r2 %r3"),
        ("mov.b64 {_, %r26}, %rd1;", "mov.b64 {_, %r26}, %rd1;", "%r26", "%rd1"),
        ("{.reg.b32 lo; mov.b64 %rd1, {0, lo};}", "mov.b64 %rd1, {0, lo};", "%rd1", "lo"),
        ("{.reg .pred P; elect.sync _|P, -1;}", "elect.sync _|P, -1;", "P", ""),
        ("@!%p1 add.u32 %r1, /* ; */ %r1, // }\n 0x7770U;", "@!%p1 add.u32 %r1, %r1, 30576;", "%r1", "%r1 %p1"),
        ("ld.global.L2::128B.u32 %r1, [%rd1+-8320];", "ld.global.L2::128B.u32 %r1, [%rd1+-8320];", "%r1", "%rd1"),
        ("st.shared::cta.u32 [%r1], %r2;", "st.shared::cta.u32 [%r1], %r2;", "", "%r1 %r2"),
        ("ld.global.acquire.gpu.b32 %r1, [%rd1];", "ld.global.acquire.gpu.b32 %r1, [%rd1];", "%r1", "%rd1"),
        ("mov.f32 %r1, -0f3F800000;", "mov.f32 %r1, 0fBF800000;", "%r1", ""),
        ("mov.f64 %rd1, 1.5e-1;", "mov.f64 %rd1, 0d3FC3333333333333;", "%rd1", ""),
        ("mov.u32 %r1, (1<<4)+010*2;", "mov.u32 %r1, 32;", "%r1", ""),
        ("mov.b64 %rd1, k_param_0;", "mov.b64 %rd1, k_param_0;", "%rd1", ""),
        (".reg .b128 q; mov.b128 q, {%rd1, %rd2};", "mov.b128 q, {%rd1, %rd2};", "q", "%rd1 %rd2"),
        (".reg .v2 .b32 v; mov.b32 v.y, %tid.x;", "mov.b32 v.y, %tid.x;", "v.y", ""),
        ('.pragma "used_bytes_mask 61455; }";\n.loc 1 2 3\nbar.sync %r1;', "bar.sync %r1;", "", "%r1"),
        ("setp.lt.and.s32 %p1|%p2, %r1, 0, !%p3;", "setp.lt.and.s32 %p1|%p2, %r1, 0, !%p3;", "%p1 %p2", "%r1 %p3"),
        (
            "sust.b.2d.b32.zero [%rd1,{%r1,%r2}],{%r3};",
            "sust.b.2d.b32.zero [%rd1, {%r1, %r2}], {%r3};",
            "",
            "%rd1 %r1 %r2 %r3",
        ),
        ("newfangled.b32 %r1, %r2, word;", "newfangled.b32 %r1, %r2, word;", "%r1 %r2", "%r1 %r2"),
    ],
)
def test_odd_spellings(written, printed, writes, reads):
    (instruction,) = instructions(written)
    assert (str(instruction), names(instruction.writes), names(instruction.reads)) == (printed, writes, reads)


def test_operands_are_structured():
    load, shuffle = instructions("ld.global.u32 %r1, [%rd1+-4];\nshfl.sync.idx.b32 %r2|%p1, %r1, 0, 31, -1;")
    assert load.operands[1] == Address(load.reads[0], -4)
    assert isinstance(shuffle.operands[0], Pair) and shuffle.operands[-1] == Immediate(-1)


def test_an_unknown_instruction_is_never_harmless():
    (instruction,) = instructions("newfangled %r1;")
    assert instruction.form.effects & Effect.UNKNOWN and not instruction.always_writes


def test_a_name_means_its_innermost_declaration_from_there_on():
    body = """mov.b32 %r1, 0;
        { { mov.b32 %r1, 1; .reg .b32 %r1; {mov.b32 %r1, 2;} } mov.b32 %r1, 3; {.reg .b32 %r<2>; mov.b32 %r1, 4;} }
        mov.b32 %r1, 5;"""
    assert [i.writes[0].index for i in instructions(body)] == [0, 0, 1, 0, 2, 0]


def test_sibling_scopes_have_their_own_registers_and_labels():
    found = instructions("{.reg .f16 low; {bra L;} L: mov.b16 low, 0;}\n{.reg .f16 low; L: mov.b16 low, 0; bra L;}")
    assert found[1].writes[0] is not found[2].writes[0]
    assert [found[0].atoms, found[3].atoms] == [[Target("L", found[n].position - 1)] for n in (1, 2)]


def test_calls_wrap_and_declare_their_parameters():
    top = ".extern .func (.param .b32 r) f(.param .b32 a);\n"
    body = """{ .param .b32 a; .param .b32 r;
        prototype_0 : .callprototype (.param .b32 _) _ (.param .b32 _);
        call.uni (r),\n f,\n (\n a\n );
        call (r), %rd1, (a), prototype_0; }"""
    assert [str(i) for i in instructions(body, top)] == ["call.uni (r), f, (a);", "call (r), %rd1, (a), prototype_0;"]


def test_the_top_level():
    name, table = "k" * 2020, ", ".join(["255"] * 100_000)
    module = parse_module(
        f""".version 8.7\n.target sm_89, debug\n.address_size 64
        .extern .shared .align 16 .b8 pool[];
        .global /* = */ .b8 table[100000] = {{{table} /* ; */}};
        .file 1 "a{{b.cu"
        .entry {name}() .maxntid 32, 1, 4 {{ {{{{{{{{{{ ret; }}}}}}}}}} }}
        .section .debug_abbrev {{ .b8 1\n.b8 17 }}"""
    )
    assert (module.version, module.target) == ((8, 7), ("sm_89", "debug"))
    assert module.entry(name).header.tuning == {"maxntid": (32, 1, 4)}
    assert module.variables["pool"].is_extern and len(initial_values(module.variables["table"])) == 100_000
    assert not parse_module(HEADER).entries


def test_one_entry_does_not_pay_for_another():
    module = module_of("ret;", ".entry broken() { this is not PTX }\n")
    assert isinstance(module.entry("k").body.statements[-1], Instruction)


@pytest.mark.parametrize(
    ("body", "code", "line", "column"),
    [
        ("ret;\n  add.s32 %r1, %r2, %r50;", "undeclared", 8, 21),
        ("add.s32 %r10, %r10,\n %r;", "undeclared", 8, 2),
        ("{.reg .b32 x;}\nmov.b32 x, 0;", "undeclared", 8, 9),
        ("bra nowhere;", "undeclared", 7, 5),
        ("@%q bra L; L: ret;", "undeclared", 7, 2),
        ("mov.b32 %r1, 0\nmov.b32 %r2, 0;", "syntax", 7, 1),
        ("mov.b32 %r1, 1/0;", "syntax", 7, 1),
        ("ld.u32 %r1, [%rd1+%rd2];", "syntax", 7, 1),
        ("mov.b32 %r1, 0x;", "syntax", 7, 1),
        ("L: ret;\nL: ret;", "syntax", 8, 1),
        ("ret; ?", "syntax", 7, 6),
        (".reg .b33 x;", "syntax", 7, 1),
        (".reg .b32 x<99999999>;", "limit", 7, 1),
        (".param .b32 x<999999>;", "limit", 7, 1),
        ("{" * 300 + "}" * 300, "limit", 7, 257),
        ("{ ret;", "cut-off", 4, 1),
        ("/* ret;", "cut-off", 4, 1),
    ],
    ids=lambda value: str(value)[:20],
)
def test_errors_point_at_their_place(body, code, line, column):
    with pytest.raises(SpliceError) as caught:
        instructions(body)
    found = caught.value.diagnostic
    assert (found.code, found.span.line, found.span.column) == (code, line, column)
