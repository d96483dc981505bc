"""One thread's state while its instructions are translated: its registers, and what it has done to memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from splicer.analysis.uniformity import BlockShape
from splicer.analysis.windows import WINDOWS
from splicer.ir.addresses import Sums, lane_address
from splicer.ir.builder import GraphBuilder
from splicer.ir.graph import BasicBlock, Graph, Node, Value
from splicer.ir.lane_tables import LaneNumbers
from splicer.ir.ops import TYPE_OF_WIDTH, EffectOp, ReadOp, Type
from splicer.ir.ops.memory import GuardedEffect, GuardedRead, ToGeneric, address_type
from splicer.ptx import (
    TYPE_BITS,
    Address,
    Immediate,
    Indexed,
    Instruction,
    Modified,
    Offset,
    Operand,
    Register,
    Sink,
    Special,
    Symbol,
    Variable,
    Vector,
    is_signed,
)
from splicer.ptx.specials import CLOCK_STEP, CLOCKS
from splicer.translate.ids import special_value


class Untranslatable(Exception):
    """The instruction in hand has no translation. The message, if any, says what about it.

    `hint` says what would let it through. What `is_beyond_amd` cannot be written by hand either.
    """

    def __init__(self, message: str = "", *, hint: str | None = None, is_beyond_amd: bool = False) -> None:
        super().__init__(message)
        self.hint = hint
        self.is_beyond_amd = is_beyond_amd


@dataclass(frozen=True)
class Setting:
    """What the translation of a range must know of the kernel round it. Barriers not named here are for the block.

    Code that `imitates` is only ever run by `verify`, and may hold imitations of what AMD lacks.
    """

    warp_barriers: frozenset[Instruction] = frozenset()
    partial_barriers: Mapping[Instruction, Untranslatable] = field(default_factory=dict)
    imitates: bool = False


def stand_in(name: str, ptx_type: str) -> Register:
    """A register that the PTX does not declare."""
    return Register(name, ptx_type, index=-2, declared_at=-1)


CLOCK = stand_in("clock", "u64")


class Thread(GraphBuilder):
    """`guard` is the condition of the instruction in hand; writes, reads and effects obey it by themselves.

    `shape` is the block's, if the body may rely on it. With `has_short_pointers`, even a 64-bit const or param address
    may have lost its high word on the way.
    """

    def __init__(
        self,
        graph: Graph,
        shape: BlockShape | None = None,
        *,
        has_short_pointers: bool = False,
        setting: Setting | None = None,
    ) -> None:
        super().__init__(graph)
        self.setting = setting or Setting()
        self.shape = shape
        self.has_short_pointers = has_short_pointers
        self.sums = Sums(self)
        self.param_words: dict[Variable, list[Register]] = {}
        self.registers: dict[Register, Value] = {}
        self.addresses: dict[Variable, Value] = {}
        self.local_formals: list[Variable] = []
        self.guard: Value | None = None
        self._last_writers: dict[str, Node] = {}
        self._quarters: dict[Register, list[Register]] = {}

    def enter(self, block: BasicBlock) -> None:
        self.move_to(block, block.position)
        self.registers = {}
        self.guard = None
        self._last_writers = {}

    def begin(self, instruction: Instruction) -> None:
        self.position = instruction.position
        self.guard = self.read(instruction.guard, "pred") if instruction.guard else None
        if self.guard and instruction.negated:
            self.guard = self.invert(self.guard)

    def held(self, register: Register) -> Value:
        """An unset register reads as zero: to LLVM, anything else would be licence to delete its readers."""
        return self.registers.get(register) or self.constant(0, self.type_of(register.type))

    def parts(self, register: Register) -> Sequence[Register]:
        """The registers that stand for it: itself, or one for each word of 128 bits."""
        if register.bits <= 64:
            return (register,)
        if register not in self._quarters:
            self._quarters[register] = [stand_in(register.name, "b32") for _ in range(register.words)]
        return self._quarters[register]

    def held_words(self, register: Register) -> list[Value]:
        words: list[Value] = []
        for part in self.parts(register):
            words += self.words(self.held(part))
        return words

    def wide_parts(self, operand: Operand) -> Sequence[Operand]:
        """The four words of a b128 operand."""
        if isinstance(operand, Sink):
            return [operand] * 4
        if isinstance(operand, Vector) and len(operand.items) == 1:
            return self.wide_parts(operand.items[0])
        if not isinstance(operand, Register) or operand.bits != 128:
            raise Untranslatable(f"`{operand}` is no 128-bit register")
        return self.parts(operand)

    def type_of(self, ptx_type: str | None) -> Type:
        if ptx_type is None or TYPE_BITS.get(ptx_type) not in TYPE_OF_WIDTH:
            raise Untranslatable(f"its type is {ptx_type or 'missing'}")
        return TYPE_OF_WIDTH[TYPE_BITS[ptx_type]]

    def read(self, operand: Operand, ptx_type: str | None) -> Value:
        holder = self.type_of(ptx_type)
        match operand:
            case Register():
                return self.resize(self.held(operand), holder)
            case Immediate():
                return self.constant(operand.bits(str(ptx_type)), holder)
            case Special() if value := special_value(self, operand.name, self.shape):
                return self.resize(value, holder)
            case Special(name=name) if name in CLOCKS:
                return self.resize(self._clock(name), holder)
            case Special():
                raise Untranslatable(f"AMD has nothing that stands for `{operand}`")
            case Symbol(name=name) if name in self.graph.code.module.functions:
                raise Untranslatable(f"it takes the address of `{name}`, and a body's functions have none")
            case Variable() if operand in self.addresses:
                return self.resize(self.addresses[operand], holder)
            case Offset():
                return self.binary("add", self.read(operand.base, ptx_type), self.constant(operand.offset, holder))
            case Indexed(array=array, index=index):
                size = array.element_size
                scaled = self.shift_left(self.held(index), size.bit_length() - 1)
                scaled = self.resize(scaled, holder, is_signed=operand.is_signed)
                return self.binary("add", self.read(Offset(array, operand.offset * size), ptx_type), scaled)
            case Modified(prefix="!", selector=""):
                return self.resize(self.invert(self.read(operand.inner, "pred")), holder)
            case Vector(items=[only]):
                return self.read(only, ptx_type)
        raise Untranslatable(f"it reads `{operand}`")

    def _clock(self, name: str) -> Value:
        if not self.setting.imitates or not self.graph.code.function.is_entry:
            raise Untranslatable(f"it reads the clock `{name}`, so no two runs need agree")
        now = self.binary("add", self.held(CLOCK), self.constant(CLOCK_STEP, Type.U64))
        self.write(CLOCK, now)
        return self.shift_right(now, 32 * CLOCKS[name])

    def sources(self, instruction: Instruction) -> list[Value]:
        """Every operand after the destination, each read as the type that the instruction table gives it."""
        operands = enumerate(instruction.operands[1:], 1)
        return [self.read(operand, instruction.form.operand_type(index)) for index, operand in operands]

    def write(self, operand: Operand, value: Value, ptx_type: str | None = None) -> None:
        """A value narrower than its register is extended, with its sign if `ptx_type` has one."""
        if isinstance(operand, Sink):
            return
        if not isinstance(operand, Register):
            raise Untranslatable(f"it writes `{operand}`")
        value = self.resize(value, self.type_of(operand.type), is_signed=is_signed(ptx_type or "b1"))
        if self.guard:
            value = self.select(self.guard, value, self.held(operand))
        value.name = value.name or operand.name
        self.registers[operand] = value

    def place(self, operand: Operand, space: str) -> tuple[Value, LaneNumbers]:
        """An address as a base and each lane's offset from it."""
        if not isinstance(operand, Address) or operand.rest:
            raise Untranslatable(f"`{operand}` is not a plain address")
        holder = address_type(space)
        if isinstance(operand.base, Register):
            value = self.completed(self.held(operand.base), space)
        else:
            value = self.read(operand.base, f"u{holder.bits}")
        named = operand.variable
        if named and space == "generic" and address_type(named.space) is Type.U32:
            value = self.apply(ToGeneric(named.space), self.resize(value, Type.U32))
        return self.sums.split(value, operand.offset, holder)

    def address(self, operand: Operand, space: str) -> tuple[Value, int]:
        """This lane's address, as a value and a constant to add to it."""
        return lane_address(self, *self.place(operand, space))

    def completed(self, address: Value, space: str) -> Value:
        """A const or param address of which only the low word may be left, with the high word of its neighbours."""
        if space not in WINDOWS or (address.type is Type.U64 and not self.has_short_pointers):
            return address
        anchor = next((value for variable, value in self.addresses.items() if variable.space == space), None)
        if anchor is None:
            return address
        distance = self.binary("sub", self.resize(address, Type.U32), self.resize(anchor, Type.U32))
        return self.binary("add", anchor, self.resize(distance, Type.U64, is_signed=True))

    def look(self, op: ReadOp, *arguments: Value) -> tuple[Value, ...]:
        """Read memory or an image."""
        writer = self._last_writers.get(op.space)
        if self.guard:
            return self.node(GuardedRead(op.space, op), [*arguments, self.guard], after=writer).results
        return self.node(op, arguments, after=writer).results

    def effect(self, op: EffectOp, *arguments: Value) -> tuple[Value, ...]:
        """Do something in program order."""
        node = self.node(GuardedEffect(op), [*arguments, self.guard]) if self.guard else self.node(op, arguments)
        self.block.effects.append(node)
        self._last_writers.update(dict.fromkeys(op.writes(), node))
        return node.results
