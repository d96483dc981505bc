"""A compute shader's SPIR-V to amdgcn LLVM IR, which `retarget` then takes as it takes any body.

Functions stay functions. Each gets a pointer to the thread's state: its built-ins, its private variables, and what
the kernel was given for each binding.
"""

from splicer.support.templates import render
from splicer.vulkan import operations
from splicer.vulkan.emitter import (
    BOOL,
    F16,
    F32,
    I32,
    VOID,
    IrEmitter,
    IrValue,
    ShaderType,
    Sort,
    integer_type,
    unmodelled,
    vector_type,
    word,
)
from splicer.vulkan.spirv import BuiltIn, Decoration, SpirvInstruction, SpirvModule, Spv, StorageClass

KERNEL = "stage"  # it takes a pointer or an image for each binding, from 0 up

_PRIVATE_POINTER = ShaderType("ptr addrspace(5)", Sort.POINTER)
_STATE = IrValue(_PRIVATE_POINTER, "%state")
_ADDRESS_SPACES: dict[int, int] = {StorageClass.STORAGE_BUFFER: 1, StorageClass.WORKGROUP: 3}
_IMAGE = "ptr addrspace(4)"
_RGBA8_SNORM = 5
_E4M3_ENCODING = 4214
_WORKGROUP_SCOPE = 2
_WORKGROUP_MEMORY = 0x100
_SAYS_NOTHING = {
    Spv.Capability, Spv.Extension, Spv.ExtInstImport, Spv.MemoryModel, Spv.EntryPoint, Spv.ExecutionMode,
    Spv.ExecutionModeId, Spv.String, Spv.Source, Spv.SourceContinued, Spv.SourceExtension, Spv.Name, Spv.MemberName,
    Spv.ModuleProcessed, Spv.Line, Spv.Decorate, Spv.MemberDecorate, Spv.TypeFunction, Spv.LoopMerge,
    Spv.SelectionMerge,
}  # fmt: skip


def lower_spirv(spirv: bytes, generation: int, bindings: int) -> str:
    """Raises Inconclusive, by name, for what it cannot model."""
    return _SpirvLowering(SpirvModule.parse(spirv), generation).run(bindings)


class _SpirvLowering:
    def __init__(self, module: SpirvModule, generation: int) -> None:
        self.module = module
        self.out = IrEmitter(generation)
        self.types: dict[int, ShaderType] = {}
        self.values: dict[int, IrValue] = {}
        self.state: dict[int, ShaderType] = {}  # by variable, the type of the pointer to it
        self.bindings = module.decorated(Decoration.BINDING)
        self.saturating = module.decorated(Decoration.SATURATED_TO_FP8)
        self.formals: list[IrValue] = []
        self.header: str | None = None  # of a function whose parameters are still to come

    def run(self, bindings: int) -> str:
        meaningful = [each for each in self.module.instructions if each.opcode not in _SAYS_NOTHING]
        first_function = [each.opcode for each in meaningful].index(Spv.Function)
        for instruction in meaningful[:first_function]:
            self._declare(instruction)
        for instruction in meaningful[first_function:]:
            if not self._act(instruction):
                self.values[instruction.words[1]] = self._compute(instruction)
        self._kernel(bindings)
        state = [self._held(variable).llvm for variable in self.state]
        return render("llvm/shader.ll.j2", state=state, lines=[*self.out.lines, *self.out.declarations])

    # ---- Types, constants and variables

    def _declare(self, instruction: SpirvInstruction) -> None:
        match instruction.opcode, instruction.words:
            case Spv.Variable, [pointer, variable, StorageClass.WORKGROUP]:
                pointee = self.types[pointer].pointee.llvm
                self.out.lines.append(f"@shared{variable} = internal addrspace(3) global {pointee} undef, align 16")
                self.values[variable] = IrValue(self.types[pointer], f"@shared{variable}")
            case Spv.Variable, [pointer, variable, _]:
                self.state[variable] = self.types[pointer]
            case Spv.ConstantTrue | Spv.ConstantFalse, [_, constant]:
                self.values[constant] = IrValue(BOOL, "true" if instruction.opcode == Spv.ConstantTrue else "false")
            case Spv.ConstantNull, [own_type, constant]:
                self.values[constant] = IrValue(self.types[own_type], "zeroinitializer")
            case Spv.Constant, [own_type, constant, bits]:
                self.values[constant] = _scalar(self.types[own_type], bits)
            case Spv.ConstantComposite, [own_type, constant, *parts]:
                self.values[constant] = _composite(self.types[own_type], [self.values[part] for part in parts])
            case _:
                self.types[instruction.words[0]] = self._type(instruction)

    def _type(self, instruction: SpirvInstruction) -> ShaderType:
        match instruction.opcode, instruction.words[1:]:
            case Spv.TypeVoid, _:
                return VOID
            case Spv.TypeBool, _:
                return BOOL
            case Spv.TypeInt, [bits, _]:
                return integer_type(bits)
            case Spv.TypeFloat, [16 | 32 as bits]:
                return F16 if bits == 16 else F32
            case Spv.TypeFloat, [8, encoding] if encoding == _E4M3_ENCODING:
                return ShaderType("i8", Sort.E4M3, bits=8)
            case Spv.TypeVector, [element, count]:
                return vector_type(self.types[element], count)
            case Spv.TypeCooperativeMatrixKHR, [element, _, rows, columns, use]:
                return self._matrix_type(self.types[element], rows, columns, self.values[use].number)
            case Spv.TypeImage, [_, 1, _, 0, 0, _, pixel_format]:  # two dimensions, one layer, one sample
                return ShaderType(_IMAGE, Sort.IMAGE, is_snorm=pixel_format == _RGBA8_SNORM)
            case Spv.TypeSampledImage, [image]:
                return self.types[image]
            case Spv.TypeArray | Spv.TypeRuntimeArray, [element, *length]:
                items = self.values[length[0]].number if length else 0
                return ShaderType(f"[{items} x {self.types[element].llvm}]", Sort.ARRAY, members=(self.types[element],))
            case Spv.TypeStruct, ids:
                members = tuple(self.types[member] for member in ids)
                return ShaderType("{" + ", ".join(each.llvm for each in members) + "}", Sort.STRUCT, members=members)
            case Spv.TypePointer, [storage, pointee]:
                space = _ADDRESS_SPACES.get(storage, 5)
                return ShaderType(f"ptr addrspace({space})", Sort.POINTER, members=(self.types[pointee],))
        raise unmodelled(f"a form of {instruction.name}")

    def _matrix_type(self, element: ShaderType, rows: int, columns: int, use: int | None) -> ShaderType:
        if (self.values[rows].number, self.values[columns].number) != (16, 16):
            raise unmodelled("a cooperative matrix that is not 16 x 16")
        is_in_both_halves = self.out.generation == 11 and use != operations.ACCUMULATOR
        return vector_type(element, 16 if is_in_both_halves else 8, use)

    def _held(self, variable: int) -> ShaderType:
        """What the state holds for a variable. A buffer itself lies elsewhere."""
        pointer = self.state[variable]
        return pointer if self._is_buffer(variable) else pointer.pointee

    def _is_buffer(self, variable: int) -> bool:
        return variable in self.bindings and self.state[variable].pointee.sort is not Sort.IMAGE

    def _field(self, variable: int) -> IrValue:
        index = list(self.state).index(variable)
        pointer = ShaderType(_PRIVATE_POINTER.llvm, Sort.POINTER, members=(self._held(variable),))
        return self.out.make(pointer, f"getelementptr %State, {_STATE}, i32 0, i32 {index}")

    def _value(self, operand: int) -> IrValue:
        if operand in self.state:
            field = self._field(operand)
            return self._load(field) if self._is_buffer(operand) else field
        if operand not in self.values:
            raise unmodelled("a value that comes round a loop with no variable")
        return self.values[operand]

    def _load(self, pointer: IrValue) -> IrValue:
        return self.out.make(pointer.type.pointee, f"load {pointer.type.pointee.llvm}, {pointer}")

    # ---- Functions

    def _act(self, instruction: SpirvInstruction) -> bool:
        """False if the instruction computes a value."""
        out = self.out
        value = self._value
        match instruction.opcode, instruction.words:
            case Spv.Function, [result, function, *_]:
                self.header = f"define internal {self.types[result].llvm} @function{function}"
                self.formals = [_STATE]
            case Spv.FunctionParameter, [own_type, parameter]:
                self.values[parameter] = IrValue(self.types[own_type], f"%parameter{parameter}")
                self.formals.append(self.values[parameter])
            case Spv.Label, [label]:
                if self.header:
                    out.lines.append(f"{self.header}({', '.join(map(str, self.formals))}) convergent {{")
                    self.header = None
                out.lines.append(f"block{label}:")
            case Spv.FunctionEnd, _:
                out.lines.append("}")
            case Spv.Branch, [target]:
                out.do(f"br label %block{target}")
            case Spv.BranchConditional, [test, then, otherwise, *_]:
                out.do(f"br {value(test)}, label %block{then}, label %block{otherwise}")
            case Spv.Return, _:
                out.do("ret void")
            case Spv.ReturnValue, [returned]:
                out.do(f"ret {value(returned)}")
            case Spv.Unreachable, _:
                out.do("unreachable")
            case Spv.Store, [pointer, stored, *_]:
                out.do(f"store {value(stored)}, {value(pointer)}")
            case Spv.ControlBarrier, [scope, _, semantics]:
                self._barrier(value(scope).number == _WORKGROUP_SCOPE, value(semantics).number or 0)
            case Spv.ImageWrite, [image, place, texel, *_]:
                operations.store_texel(out, value(image), value(place), value(texel))
            case Spv.CooperativeMatrixStoreKHR, [start, matrix, layout, stride, *_]:
                places = operations.matrix_places(out, value(matrix).type, value(start), value(layout), value(stride))
                for element, pointer_to_it in zip(out.elements(value(matrix)), places, strict=True):
                    out.do(f"store {element}, {pointer_to_it}")
            case _:
                return False
        return True

    def _barrier(self, is_of_workgroup: bool, semantics: int) -> None:
        """It orders shared memory only if it says so."""
        scope = "workgroup" if is_of_workgroup else "wavefront"
        if semantics & _WORKGROUP_MEMORY:
            self.out.do(f'fence syncscope("{scope}") release')
        self.out.call(VOID, "llvm.amdgcn.s.barrier" if is_of_workgroup else "llvm.amdgcn.wave.barrier")
        if semantics & _WORKGROUP_MEMORY:
            self.out.do(f'fence syncscope("{scope}") acquire')

    def _compute(self, instruction: SpirvInstruction) -> IrValue:
        if len(instruction.words) < 2 or instruction.words[0] not in self.types:
            raise unmodelled(instruction.name)
        out = self.out
        value = self._value
        result_type, own_id, *operands = instruction.words
        result = self.types[result_type]
        if instruction.opcode in operations.OPERATIONS:
            return operations.OPERATIONS[instruction.opcode](out, result, *map(value, operands))
        match instruction.opcode, operands:
            case Spv.Variable, [StorageClass.FUNCTION]:
                return out.make(result, f"alloca {result.pointee.llvm}, addrspace(5)")
            case Spv.Undef, _:
                return IrValue(result, "undef")
            case Spv.Load, [pointer, *_]:
                return self._load(value(pointer))
            case Spv.Phi, _:
                pairs = zip(operands[::2], operands[1::2], strict=True)
                arrivals = ", ".join(f"[{value(arriving).text}, %block{block}]" for arriving, block in pairs)
                return out.make(result, f"phi {result.llvm} {arrivals}")
            case Spv.FunctionCall, [function, *arguments]:
                return out.call(result, f"function{function}", _STATE, *map(value, arguments), is_defined=True)
            case Spv.VectorShuffle, [first, second, *chosen]:
                elements = [*out.elements(value(first)), *out.elements(value(second))]
                return out.gathered(result, [elements[index] for index in chosen])
            case Spv.CompositeExtract, [whole, *indices]:
                return self._extract(value(whole), indices)
            case Spv.FConvert, [converted]:
                return operations.converted(out, result, value(converted), saturates=own_id in self.saturating)
            case Spv.ExtInst, [_, number, *arguments]:
                return operations.extended(out, result, number, list(map(value, arguments)))
            case Spv.ImageFetch, [image, place, 2, _]:  # with a level, of which images here have one
                return out.call(result, "__ockl_image_load_2D", value(image), value(place))
            case Spv.ImageSampleExplicitLod, [image, place, 2, _]:
                return out.call(result, "__ockl_image_sample_2D", value(image), value(image), value(place))
            case Spv.CooperativeMatrixLoadKHR, [start, layout, stride, *_]:
                places = operations.matrix_places(out, result, value(start), value(layout), value(stride))
                loaded = [out.make(result.element, f"load {result.element.llvm}, {each}") for each in places]
                return out.gathered(result, loaded)
        raise unmodelled(instruction.name)

    def _extract(self, whole: IrValue, indices: list[int]) -> IrValue:
        for index in indices:
            is_vector = whole.type.sort is Sort.VECTOR
            text = f"extractelement {whole}, i32 {index}" if is_vector else f"extractvalue {whole}, {index}"
            whole = self.out.make(whole.type.member(index), text)
        return whole

    # ---- The kernel

    def _kernel(self, bindings: int) -> None:
        out = self.out
        formals = [f"ptr addrspace(1) %binding{number}" for number in range(bindings)]
        for variable, (number,) in self.bindings.items():
            if number >= bindings:
                raise unmodelled(f"binding {number}, past the last that the engine gives this stage")
            formals[number] = f"{self._held(variable).llvm} %binding{number}"
        out.lines.append(f"define amdgpu_kernel void @{KERNEL}({', '.join(formals)}) {{")
        out.do(f"{_STATE.text} = alloca %State, addrspace(5)")
        for variable, (number,) in self.bindings.items():
            out.do(f"store {formals[number]}, {self._field(variable)}")
        for variable, (number,) in self.module.decorated(Decoration.BUILT_IN).items():
            if variable in self.state:
                out.do(f"store {self._built_in(number)}, {self._field(variable)}")
        _, entry, *_ = next(self.module.each(Spv.EntryPoint))
        out.call(VOID, f"function{entry}", _STATE, is_defined=True)
        out.lines += ["  ret void", "}"]

    def _built_in(self, number: int) -> IrValue:
        out = self.out
        match number:
            case BuiltIn.LOCAL_INVOCATION_INDEX:
                return out.thread()
            case BuiltIn.SUBGROUP_ID:
                return out.binary("lshr", out.thread(), word(5))
            case BuiltIn.SUBGROUP_INVOCATION_ID:
                return out.lane()
            case BuiltIn.WORKGROUP_ID:
                ids = [out.call(I32, f"llvm.amdgcn.workgroup.id.{axis}") for axis in "xyz"]
                return out.gathered(vector_type(I32, 3), ids)
            case BuiltIn.NUM_WORKGROUPS:  # only its depth is known, and a use of the others shows as unset
                return IrValue(vector_type(I32, 3), "<i32 undef, i32 undef, i32 1>")
        raise unmodelled(f"built-in {number}")


def _scalar(own_type: ShaderType, bits: int) -> IrValue:
    number = bits & (1 << own_type.bits) - 1
    if own_type in (F16, F32):
        return IrValue(own_type, f"bitcast (i{own_type.bits} {number} to {own_type.llvm})")
    return IrValue(own_type, str(number), number)


def _composite(own_type: ShaderType, parts: list[IrValue]) -> IrValue:
    if own_type.use is not None:  # a matrix's one value fills it
        parts = parts * own_type.count
    brackets = {Sort.VECTOR: "<>", Sort.ARRAY: "[]", Sort.STRUCT: "{}"}[own_type.sort]
    return IrValue(own_type, brackets[0] + ", ".join(map(str, parts)) + brackets[1])
