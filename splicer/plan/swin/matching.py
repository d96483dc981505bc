"""The parameter block that each template reads, and whether the user's kernel has it."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

from splicer.plan.cut import Cut
from splicer.plan.plan import Plan
from splicer.ptx import TYPE_BITS, Instruction, Variable, elements
from splicer.recipe.template import PLANE, TemplateSpec
from splicer.support.errors import Diagnostic

BLOCK_XY = (32, 1)  # the runtime can change only z


@dataclass(frozen=True)
class Parameter:
    offset: int
    type: str
    name: str
    holds_codes: bool = False  # it points at e4m3 outputs
    is_texture: bool = False
    stores: str | None = None  # of a surface: the format that a shader declares for it

    @property
    def end(self) -> int:
        return self.offset + TYPE_BITS[self.type] // 8


@dataclass(frozen=True)
class ParameterBlock:
    size: int
    fields: tuple[Parameter, ...]

    def __getitem__(self, name: str) -> Parameter:
        return next(field for field in self.fields if field.name == name)


def _block(size: int, *own: Parameter) -> ParameterBlock:
    shared = [(0, "u32", "width"), (4, "u32", "height"), (8, "u64", "input"), (40, "u64", "weights")]
    shared += [(80, "u16", "shift_x"), (82, "u16", "shift_y")]
    fields = [*(Parameter(*field) for field in shared), *own]
    return ParameterBlock(size, tuple(sorted(fields, key=lambda field: field.offset)))


PARAMETERS = {
    "swin_encoder": _block(
        144,
        Parameter(48, "u64", "tokens", holds_codes=True),
        Parameter(56, "u64", "merged", holds_codes=True),
        Parameter(88, "u64", "colour", is_texture=True),
        Parameter(112, "u64", "coarse", stores="rgba16f"),
        Parameter(120, "u64", "detail", stores="rgba16f"),
        Parameter(128, "u64", "reduced", stores="rgba16f"),
    ),
    "swin_decoder": _block(
        152,
        Parameter(24, "u64", "skip"),
        Parameter(48, "u64", "features", holds_codes=True),
        Parameter(88, "u64", "reduced", is_texture=True),
        Parameter(96, "u64", "coarse", is_texture=True),
        Parameter(104, "u64", "detail", is_texture=True),
        Parameter(112, "u64", "colour", stores="rgba16f"),
        Parameter(136, "f32", "scale_x"),
        Parameter(140, "f32", "scale_y"),
        Parameter(144, "u64", "state", stores="rgba8snorm"),
    ),
}
_OTHERWISE = 'docs/swin-templates.md lists what the template expects; `body = "auto"` takes any kernel'


def check_template(plan: Plan, cut: Cut, template: TemplateSpec) -> None:
    """Refuse what is plainly another kind of kernel. Only `verify` can say that it computes the same."""
    kernel = plan.kernel
    block = PARAMETERS[template.name]
    named = cut.spec.table.span("template")
    here = ((kernel.function.header_span, "the entry"),)

    def refuse(code: str, message: str) -> None:
        plan.problems.append(Diagnostic(code, message, named, _OTHERWISE, here))

    sizes = [parameter.size for parameter in kernel.function.parameter_offsets]
    if sizes != [block.size]:
        found = f"{', '.join(map(str, sizes))} bytes" if sizes else "none"
        refuse("wrong-parameters", f"`{template.name}` takes one struct of {block.size} bytes; the entry takes {found}")
        return
    loads = dict(_parameter_loads(plan))
    read = {byte for loaded in loads.values() for byte in loaded or ()}
    unread = [field for field in block.fields if not read.issuperset(range(field.offset, field.end))]
    if unread and None not in loads.values():
        names = ", ".join(f"`{field.name}` at byte {field.offset}" for field in unread)
        refuse("wrong-parameters", f"the entry never reads what `{template.name}` takes for {names}")
    if (shape := plan.facts.shape) and shape[:2] != BLOCK_XY:
        refuse("wrong-block", f"`{template.name}` needs blocks of 32 x 1 x any, not {' x '.join(map(str, shape))}")

    known = {byte for field in block.fields for byte in range(field.offset, field.end)}
    if other := next((load for load, loaded in loads.items() if loaded and known.isdisjoint(loaded)), None):
        message = f"the entry reads a parameter that `{template.name}` ignores"
        plan.warnings.append(Diagnostic("ignored-parameter", message, other.span, "verify with its real values"))
    if (expected := mma_count(template)) not in kernel.counts("mma"):
        sizes_given = ", ".join(f"{name} = {value}" for name, value in template.sizes.items())
        message = f"the entry has {kernel.mma_count:,} mma, and a layer with {sizes_given} would have {expected:,}"
        plan.warnings.append(Diagnostic("other-shape", message, named, "check `defines` against `splice phases`"))


def mma_count(template: TemplateSpec) -> int:
    """Of the layer written for one warp a window, without loops."""
    width = template.width
    outer = template.outer_width
    head = [(96, 2 * PLANE, width), (64, 96, PLANE), (64, PLANE, 96), (64, width, PLANE)]
    branch = [(64, PLANE, width), (64, width, PLANE)]
    rest = [(16, outer, 4 * width), (64, 16, width)] if template.is_encoder else [(48, 4 * width, outer)]
    return sum(map(prod, head * template.heads + branch * template.branches + rest)) // (16 * 8 * 32)


def _parameter_loads(plan: Plan) -> Iterator[tuple[Instruction, range | None]]:
    """The bytes of the block that each instruction reads; None if that is unknown, or its address gets away."""
    addresses = plan.facts.addresses
    parameters = plan.kernel.function.parameter_offsets
    for instruction in plan.kernel.body.instructions:
        form = instruction.form
        if form.space != "param" or form.opcode not in ("ld", "cvta"):
            continue
        traced = addresses.trace(instruction.operands[1], instruction.position)
        if isinstance(traced.root, Variable) and traced.root not in parameters:  # a call's result
            continue
        start = addresses.parameter_offset(traced) if form.opcode == "ld" else None
        size = len(elements(instruction.operands[0])) * TYPE_BITS[form.types[0]] // 8
        yield instruction, None if start is None else range(start, start + size)
