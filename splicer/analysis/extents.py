"""Bounds on the bytes of a shared array that an instruction can touch, over all threads of a block.

Interval arithmetic on 32-bit offsets, with the array's address taken as 0. Guards and branches are not used, and a
value that changes round a loop is unbounded, so a bound may be wide but is never too narrow.
"""

from collections.abc import Callable
from functools import reduce

from splicer.analysis.addresses import Addresses
from splicer.analysis.uniformity import WARP_LANES, BlockShape
from splicer.ptx import (
    TYPE_BITS,
    Address,
    Effect,
    Immediate,
    Instruction,
    Offset,
    Operand,
    Register,
    Special,
    Variable,
    is_float,
    is_signed,
)

Interval = tuple[int, int]  # both ends included
DYNAMIC_ALIGN = 16  # the least that ptxas gives a shared array of unstated size
_DEEPEST = 100


def _hull(a: Interval, b: Interval) -> Interval:
    return min(a[0], b[0]), max(a[1], b[1])


def _sum(a: Interval, b: Interval) -> Interval:
    return a[0] + b[0], a[1] + b[1]


def _product(a: Interval, b: Interval) -> Interval:
    corners = [x * y for x in a for y in b]
    return min(corners), max(corners)


_ANY_SIGN: dict[str, Callable[..., Interval | None]] = {
    "mov": lambda a: a,
    "cvt": lambda a: a,
    "cvta": lambda a: a,
    "add": _sum,
    "sub": lambda a, b: (a[0] - b[1], a[1] - b[0]),
    "mul": _product,
    "mad": lambda a, b, c: _sum(_product(a, b), c),
    "shl": lambda a, b: _product(a, (1 << b[0], 1 << b[1])) if 0 <= b[0] <= b[1] < 32 else None,
}
# For operands that cannot be negative, so that signed and unsigned forms agree.
_NATURAL: dict[str, Callable[..., Interval | None]] = {
    "shr": lambda a, b: (a[0] >> b[1], a[1] >> b[0]),
    "div": lambda a, b: (a[0] // b[1], a[1] // b[0]) if b[0] else None,
    "rem": lambda a, b: (0, min(a[1], b[1] - 1)) if b[0] else None,
    "min": lambda a, b: (min(a[0], b[0]), min(a[1], b[1])),
    "max": lambda a, b: (max(a[0], b[0]), max(a[1], b[1])),
    "or": lambda a, b: (max(a[0], b[0]), a[1] + b[1]),
    "xor": lambda a, b: (0, (1 << max(a[1], b[1]).bit_length()) - 1),
}
_KEEP_A_POINTER = ("mov", "cvt", "cvta", "add", "sub", "mad", "selp")


class Extents:
    def __init__(self, addresses: Addresses, shape: BlockShape) -> None:
        """`shape` bounds the block in each direction."""
        self.addresses = addresses
        self.kernel = addresses.kernel
        self._specials = {f"%tid.{axis}": (0, size - 1) for axis, size in zip("xyz", shape, strict=True)}
        self._specials["%laneid"] = (0, WARP_LANES - 1)
        self._known: dict[Instruction, Interval | None] = {}
        forms = {instruction.form for instruction in self.kernel.body.instructions}
        self._has_generic_addresses = any(form.opcode == "cvta" and form.space == "shared" for form in forms)
        shared = (variable for variable in self.kernel.module.variables.values() if variable.space == "shared")
        self._unsized_arrays_coincide = all(variable.size or variable.align <= DYNAMIC_ALIGN for variable in shared)

    def touched(self, instruction: Instruction, array: Variable) -> range | None:
        """Offsets in the array; empty if the instruction leaves it alone, None if there is no telling."""
        form = instruction.form
        if form.effects & (Effect.CALL | Effect.UNKNOWN):
            return None
        address = next((operand for operand in instruction.operands if isinstance(operand, Address)), None)
        is_named = bool(address and address.variable)
        may_be_shared = "shared" in form.spaces or (
            form.space == "generic" and (self._has_generic_addresses or is_named)
        )
        if not (form.effects & (Effect.LOAD | Effect.STORE) and may_be_shared and address):
            return range(0)
        root = self.addresses.trace(address, instruction.position).root
        if root is not None and not _may_alias(root, array):
            return range(0)
        if root is not array and not self._unsized_arrays_coincide:
            return None
        bounds = self._of(address, instruction.position, 0)
        width = len(self.addresses.wmma_bytes(instruction) or ()) or _width(instruction)
        return range(bounds[0], bounds[1] + width) if root and bounds and width else None

    def _of(self, operand: Operand, position: int, depth: int) -> Interval | None:
        if isinstance(operand, Address | Offset):
            base = self._of(operand.base, position, depth)
            return base and _sum(base, (operand.offset, operand.offset))
        if isinstance(operand, Immediate):
            return operand.value, operand.value
        if isinstance(operand, Variable):
            return 0, 0
        if isinstance(operand, Special):
            return self._specials.get(operand.name)
        if not isinstance(operand, Register) or depth > _DEEPEST:
            return None
        found = [self._result(writer, depth + 1) for writer in self.kernel.definitions.reaching(operand, position)]
        return reduce(_hull, filter(None, found)) if found and all(found) else None

    def _result(self, instruction: Instruction, depth: int) -> Interval | None:
        if instruction not in self._known:
            self._known[instruction] = None  # what a loop brings back to here is unbounded
            bounds = self._evaluate(instruction, depth)
            bits = min(32, instruction.writes[0].bits)
            if bounds and max(-bounds[0], bounds[1]) < 1 << bits - 1:  # else it may have wrapped
                self._known[instruction] = bounds
        return self._known[instruction]

    def _evaluate(self, instruction: Instruction, depth: int) -> Interval | None:
        form = instruction.form
        destination, *sources = instruction.operands
        if not form.types or any(map(is_float, form.types)) or "hi" in form or "sat" in form:
            return None
        narrowest = min(TYPE_BITS[name] for name in form.types)
        if form.opcode == "ld":
            return (0, (1 << narrowest) - 1) if not is_signed(form.types[0]) else None
        roots = [self.addresses.trace(source, instruction.position).root for source in sources]
        if not isinstance(destination, Register) or (any(roots) and form.opcode not in _KEEP_A_POINTER):
            return None
        inputs = [self._of(source, instruction.position, depth) for source in sources]
        natural = [bounds for bounds in inputs if bounds and bounds[0] >= 0]
        if form.opcode == "and":
            return (0, min(bounds[1] for bounds in natural)) if natural else None
        if form.opcode == "bfe" and not is_signed(form.types[0]):
            return (0, (1 << inputs[2][1]) - 1) if inputs[2] and 0 <= inputs[2][0] <= inputs[2][1] < 32 else None
        if form.opcode == "selp":
            return inputs[0] and inputs[1] and _hull(inputs[0], inputs[1])
        if form.opcode == "cvt" or "wide" in form:  # a change of width keeps only the values that fit both ways
            narrow = inputs[:2]
            if not all(bounds and bounds[0] >= 0 and bounds[1] < 1 << narrowest - 1 for bounds in narrow):
                return None
        rule = _ANY_SIGN.get(form.opcode) or (_NATURAL.get(form.opcode) if natural == inputs else None)
        return rule(*inputs) if rule and all(inputs) and rule.__code__.co_argcount == len(inputs) else None


def _may_alias(root: object, array: Variable) -> bool:
    """Arrays of unstated size all lie in the one stretch of dynamic shared memory."""
    return root is array or (isinstance(root, Variable) and root.space == "shared" and not root.size + array.size)


def _width(instruction: Instruction) -> int | None:
    form = instruction.form
    if form.opcode in ("ldmatrix", "stmatrix") or (form.opcode == "cp" and "bulk" not in form):
        return 16
    if form.opcode in ("ld", "st", "atom", "red", "mbarrier") and form.types:
        return form.vector * TYPE_BITS[form.types[-1]] // 8
    return None
