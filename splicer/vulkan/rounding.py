"""The pass that keeps a driver from dropping or fusing a shader's roundings, and the check that it has run.

GLSL's `precise` does not reach conversions, and RADV removes an unmarked round trip through f16. NVIDIA's compiler
may remove even a marked one, so a portable shader also ORs into each converted value a zero that no compiler can know:
the grid's depth, less one.
"""

from collections import Counter

from splicer.vulkan.spirv import BuiltIn, Decoration, SpirvInstruction, SpirvModule, Spv, StorageClass

_ROUNDING = {Spv.FConvert, Spv.FNegate, Spv.FAdd, Spv.FSub, Spv.FMul, Spv.FDiv, Spv.VectorTimesScalar, Spv.ExtInst}
# An execution mode, its capability, and its widths. NVIDIA cannot promise to keep f32 subnormals.
_FLOAT_MODES = {
    "DenormPreserve": (4459, 4464, (16,)),
    "SignedZeroInfNanPreserve": (4461, 4466, (16, 32)),
    "RoundingModeRTE": (4462, 4467, (16, 32)),
}


def pin_roundings(spirv: bytes, *, is_portable: bool) -> bytes:
    module = SpirvModule.parse(spirv)
    if is_portable:
        _hide_converted_values(module)
    for instruction in _unmarked(module):
        module.insert_before(Spv.Decorate, Spv.Decorate, instruction.words[1], Decoration.NO_CONTRACTION)
    _, entry, *_ = next(module.each(Spv.EntryPoint))
    for mode, capability, widths in _FLOAT_MODES.values():
        module.insert_before(Spv.Capability, Spv.Capability, capability)
        for width in widths:
            declared = SpirvInstruction(Spv.ExecutionMode, [entry, mode, width])
            module.instructions.insert(module.position(Spv.EntryPoint) + 1, declared)
    return module.to_bytes()


def loose_roundings(spirv: bytes) -> list[str]:
    """What a driver is left free to round in another way. No run on the CPU can show it."""
    module = SpirvModule.parse(spirv)
    counts = Counter(instruction.name for instruction in _unmarked(module))
    loose = [f"{count:,} {name} without NoContraction" for name, count in counts.items()]
    declared = [words[1:] for words in module.each(Spv.ExecutionMode)]
    for name, (mode, _, widths) in _FLOAT_MODES.items():
        loose += [f"no {name} for f{width}" for width in widths if [mode, width] not in declared]
    return loose


def _unmarked(module: SpirvModule) -> list[SpirvInstruction]:
    marked = module.decorated(Decoration.NO_CONTRACTION)
    return [each for each in module.instructions if each.opcode in _ROUNDING and each.words[1] not in marked]


def _hide_converted_values(module: SpirvModule) -> None:
    shapes = _float_shapes(module)
    types = {}
    for instruction in module.instructions[module.position(Spv.TypeVoid) :]:
        if len(instruction.words) > 1 and instruction.words[0] in shapes:
            types[instruction.words[1]] = instruction.words[0]
    hider = _Hider(module)
    replacements = {}
    for result_type, result, value in list(module.each(Spv.FConvert)):
        if value in types:
            steps, hidden = hider.hide(value, types[value], *shapes[types[value]])
            replacements[result] = [*steps, SpirvInstruction(Spv.FConvert, [result_type, result, hidden])]
    rewritten = []
    for instruction in module.instructions:
        is_hidden = instruction.opcode == Spv.FConvert and instruction.words[1] in replacements
        rewritten += replacements[instruction.words[1]] if is_hidden else [instruction]
    module.instructions = rewritten


def _float_shapes(module: SpirvModule) -> dict[int, tuple[int, int]]:
    """The bits and the count of each type of halves or floats."""
    shapes = {words[0]: (words[1], 1) for words in module.each(Spv.TypeFloat) if words[1] in (16, 32)}
    for vector, element, count in module.each(Spv.TypeVector):
        if element in shapes:
            shapes[vector] = (shapes[element][0], count)
    return shapes


class _Hider:
    """Makes the instructions that OR the unknowable zero into a value."""

    def __init__(self, module: SpirvModule) -> None:
        self._module = module
        self._word = module.type_id(Spv.TypeInt, 32, 0)
        self._three_words = module.type_id(Spv.TypeVector, self._word, 3)
        self._one = module.new_id()
        module.insert_before(Spv.Function, Spv.Constant, self._word, self._one, 1)
        self._grid = self._grid_variable()

    def hide(self, value: int, own_type: int, bits: int, count: int) -> tuple[list[SpirvInstruction], int]:
        steps = []

        def step(opcode: Spv, result_type: int, *operands: int) -> int:
            result = self._module.new_id()
            steps.append(SpirvInstruction(opcode, [result_type, result, *operands]))
            return result

        depth = step(Spv.CompositeExtract, self._word, step(Spv.Load, self._three_words, self._grid), 2)
        zero = step(Spv.ISub, self._word, depth, self._one)
        integers = self._module.type_id(Spv.TypeInt, bits, 0)
        if integers != self._word:
            zero = step(Spv.UConvert, integers, zero)
        if count > 1:
            integers = self._module.type_id(Spv.TypeVector, integers, count)
            zero = step(Spv.CompositeConstruct, integers, *[zero] * count)
        hidden = step(Spv.BitwiseOr, integers, step(Spv.Bitcast, integers, value), zero)
        return steps, step(Spv.Bitcast, own_type, hidden)

    def _grid_variable(self) -> int:
        module = self._module
        for variable, arguments in module.decorated(Decoration.BUILT_IN).items():
            if arguments == [BuiltIn.NUM_WORKGROUPS]:
                return variable
        pointer = module.type_id(Spv.TypePointer, StorageClass.INPUT, self._three_words)
        variable = module.new_id()
        module.insert_before(Spv.Function, Spv.Variable, pointer, variable, StorageClass.INPUT)
        module.insert_before(Spv.Decorate, Spv.Decorate, variable, Decoration.BUILT_IN, BuiltIn.NUM_WORKGROUPS)
        next(module.each(Spv.EntryPoint)).append(variable)
        return variable
