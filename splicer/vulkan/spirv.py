"""A SPIR-V module as a list of instructions, and the numbers of the specification that this package uses."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

_HEADER_WORDS = 5
_BOUND = 3  # the header's word that is one more than any id


class Spv(IntEnum):
    """Opcodes, spelt as in the specification."""

    Undef = 1
    SourceContinued = 2
    Source = 3
    SourceExtension = 4
    Name = 5
    MemberName = 6
    String = 7
    Line = 8
    Extension = 10
    ExtInstImport = 11
    ExtInst = 12
    MemoryModel = 14
    EntryPoint = 15
    ExecutionMode = 16
    Capability = 17
    TypeVoid = 19
    TypeBool = 20
    TypeInt = 21
    TypeFloat = 22
    TypeVector = 23
    TypeImage = 25
    TypeSampledImage = 27
    TypeArray = 28
    TypeRuntimeArray = 29
    TypeStruct = 30
    TypePointer = 32
    TypeFunction = 33
    ConstantTrue = 41
    ConstantFalse = 42
    Constant = 43
    ConstantComposite = 44
    ConstantNull = 46
    Function = 54
    FunctionParameter = 55
    FunctionEnd = 56
    FunctionCall = 57
    Variable = 59
    Load = 61
    Store = 62
    AccessChain = 65
    Decorate = 71
    MemberDecorate = 72
    VectorExtractDynamic = 77
    VectorShuffle = 79
    CompositeConstruct = 80
    CompositeExtract = 81
    CopyObject = 83
    ImageSampleExplicitLod = 88
    ImageFetch = 95
    ImageWrite = 99
    Image = 100
    ConvertFToU = 109
    ConvertFToS = 110
    ConvertSToF = 111
    ConvertUToF = 112
    UConvert = 113
    SConvert = 114
    FConvert = 115
    Bitcast = 124
    SNegate = 126
    FNegate = 127
    IAdd = 128
    FAdd = 129
    ISub = 130
    FSub = 131
    IMul = 132
    FMul = 133
    UDiv = 134
    SDiv = 135
    FDiv = 136
    UMod = 137
    SMod = 139
    VectorTimesScalar = 142
    Any = 154
    All = 155
    IsNan = 156
    LogicalEqual = 164
    LogicalNotEqual = 165
    LogicalOr = 166
    LogicalAnd = 167
    LogicalNot = 168
    Select = 169
    IEqual = 170
    INotEqual = 171
    UGreaterThan = 172
    SGreaterThan = 173
    UGreaterThanEqual = 174
    SGreaterThanEqual = 175
    ULessThan = 176
    SLessThan = 177
    ULessThanEqual = 178
    SLessThanEqual = 179
    FOrdEqual = 180
    FUnordNotEqual = 183
    FOrdLessThan = 184
    FOrdGreaterThan = 186
    FOrdLessThanEqual = 188
    FOrdGreaterThanEqual = 190
    ShiftRightLogical = 194
    ShiftRightArithmetic = 195
    ShiftLeftLogical = 196
    BitwiseOr = 197
    BitwiseXor = 198
    BitwiseAnd = 199
    Not = 200
    ControlBarrier = 224
    Phi = 245
    LoopMerge = 246
    SelectionMerge = 247
    Label = 248
    Branch = 249
    BranchConditional = 250
    Return = 253
    ReturnValue = 254
    Unreachable = 255
    ModuleProcessed = 330
    ExecutionModeId = 331
    GroupNonUniformShuffle = 345
    GroupNonUniformShuffleXor = 346
    CopyLogical = 400
    TypeCooperativeMatrixKHR = 4456
    CooperativeMatrixLoadKHR = 4457
    CooperativeMatrixStoreKHR = 4458
    CooperativeMatrixMulAddKHR = 4459


class Decoration(IntEnum):
    BUILT_IN = 11
    BINDING = 33
    NO_CONTRACTION = 42
    SATURATED_TO_FP8 = 4216


class StorageClass(IntEnum):
    UNIFORM_CONSTANT = 0
    INPUT = 1
    WORKGROUP = 4
    PRIVATE = 6
    FUNCTION = 7
    STORAGE_BUFFER = 12


class BuiltIn(IntEnum):
    NUM_WORKGROUPS = 24
    WORKGROUP_ID = 26
    LOCAL_INVOCATION_INDEX = 29
    SUBGROUP_ID = 40
    SUBGROUP_INVOCATION_ID = 41


@dataclass
class SpirvInstruction:
    opcode: int
    words: list[int]  # its operands

    @property
    def name(self) -> str:
        return next((f"Op{known.name}" for known in Spv if known == self.opcode), f"opcode {self.opcode}")


@dataclass
class SpirvModule:
    header: list[int]
    instructions: list[SpirvInstruction]

    @classmethod
    def parse(cls, data: bytes) -> "SpirvModule":
        """Of bytes that a compiler made."""
        words = list(struct.unpack(f"<{len(data) // 4}I", data))
        instructions = []
        at = _HEADER_WORDS
        while at < len(words):
            length, opcode = divmod(words[at], 1 << 16)
            instructions.append(SpirvInstruction(opcode, words[at + 1 : at + length]))
            at += length
        return cls(words[:_HEADER_WORDS], instructions)

    def to_bytes(self) -> bytes:
        words = list(self.header)
        for instruction in self.instructions:
            words += [(len(instruction.words) + 1) << 16 | instruction.opcode, *instruction.words]
        return struct.pack(f"<{len(words)}I", *words)

    def each(self, opcode: Spv) -> Iterator[list[int]]:
        return (instruction.words for instruction in self.instructions if instruction.opcode == opcode)

    def decorated(self, decoration: Decoration) -> dict[int, list[int]]:
        """The ids that have a decoration, each with its arguments."""
        return {words[0]: words[2:] for words in self.each(Spv.Decorate) if words[1] == decoration}

    def position(self, opcode: Spv) -> int:
        return next(at for at, instruction in enumerate(self.instructions) if instruction.opcode == opcode)

    def insert_before(self, first: Spv, opcode: Spv, *words: int) -> None:
        """A module's sections have a fixed order, so the first instruction of a kind marks where one starts."""
        self.instructions.insert(self.position(first), SpirvInstruction(opcode, list(words)))

    def new_id(self) -> int:
        self.header[_BOUND] += 1
        return self.header[_BOUND] - 1

    def type_id(self, opcode: Spv, *arguments: int) -> int:
        """The type is declared unless it already is, as most may be only once."""
        for words in self.each(opcode):
            if words[1:] == list(arguments):
                return words[0]
        declared = self.new_id()
        self.insert_before(Spv.Function, opcode, declared, *arguments)
        return declared
