"""Numbers that depend only on a lane's own number, as tables of 32 and as short C++."""

from itertools import groupby

from splicer.lift.graph import Table

LANES: Table = tuple(range(32))
_BITS = range(5)


def same_in_all(number: int) -> Table:
    return (number,) * len(LANES)


def bit_weights(table: Table) -> list[int] | None:
    """What each bit of the lane's number adds to `table[0]`, if that tells the whole table."""
    weights = [table[1 << bit] - table[0] for bit in _BITS]
    is_sum = all(table[lane] == table[lane & lane - 1] + weights[(lane & -lane).bit_length() - 1] for lane in LANES[1:])
    return weights if is_sum else None


def xor_mask(table: Table) -> int | None:
    return table[0] if all(source == lane ^ table[0] for lane, source in enumerate(table)) else None


def in_tile_form(first: Table, second: Table) -> tuple[Table, Table]:
    """The two tables after t0 and the choice between them have traded places."""
    low, high = (tuple((second if lane & 1 else first)[lane & ~1 | t0] for lane in LANES) for t0 in (0, 1))
    return low, high


def expression(table: Table, type_name: str) -> str | None:
    """C++ for the table, with {0} for the lane's number; None if there is no short one."""
    if type_name == "bool":
        return f"{sum(bit << lane for lane, bit in enumerate(table)):#x}u >> {{0}} & 1"
    weights = bit_weights(table)
    if weights is None:
        return None
    terms = []
    # Neighbouring bits whose weights double are one field.
    for unit, run in groupby(_BITS, key=lambda bit: weights[bit] << 4 - bit):
        bits = list(run)
        if unit:
            field = f"({{0}}{f' >> {bits[0]}' if bits[0] else ''} & {(1 << len(bits)) - 1})"
            terms.append(f"{weights[bits[0]]}{'ll' if type_name == 'u64' else ''} * {field}".removeprefix("1 * "))
    return " + ".join([*terms, *([f"{table[0]}u"] if table[0] else [])])
