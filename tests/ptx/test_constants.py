"""Constant expressions and rare spellings. ptxas is the referee: it puts an initializer's bytes in its output."""

import random
import re
import struct

import pytest

from splicer.ptx import Immediate, Special, initial_values, parse_module
from splicer.support.errors import SpliceError
from tests.helpers import HEADER, assemble

INTEGERS = ["0", "1", "3", "7U", "60", "64", "017", "0b101", "0xE", "0xFFFFFFFF", "0x8000000000000001", "WARP_SZ"]
FLOATS = ["1.5", ".25", "3.", "1e-3", ".5E+2", "0d400921FB54442D18", "(0f3FC00000)"]
COMPARISONS = ["<", "<=", ">", ">=", "==", "!="]
OPERATORS = ["+", "-", "*", "<<", ">>", "&", "^", "|", "&&", "||", *COMPARISONS]


def float_expression(rng, depth):
    if depth == 0:
        return rng.choice(FLOATS)
    a, b = float_expression(rng, depth - 1), float_expression(rng, rng.randrange(depth))
    return rng.choice([f"{a}+{b}", f"{a}-{b}", f"{a}*{b}", f"{a}/3.5", f"-({a})"])


def integer_expression(rng, depth):
    if depth == 0:
        return rng.choice(INTEGERS)
    a, b, c = (integer_expression(rng, rng.randrange(depth)) for _ in range(3))
    forms = [
        *(f"{a}{rng.choice(OPERATORS)}{b}" for _ in range(4)),
        f"({a}{rng.choice(OPERATORS)}{b})",
        f"{a}{rng.choice(['/', '% '])}{rng.choice(['3', '-5', '7U'])}",
        f"{rng.choice(['-', '+', '!', '~', '(.s64)', '(.u64)'])}{a}",
        f"{a}?{b}:{c}",
        f"(({a})-9>>60)",  # shows the signedness
        f"({float_expression(rng, 1)}{rng.choice(COMPARISONS)}{float_expression(rng, 1)})",
    ]
    return rng.choice(forms)


def instructions(lines, before=""):
    registers = ".reg .b32 %r<4>; .reg .b64 %rd<4>; .reg .pred %p;"
    return parse_module(f"{HEADER}{before}\n.entry k() {{ {registers}\n{lines}\n}}").entry("k").body.instructions


def initial_bytes(variable):
    items = (item.bits(variable.type).to_bytes(variable.element_size, "little") for item in initial_values(variable))
    return b"".join(items).ljust(variable.size, b"\0")


def assembled_bytes(folder, declarations):
    """The section of constants in the ELF file that ptxas makes."""
    path = folder / "constants.ptx"
    path.write_text(HEADER + declarations)
    assemble(path)
    data = path.with_suffix(".cubin").read_bytes()
    table, count, names = struct.unpack_from("<Q12xHH", data, 0x28)
    sections = [struct.unpack_from("<I20xQQ", data, table + 64 * index) for index in range(count)]
    strings = data[sections[names][1] :]
    return next(data[at : at + size] for name, at, size in sections if strings.startswith(b".nv.constant3", name))


@pytest.mark.parametrize(
    ("type_name", "make"), [("u64", integer_expression), ("f64", float_expression), ("f32", float_expression)]
)
def test_random_expressions_have_the_values_that_ptxas_gives(tmp_path, type_name, make):
    rng = random.Random(1)
    texts = [make(rng, rng.randrange(1, 5)) for _ in range(600)]
    declaration = f".const .{type_name} x[] = {{{', '.join(texts)}}};"
    variable = parse_module(HEADER + declaration).variables["x"]
    data, size = assembled_bytes(tmp_path, declaration), variable.element_size
    expected = [(text, int.from_bytes(data[i * size :][:size], "little")) for i, text in enumerate(texts)]
    moves = instructions("".join(f"mov.{type_name} %rd1, {text};" for text in texts))
    for values in (initial_values(variable), [move.operands[1] for move in moves], [move.atoms[1] for move in moves]):
        assert [(text, value.bits(type_name)) for text, value in zip(texts, values, strict=True)] == expected


@pytest.mark.parametrize(
    "declaration",
    [
        ".const .u8 x = 1, y = 2;",
        ".const .u8 x, y = 3, z[2] = {}, w[] = {5 /* , } */, 6};",
        ".const .u8 x[2][3] = {{1}, {2, 3}};",
        ".const .u8 x[][3] = {{1}, {2}};",
        ".const .v2 .u8 x[] = {{1, 2}, {3, 4}};",
        ".const .u8 x[WARP_SZ] = {WARP_SZ, 0xFF00(0x1234), 1 == 1, 5 % 3};",
        ".const .b64 x[] = {0f3FC00000, 1.5};",
    ],
)
def test_declarations_have_the_bytes_that_ptxas_gives(tmp_path, declaration):
    ours = b"".join(map(initial_bytes, parse_module(HEADER + declaration).variables.values()))
    assert ours == assembled_bytes(tmp_path, declaration)


def test_an_address_in_an_initializer_takes_an_expression():
    text = ".global .u8 g[64]; .global .u64 x[] = {g+1<<2, generic( g ) + (2*4), 0xFF00(generic(g)+(1+2))};"
    items = initial_values(parse_module(HEADER + text).variables["x"])
    found = [(str(item.place), item.is_generic, item.mask) for item in items]
    assert found == [("g+4", False, None), ("g+8", True, None), ("g+3", True, 0xFF00)]


@pytest.mark.parametrize(
    ("written", "standard"),
    [
        ("ld /* c */ .global\n.v2 .u32 {%r1, %r2}, [%rd1+4|8];", "ld.global.v2.u32 {%r1, %r2}, [%rd1+12];"),
        ("@ ! /**/ %p ret .uni;", "@!%p ret.uni;"),
        ("L /**/ : mov.u32%r1, 7 % 4;", "mov.u32 %r1, 3;"),
        ("setp.eq.u32 %p|_, %r1, 1|2;", "setp.eq.u32 %p|_, %r1, 3;"),
        ("st.global.u32 g[1+1], %r1;", "st.global.u32 [g+8], %r1;"),
        ("st.global.u32 g[%r2+2*3], %r1;", "st.global.u32 g[%r2+6], %r1;"),
        (".loc 1 /**/ 0x2\n3 ret;", "ret;"),
        (".loc 1 2 3, function_name .debug_str+4, inlined_at 1 2 3 ret;", "ret;"),
        (".loc 1 2 3, function_name $L__info_string0, inlined_at 1 2 3 @%p ret;", "@%p ret;"),
    ],
)
def test_spelling_is_read_as_the_standard_one(written, standard):
    (instruction,) = instructions(written, '.file 1 "a.cu", 1, 2 .global .u32 g[8];')
    assert str(instruction) == standard


def test_analyses_see_atoms_that_are_worked_out():
    shift, move = instructions("shr.u32 %r1, %r2, 7-6; mov.v4.u32 {%r0, %r1, %r2, %r3}, %tid;")
    assert shift.atoms[-1] == Immediate(1)
    assert Special("%tid.x") in move.atoms


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mov.u32 %r1, 0&&1/0;", "divides by zero"),
        ("mov.f32 %r1, 1.0/0.0;", "divides by zero"),
        ("mov.f32 %r1, 1.0+1;", "cannot work out"),
        ("mov.f32 %r1, 1?1.5:2.5;", "must be an integer"),
        ("mov.u32 %r1, (.u32)5;", "cannot read"),
        ("mov.u32 %r1, (%r2+1)*2;", "cannot work out"),
        ("ld.global.u32 %r1, %rd1[1];", "must be an array"),
        (".loc 1 2 mov.u32 %r1, 1;", "not a PTX statement"),
    ],
)
def test_what_ptxas_refuses_is_refused(text, message):
    with pytest.raises(SpliceError, match=re.escape(message)):
        instructions(text)
