"""SPIR-V's types as LLVM's, and a writer of LLVM IR that works element by element."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from splicer.support.errors import Inconclusive


class Sort(Enum):
    SCALAR = auto()
    E4M3 = auto()  # held as a byte
    VECTOR = auto()  # also a lane's part of a cooperative matrix
    ARRAY = auto()
    STRUCT = auto()
    POINTER = auto()
    IMAGE = auto()


@dataclass(frozen=True)
class ShaderType:
    llvm: str
    sort: Sort = Sort.SCALAR
    bits: int = 0  # of a scalar
    members: tuple["ShaderType", ...] = ()  # a struct's, or else the one that is repeated or pointed at
    count: int = 1
    use: int | None = None  # of a matrix
    is_snorm: bool = False  # of an image

    @property
    def element(self) -> "ShaderType":
        return self.members[0] if self.sort is Sort.VECTOR else self

    @property
    def pointee(self) -> "ShaderType":
        return self.members[0]

    def member(self, index: int) -> "ShaderType":
        return self.members[index if self.sort is Sort.STRUCT else 0]


def integer_type(bits: int) -> ShaderType:
    return ShaderType(f"i{bits}", bits=bits)


def vector_type(element: ShaderType, count: int, use: int | None = None) -> ShaderType:
    return ShaderType(f"<{count} x {element.llvm}>", Sort.VECTOR, members=(element,), count=count, use=use)


VOID = ShaderType("void")
BOOL = integer_type(1)
I32 = integer_type(32)
F16 = ShaderType("half", bits=16)
F32 = ShaderType("float", bits=32)


@dataclass(frozen=True)
class IrValue:
    type: ShaderType
    text: str
    number: int | None = None  # of an integer constant

    def __str__(self) -> str:
        return f"{self.type.llvm} {self.text}"


def word(number: int) -> IrValue:
    return IrValue(I32, str(number), number)


def unmodelled(what: str) -> Inconclusive:
    hint = "docs/vulkan.md lists what a shader may use"
    return Inconclusive(f"the shader uses {what}, which cannot be modelled", code="unknown-intrinsic", hint=hint)


class IrEmitter:
    def __init__(self, generation: int) -> None:
        self.generation = generation
        self.lines: list[str] = []
        self.declarations: dict[str, None] = {}

    def do(self, text: str) -> None:
        self.lines.append(f"  {text}")

    def make(self, result: ShaderType, text: str) -> IrValue:
        name = f"%t{len(self.lines)}"
        self.do(f"{name} = {text}")
        return IrValue(result, name)

    def call(self, result: ShaderType, name: str, *arguments: IrValue, is_defined: bool = False) -> IrValue:
        if not is_defined:
            formals = ", ".join(argument.type.llvm for argument in arguments)
            self.declarations[f"declare {result.llvm} @{name}({formals})"] = None
        text = f"call {result.llvm} @{name}({', '.join(map(str, arguments))})"
        if result != VOID:
            return self.make(result, text)
        self.do(text)
        return IrValue(VOID, "")

    def binary(self, operation: str, a: IrValue, b: IrValue) -> IrValue:
        return self.make(a.type, f"{operation} {a}, {b.text}")

    def cast(self, operation: str, value: IrValue, result: ShaderType) -> IrValue:
        return self.make(result, f"{operation} {value} to {result.llvm}")

    def resized(self, value: IrValue, result: ShaderType, grow: str = "zext", shrink: str = "trunc") -> IrValue:
        if value.type.bits == result.bits:
            return IrValue(result, value.text)
        return self.cast(grow if result.bits > value.type.bits else shrink, value, result)

    def elements(self, value: IrValue) -> list[IrValue]:
        if value.type.sort is not Sort.VECTOR:
            return [value]
        return [self.make(value.type.element, f"extractelement {value}, i32 {i}") for i in range(value.type.count)]

    def gathered(self, result: ShaderType, elements: Sequence[IrValue]) -> IrValue:
        if result.sort is not Sort.VECTOR:
            return elements[0]
        vector = IrValue(result, "zeroinitializer")
        for index, element in enumerate(elements):
            vector = self.make(result, f"insertelement {vector}, {element}, i32 {index}")
        return vector

    def mapped(self, result: ShaderType, function: Callable[..., IrValue], *values: IrValue) -> IrValue:
        columns = [self.elements(value) for value in values]
        return self.gathered(result, [function(*row) for row in zip(*columns, strict=True)])

    def thread(self) -> IrValue:
        return self.call(I32, "llvm.amdgcn.workitem.id.x")

    def lane(self) -> IrValue:
        return self.binary("and", self.thread(), word(31))
