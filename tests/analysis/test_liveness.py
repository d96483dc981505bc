"""Liveness against its definition, on random control-flow graphs."""

import random

import pytest

from splicer.analysis.kernel import Kernel
from splicer.analysis.ranges import Range
from splicer.analysis.safety import hazards, nearest_safe
from splicer.ptx import Instruction, parse_module
from tests.helpers import HEADER


def random_kernel(rng, length=14):
    def register():
        return f"%r{rng.randrange(5)}"

    lines = []
    for number in range(length):
        guard = rng.choice(["", "", "@%p "])
        statement = rng.choice(
            [f"{guard}add.u32 {register()}, {register()}, 1;"] * 3
            + [f"{guard}mov.u32 {register()}, 0;"] * 2
            + [f"@%p bra L{rng.randrange(length)};", f"setp.eq.u32 %p, {register()}, 0;"]
        )
        lines += [f"L{number}:", statement]
    text = "\n".join([HEADER, ".entry k() {", ".reg .pred %p; .reg .b32 %r<5>;", *lines, "ret;", "}"])
    return Kernel(parse_module(text).entry("k"))


def following(statement):
    is_jump = isinstance(statement, Instruction) and statement.form.opcode == "bra"
    return [statement.position + 1, *([statement.atoms[0].position] if is_jump else [])]


def walk(kernel, start, stops):
    """The positions that control can reach from `start`, not going on from those that `stops` picks."""
    seen, pending = set(), [start]
    while pending:
        position = pending.pop()
        if position not in seen and position < len(kernel.statements):
            seen.add(position)
            pending += [] if stops(kernel.statements[position]) else following(kernel.statements[position])
    return [kernel.statements[position] for position in seen]


def kills(register):
    return lambda s: register in getattr(s, "writes", ()) and s.always_writes


def is_read_from(kernel, register, position):
    return any(register in getattr(s, "reads", ()) for s in walk(kernel, position, kills(register)))


@pytest.mark.parametrize("seed", range(4))
def test_live_sets_are_those_that_a_search_of_all_paths_finds(seed):
    rng = random.Random(seed)
    for _ in range(60):
        kernel = random_kernel(rng)
        first, last = sorted(rng.sample(kernel.body.instructions[:-1], 2), key=lambda i: i.position)
        cut = nearest_safe(Range(kernel, first.position, last.position + 1))
        assert not hazards(cut)
        written = {r for i in cut.instructions for r in i.writes}
        live_out = {r for r in written if is_read_from(kernel, r, cut.end)}
        assert set(cut.live_out) == live_out

        for register in kernel.body.registers:
            reached = walk(kernel, cut.start, lambda s, r=register, cut=cut: s.position not in cut or kills(r)(s))
            is_read = any(s.position in cut and register in getattr(s, "reads", ()) for s in reached)
            passes_through = register in live_out and any(s.position not in cut for s in reached)
            writers = [i for i in kernel.body.instructions if register in i.writes]
            is_set = any(
                s.position not in cut and any(position in cut for position in following(s))
                for writer in writers
                for s in walk(kernel, writer.position, lambda _: False)
            )
            assert (register in cut.live_in) == ((is_read or passes_through) and is_set), (register, cut.lines)
