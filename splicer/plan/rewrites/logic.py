"""`lop3`'s truth table as a shortest formula of `and`, `or`, `xor` and `not`."""

from functools import cache
from itertools import count, product

# The tables of the three operands themselves, as the ISA defines them.
_OPERANDS = (0xF0, 0xCC, 0xAA)

Step = tuple[str, tuple[int, ...]]  # an opcode, and the values that it reads


def logic_steps(table: int) -> list[Step]:
    """Values 0 to 2 are the operands, each step makes the next one, and the last is the result."""
    steps: list[Step] = []

    def value(table: int) -> int:
        if table in _OPERANDS:
            return _OPERANDS.index(table)
        opcode, sources = _formulas()[table]
        steps.append((opcode, tuple(map(value, sources))))
        return len(_OPERANDS) + len(steps) - 1

    result = value(table)
    return steps or [("mov", (result,))]


@cache
def _formulas() -> dict[int, Step]:
    """For each table, its last operation and the tables that this reads, found in order of size."""
    found: dict[int, Step] = {}
    by_size = [list(_OPERANDS)]
    for size in count(1):
        made: dict[int, Step] = {table ^ 0xFF: ("not", (table,)) for table in by_size[-1]}
        for left in range(size):
            for a, b in product(by_size[left], by_size[size - 1 - left]):
                made |= {a & b: ("and", (a, b)), a | b: ("or", (a, b)), a ^ b: ("xor", (a, b))}
        by_size.append([table for table in made if table not in found and table not in _OPERANDS])
        found |= {table: made[table] for table in by_size[-1]}
        if not by_size[-1]:
            break
    return found
