"""Tracing an address back to a parameter or an array, with each lane's offset from it."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from splicer.analysis.kernel import Kernel
from splicer.analysis.uniformity import WARP_LANES
from splicer.ptx import (
    TYPE_BITS,
    Address,
    Immediate,
    Indexed,
    Instruction,
    Offset,
    Operand,
    Register,
    Special,
    Variable,
    elements,
)
from splicer.ptx.matrices import wmma_access

_DEEPEST = 50  # instructions that are followed in one recursion
_ZEROS = (0,) * WARP_LANES


def _field(value: int, start: int, width: int) -> int:
    return value >> (start & 255) & ((1 << (width & 255)) - 1)


def _insert(field: int, into: int, start: int, width: int) -> int:
    mask = ((1 << (width & 255)) - 1) << (start & 255)
    return into & ~mask | field << (start & 255) & mask


_ARITHMETIC: dict[str, Callable[..., int]] = {
    "mov": int,
    "cvt": int,
    "cvta": int,
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "mad": lambda a, b, c: a * b + c,
    "shl": lambda a, b: a << (b & 63),
    "shr": lambda a, b: a >> (b & 63),
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "not": operator.invert,
    "neg": operator.neg,
    "bfe": _field,
    "bfi": _insert,
}
# The operands through which a pointer passes and stays a pointer into the same thing.
_CARRIES_ROOT = {
    "mov": [0],
    "cvt": [0],
    "cvta": [0],
    "add": [0, 1],
    "sub": [0],
    "mad": [2],
    "or": [0, 1],
    "xor": [0, 1],
}


@dataclass(frozen=True)
class ParameterPointer:
    """The pointer held at this byte of the kernel's parameters."""

    offset: int


@dataclass(frozen=True)
class Traced:
    """`offsets` has one entry a lane, with every id in `varies_with` taken as 0; None if data decides them."""

    root: Variable | ParameterPointer | None = None
    offsets: tuple[int, ...] | None = None
    varies_with: frozenset[str] = frozenset()
    is_converted: bool = False  # has been through a cvta


class _TooDeep(Exception):
    """Holds the instruction and register at which a recursion stopped."""


class Addresses:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self._results: dict[tuple[Instruction, Register], Traced] = {}
        self._depth = 0

    def trace(self, operand: Operand, position: int) -> Traced:
        if isinstance(operand, Address | Offset):
            base = self.trace(operand.base, position)
            return replace(base, offsets=base.offsets and tuple(offset + operand.offset for offset in base.offsets))
        if isinstance(operand, Indexed):
            index = self.trace(operand.index, position)
            size = operand.array.element_size
            lanes = None if index.root else index.offsets
            offsets = lanes and tuple((lane + operand.offset) * size for lane in lanes)
            return Traced(operand.array, offsets, index.varies_with)
        if isinstance(operand, Immediate):
            return Traced(None, (operand.value,) * WARP_LANES)
        if isinstance(operand, Variable):
            return Traced(operand, _ZEROS)
        if isinstance(operand, Special):
            return _special(operand.name)
        return self._register(operand, position) if isinstance(operand, Register) else Traced()

    def window(self, register: Register, position: int) -> str | None:
        """The space, param or const, if the register holds an address that only that space's loads understand."""
        traced = self.trace(register, position) if register.bits >= 32 else Traced()
        space = traced.root.space if isinstance(traced.root, Variable) and not traced.is_converted else None
        return space if space in ("param", "const") else None

    def wmma_bytes(self, instruction: Instruction) -> range | None:
        """From its address, the stretch that a `wmma` load or store spans. None unless its stride is a constant."""
        access = wmma_access(instruction.form)
        if access is None:
            return None
        if len(instruction.operands) < 3:
            return range(access.bytes_spanned(access.line_length))
        stride = self.trace(instruction.operands[2], instruction.position)
        if stride.root or stride.varies_with or not stride.offsets or min(stride.offsets) < 0:
            return None
        return range(access.bytes_spanned(max(stride.offsets)))

    def _register(self, register: Register, position: int) -> Traced:
        writers = self.kernel.definitions.reaching(register, position)
        first = [writer for writer in writers if writer.position < position]
        if not first:
            return Traced()
        found = [self._result(writer, register) for writer in first]
        if len(first) < len(writers):  # the others come round a loop, whose first pass is what gets described
            found = [replace(traced, varies_with=traced.varies_with | {"loop"}) for traced in found]
        if len(set(found)) == 1:
            return found[0]
        roots = {traced.root for traced in found} - {None}
        return Traced(roots.pop() if len(roots) == 1 else None, is_converted=any(t.is_converted for t in found))

    def _result(self, instruction: Instruction, register: Register) -> Traced:
        """A chain may be as long as the kernel, so its far end is worked out first, a stretch at a time."""
        pending = [(instruction, register)]
        while (instruction, register) not in self._results:
            if self._depth == _DEEPEST:
                raise _TooDeep(instruction, register)
            self._depth += 1
            try:
                self._results[pending[-1]] = self._evaluate(*pending[-1])
                pending.pop()
            except _TooDeep as deeper:
                if self._depth > 1:
                    raise
                pending.append(deeper.args)
            finally:
                self._depth -= 1
        return self._results[instruction, register]

    def _evaluate(self, instruction: Instruction, register: Register) -> Traced:
        form = instruction.form
        destination, *sources = instruction.operands
        if form.opcode == "ld" and form.space == "param" and register.bits == 64:
            offset = self.parameter_offset(self.trace(sources[0], instruction.position))
            index = elements(destination).index(register)
            return Traced() if offset is None else Traced(ParameterPointer(offset + 8 * index), _ZEROS)
        is_plain = destination is register and "hi" not in form and not any(t[0] == "f" for t in form.types)
        if form.opcode not in _ARITHMETIC or not is_plain:
            return Traced()
        inputs = [self.trace(source, instruction.position) for source in sources]
        traced = _combine(form.opcode, inputs, TYPE_BITS[register.type])
        return replace(traced, is_converted=not traced.is_converted) if form.opcode == "cvta" else traced

    def parameter_offset(self, traced: Traced) -> int | None:
        offsets = self.kernel.function.parameter_offsets
        if isinstance(traced.root, Variable) and traced.root in offsets and traced.offsets and not traced.varies_with:
            return offsets[traced.root] + traced.offsets[0]
        return None


def _special(name: str) -> Traced:
    if name in ("%laneid", "%tid.x"):
        return Traced(None, tuple(range(WARP_LANES)), frozenset([name]) - {"%laneid"})
    return Traced(None, _ZEROS, frozenset([name])) if name.startswith(("%tid", "%ctaid")) else Traced()


def _combine(opcode: str, inputs: Sequence[Traced], bits: int) -> Traced:
    rooted = [index for index, traced in enumerate(inputs) if traced.root]
    carriers = [inputs[index] for index in rooted if index in _CARRIES_ROOT.get(opcode, ())]
    if opcode == "sub" and all(isinstance(traced.root, Variable) for traced in inputs):  # a distance is no address
        carriers = []
    if len(carriers) > 1:  # a 64-bit parameter may be a plain number
        carriers = [traced for traced in carriers if isinstance(traced.root, Variable) or traced.is_converted]
    base = carriers[0] if len(carriers) == 1 else Traced()
    columns = [traced.offsets for traced in inputs if traced.offsets and (traced is base or not traced.root)]
    offsets = None
    if len(columns) == len(inputs):
        half = 1 << bits - 1
        try:
            offsets = tuple((value + half) % (2 * half) - half for value in map(_ARITHMETIC[opcode], *columns))
        except TypeError:  # the wrong number of operands
            return Traced()
    return Traced(base.root, offsets, frozenset().union(*(traced.varies_with for traced in inputs)), base.is_converted)
