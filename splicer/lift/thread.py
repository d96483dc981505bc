"""One thread's state while its instructions are translated: its registers, and what it has done to memory."""

from collections.abc import Iterable, Sequence

from splicer.analysis.flow import Block
from splicer.analysis.uniformity import BlockShape
from splicer.analysis.windows import WINDOWS
from splicer.lift.graph import TYPE_WIDTHS, Access, Graph, Kind, Node, Table, Value, Writes
from splicer.lift.ids import special_value
from splicer.lift.operations import Operations, unsigned
from splicer.lift.sums import Sums
from splicer.ptx import (
    TYPE_BITS,
    Address,
    Immediate,
    Indexed,
    Instruction,
    Modified,
    Module,
    Offset,
    Operand,
    Register,
    Sink,
    Special,
    Variable,
    Vector,
    is_signed,
)

# PTX's state spaces as memory.h names them, and those whose contents a write to each can change.
SPACES = {
    "global": "GLOBAL",
    "shared": "SHARED",
    "local": "LOCAL",
    "const": "CONSTANT",
    "param": "CONSTANT",
    "generic": "GENERIC",
}
ALL_MEMORY = frozenset(["global", "shared", "local", "generic", "image"])


class Unsupported(Exception):
    """The instruction in hand has no translation. The message, if any, says what about it."""


def address_bits(space: str) -> int:
    return 32 if space in ("shared", "local") else 64


class Thread(Operations):
    """`guard` is the condition of the instruction in hand; writes and effects obey it by themselves."""

    def __init__(self, graph: Graph, module: Module, shape: BlockShape | None) -> None:
        super().__init__(graph)
        self.shape = shape
        self.functions = module.functions
        self.sums = Sums(self)
        self.param_words: dict[Variable, list[Register]] = {}
        self.registers: dict[Register, Value] = {}
        self.addresses: dict[Variable, Value] = {}
        self.has_short_pointers = False
        self.guard: Value | None = None
        self._read_depths: dict[str, int] = {}

    def enter(self, block: Block, registers: dict[Register, Value]) -> None:
        self.block, self.registers, self.position, self.guard = block, registers, block.start, None
        self._read_depths = {}

    def begin(self, instruction: Instruction) -> None:
        self.position = instruction.position
        self.guard = self.held(instruction.guard) if instruction.guard else None
        if self.guard and instruction.negated:
            self.guard = self.invert(self.guard)

    def held(self, register: Register) -> Value:
        """An unset register reads as zero: to LLVM, anything else would be licence to delete its readers."""
        return self.registers.get(register) or self.constant(0, self.type_of(register.type))

    def type_of(self, ptx_type: str | None) -> str:
        if ptx_type is None or unsigned(TYPE_BITS[ptx_type]) not in TYPE_WIDTHS:
            raise Unsupported(f"its type is {ptx_type or 'missing'}")
        return unsigned(TYPE_BITS[ptx_type])

    def read(self, operand: Operand, ptx_type: str | None) -> Value:
        type_name = self.type_of(ptx_type)
        bits = TYPE_WIDTHS[type_name]
        match operand:
            case Register():
                return self.resize(self.held(operand), bits)
            case Immediate():
                return self.constant(operand.bits(str(ptx_type)), type_name)
            case Special() if value := special_value(self, operand.name, self.shape):
                return self.resize(value, bits)
            case Variable() if operand in self.addresses:
                return self.resize(self.addresses[operand], bits)
            case Offset():
                return self.binary("+", self.read(operand.base, ptx_type), self.constant(operand.offset, type_name))
            case Indexed(array=array, index=index):
                size = array.element_size
                scaled = self.shift_left(self.held(index), size.bit_length() - 1)
                scaled = self.resize(scaled, bits, is_signed=operand.is_signed)
                return self.binary("+", self.read(Offset(array, operand.offset * size), ptx_type), scaled)
            case Modified(prefix="!", selector=""):
                return self.invert(self.read(operand.inner, "pred"))
            case Vector(items=[only]):
                return self.read(only, ptx_type)
        raise Unsupported(f"it reads `{operand}`")

    def sources(self, instruction: Instruction) -> list[Value]:
        """Every operand after the destination, each read as the type that the instruction table gives it."""
        operands = list(enumerate(instruction.operands))[1:]
        return [self.read(operand, instruction.form.operand_type(index)) for index, operand in operands]

    def write(self, operand: Operand, value: Value, ptx_type: str | None = None) -> None:
        """A value narrower than its register is extended, with its sign if `ptx_type` has one."""
        if isinstance(operand, Sink):
            return
        if not isinstance(operand, Register):
            raise Unsupported(f"it writes `{operand}`")
        value = self.resize(value, TYPE_WIDTHS[self.type_of(operand.type)], is_signed=is_signed(ptx_type or "b1"))
        if self.guard:
            value = self.select(self.guard, value, self.held(operand))
        value.name = value.name or operand.name
        self.registers[operand] = value

    def place(self, operand: Operand, space: str) -> tuple[Value, Table]:
        """An address as a base and each lane's offset from it."""
        if not isinstance(operand, Address) or operand.rest:
            raise Unsupported(f"`{operand}` is not a plain address")
        base, bits = operand.base, address_bits(space)
        value = self.held(base) if isinstance(base, Register) else self.read(base, f"u{bits}")
        if (named := operand.variable) and space == "generic" and address_bits(named.space) == 32:
            value = self.pure(f"to_generic<{SPACES[named.space]}>({{0}})", [self.resize(value, 32)], "u64")
        if isinstance(base, Register):
            value = self.completed(value, space)
        return self.sums.split(value, operand.offset, bits)

    def completed(self, address: Value, space: str) -> Value:
        """A const or param address of which only the low word may be left, with the high word of its neighbours."""
        anchor = next((value for variable, value in self.addresses.items() if variable.space == space), None)
        if space not in WINDOWS or anchor is None or (address.bits == 64 and not self.has_short_pointers):
            return address
        distance = self.binary("-", self.resize(address, 32), self.resize(anchor, 32))
        return self.binary("+", anchor, self.resize(distance, 64, is_signed=True))

    def look(self, text: str, arguments: Sequence[Value], types: Sequence[str], space: str) -> tuple[Value, ...]:
        """Read memory, or with the space "image" a texture or a surface."""
        text, arguments = self._guarded(text, arguments, types)
        return self._after_writes(Kind.READ, text, arguments, types, Access(space, self._epoch(space))).results

    def load_word(self, space: str, base: Value, offsets: Table, align: int) -> Value:
        access = Access(space, self._epoch(space), offsets, align)
        (word,) = self._after_writes(Kind.LOAD, "", [base], ["u32"], access).results
        word.is_uniform = base.is_uniform and len(set(offsets)) == 1 and self.block not in self.uneven_loops
        return word

    def effect(
        self, text: str, arguments: Sequence[Value] = (), types: Sequence[str] = (), spaces: Iterable[str] = ALL_MEMORY
    ) -> tuple[Value, ...]:
        """Do something in program order, which may write to `spaces`."""
        written = frozenset(spaces)
        effects = self.graph.regions[self.block].effects
        data = Writes(ALL_MEMORY if "generic" in written else written | {"generic"} if written else written)
        node = self.node(Kind.EFFECT, *self._guarded(text, arguments, types), types, data)
        # It also waits for the reads that it may overwrite, and so for any mma that gave them their address.
        reads = (self._read_depths.get(space, 0) for space in data.spaces)
        node.depth = max([node.depth, *reads, *(earlier.depth for earlier in effects[-1:])])
        effects.append(node)
        node.epoch = len(effects)
        return node.results

    def _epoch(self, space: str) -> int:
        effects = reversed(self.graph.regions[self.block].effects)
        return next((e.epoch for e in effects if isinstance(e.data, Writes) and space in e.data.spaces), 0)

    def _after_writes(
        self, kind: Kind, text: str, arguments: Sequence[Value], types: Sequence[str], access: Access
    ) -> Node:
        node = self.node(kind, text, arguments, types, access)
        if access.epoch:
            writer = self.graph.regions[self.block].effects[access.epoch - 1]
            node.depth, node.epoch = max(node.depth, writer.depth), max(node.epoch, writer.epoch)
        self._read_depths[access.space] = max(self._read_depths.get(access.space, 0), node.depth)
        return node

    def _guarded(self, text: str, arguments: Sequence[Value], types: Sequence[str]) -> tuple[str, Sequence[Value]]:
        if self.guard is None:
            return text, arguments
        condition = f"{{{len(arguments)}}}"
        if not types:
            return f"if ({condition}) {text}", [*arguments, self.guard]
        nothing = f"Words<{len(types)}, {types[0]}>()" if len(types) > 1 else f"{types[0]}()"
        return f"{condition} ? {text} : {nothing}", [*arguments, self.guard]
