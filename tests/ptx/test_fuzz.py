"""Damaged and hostile text gives a SpliceError or a module: no other exception, and no work that grows too fast."""

import random
import re
import subprocess
import sys

import pytest

from splicer.diff.units import Units
from splicer.ptx import initial_values, parse_module
from splicer.support.errors import SpliceError
from splicer.support.source import Source, Span
from tests.helpers import CASES, DATA, HEADER, ROOT

SEEDS = [path.read_text() for path in [*sorted(CASES.glob("syntax/*/kernel.ptx")), DATA / "ptx" / "debug.ptx"]]
PIECES = [
    *'{}[]()<>;,:|!@%$_.+-*/"\\=#~\0\r\n', "/*", "*/", "//", "é", "٣", "\udc80", "0x", "0f", "1e+", "9" * 50,
    "<0>", "[]", ".reg", ".v4", ".b32", ".pred", ".param", ".entry", ".func", ".align", ".branchtargets",
    ".x", "call", "bra", "%r1",
]  # fmt: skip


def read_all(text):
    Units.of(Span(Source(text), 0, len(text)))
    try:
        module = parse_module(text)
        for function in module.functions.values():
            function.parameter_offsets  # noqa: B018
            list(map(str, function.body.instructions))
        list(map(initial_values, module.variables.values()))
    except SpliceError as error:
        assert str(error).startswith("error[")
        return False
    return True


def mutated(chance):
    tokens = re.findall(r"[\w%]+|[\s\S]", chance.choice(SEEDS))
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(tokens))
        tokens[at : at + chance.randint(0, 2)] = chance.choices(chance.choice([PIECES, tokens]), k=chance.randint(0, 2))
    return "".join(tokens)


@pytest.mark.parametrize("rounds", [800, pytest.param(8000, marks=pytest.mark.slow)])
def test_mutated_modules(rounds):
    chance = random.Random(rounds)
    read = sum(read_all(mutated(chance)) for _ in range(rounds))
    assert rounds // 20 < read < rounds, "the mutations should reach both outcomes"


def read_repetitions():
    units = ["/* ", '"\\', "{", "(", "[", " ", "\n", "1", "a", ".a", ".a ", "@", "a:", "-", "=", "/", '.pragma "', "1*"]
    places = [
        "REPEATED",
        "Fatbin ptx code:\nREPEATED?",
        "Fatbin ptx code:\n" + HEADER + "Fatbin ptx code:\nREPEATED",
        HEADER + "REPEATED",
        HEADER + ".global .b8 x REPEATED;",
        HEADER + ".global .b8 x[] = {REPEATED};",
        HEADER + ".entry k(REPEATED) {}",
        HEADER + ".entry k() { REPEATED }",
        HEADER + ".entry k() { .reg .b32 r; mov.b32 r, REPEATED; }",
    ]
    for unit in units:
        for place in places:
            read_all(place.replace("REPEATED", unit * (150_000 // len(unit))))


@pytest.mark.slow
def test_long_repetitions_take_linear_time():
    """Each of the 162 texts takes a fraction of a second, and would alone take minutes if anything were quadratic."""
    script = "from tests.ptx.test_fuzz import read_repetitions; read_repetitions()"
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True, timeout=240)
