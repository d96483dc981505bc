"""A launch file for a person to complete: every field that the entry reads, with a guess at what it holds."""

from collections import Counter
from dataclasses import dataclass
from math import prod

from splicer.analysis.kernel import Kernel
from splicer.analysis.parameters import ParameterField, Parameters, Readers
from splicer.analysis.ranges import Range
from splicer.analysis.uniformity import WARP_LANES, BlockShape
from splicer.launch.model import FILL_BYTES
from splicer.ptx import TYPE_BITS, Effect, Immediate, Instruction, Operand, Special, Variable
from splicer.ptx.matrices import matrix_form
from splicer.support.templates import render

_BUFFER_BYTES = 1 << 20
_DYNAMIC_SHARED_BYTES = 48 << 10  # what any CUDA launch may have without asking
_SIZE = 64  # of an image's side, and for a number that looks like a size: a multiple of most tiles
_WARPS = 4
_VERBS = {
    **dict.fromkeys(("setp", "set", "min", "max"), "compared"),
    **dict.fromkeys(("mul", "mad", "fma", "mul24", "mad24", "shl"), "multiplied"),
    **dict.fromkeys(("add", "sub", "neg"), "added"),
    **dict.fromkeys(("div", "rem", "rcp", "shr"), "in a division"),
    **dict.fromkeys(("and", "or", "xor", "bfe"), "masked"),
    "st": "stored",
}
_AS_FILLED = {"tf32": "f32", "s4": "s8", "u4": "u8", "b1": "u8"}


@dataclass(frozen=True)
class DraftField:
    """`key` and `value` are the field's in the file: a number's type and guess, or the name of what it points to."""

    read: ParameterField
    key: str
    value: str | float
    remark: str
    fill: str | None = None  # the type of the elements that are read through it
    pixel_format: str | None = None

    def to_json(self) -> dict[str, object]:
        read = self.read
        return {
            "parameter": read.parameter.name,
            "offset": read.offset,
            "size": read.size,
            "kind": read.kind,
            "line": read.line,
        }


@dataclass(frozen=True)
class LaunchDraft:
    """`guesses` names what is left to complete."""

    text: str
    fields: list[DraftField]
    guesses: list[str]
    block: BlockShape
    is_block_guessed: bool

    def to_json(self) -> dict[str, object]:
        return {"guesses": self.guesses, "fields": [field.to_json() for field in self.fields]}


def launch_draft(kernel: Kernel, block: BlockShape | None) -> LaunchDraft:
    parameters = Parameters(kernel)
    names: Counter[str] = Counter()
    fields = [_draft_field(read, parameters.readers, names) for read in parameters.fields]
    specials: set[str] = set()
    for instruction in parameters.readers.instructions:
        specials.update(atom.name for atom in instruction.atoms if isinstance(atom, Special))
    shared = _dynamic_shared_bytes(kernel)
    kinds = Counter(read.kind for read in parameters.fields)
    left = {
        "the grid": True,
        "the block": block is None,
        "the dynamic shared memory": shared,
        f"each buffer's size and fill ({kinds['pointer']})": kinds["pointer"],
        f"each image's size, format and sampling ({kinds['handle']})": kinds["handle"],
        f"each number ({kinds['number']})": kinds["number"],
        "the fields that could not be listed": parameters.unresolved,
    }
    guesses = [what for what, is_left in left.items() if is_left]
    drafted_block = block or _guess_block(kernel, specials)
    text = render(
        "launch/draft.toml.j2",
        kernel=kernel,
        guesses=guesses,
        grid_ids=sorted(name for name in specials if name.startswith("%ctaid")),
        block=drafted_block,
        is_block_guessed=block is None,
        shared=shared,
        fields=fields,
        unresolved=parameters.unresolved,
        buffer_bytes=_BUFFER_BYTES,
        side=_SIZE,
    )
    return LaunchDraft(text, fields, guesses, drafted_block, block is None)


def _guess_block(kernel: Kernel, specials: set[str]) -> BlockShape:
    bounds = kernel.function.header.tuning.get("maxntid")
    threads = prod(bounds) if bounds else _WARPS * WARP_LANES
    if threads % WARP_LANES == 0 and "%tid.y" in specials:
        return WARP_LANES, threads // WARP_LANES, 1
    if threads % WARP_LANES == 0 and "%tid.z" in specials:
        return WARP_LANES, 1, threads // WARP_LANES
    return threads, 1, 1


def _dynamic_shared_bytes(kernel: Kernel) -> int:
    whole = Range.whole(kernel)
    named: set[Variable] = {*whole.variables, *whole.variables_of_functions}
    sizes = [variable.size for variable in named if variable.space == "shared"]
    return max(_DYNAMIC_SHARED_BYTES - sum(sizes), 1024) if 0 in sizes else 0


def _draft_field(read: ParameterField, readers: Readers, names: Counter[str]) -> DraftField:
    def numbered(stem: str) -> str:
        names[stem] += 1
        return f"{stem}{names[stem]}"

    if read.kind == "number":
        return _number(read, readers)
    if read.kind == "handle":
        use = read.uses[0]
        key = "texture" if use.form.opcode in ("tex", "tld4", "txq") else "surface"
        is_read = any(use.form.effects & Effect.IMAGE_READ for use in read.uses)
        pixel_format, element = _pixels(read.uses)
        return DraftField(read, key, numbered(key), f"of a {key}", element if is_read else None, pixel_format)
    loads = [use for use in read.uses if _is_load(use)]
    is_written = any(use.form.effects & Effect.STORE for use in read.uses if use not in loads)
    if loads:
        stem, remark = ("inout", "read and written") if is_written else ("in", "read")
    else:
        stem, remark = ("out", "written") if is_written else ("buffer", "its use was not found")
    if any(map(_is_zero_test, readers.of(readers.copies(read.registers)))):
        remark += ", may be null ({ u64 = 0 })"
    if read.is_doubtful:
        remark += ", or else an offset from another pointer"
    return DraftField(read, "buffer", numbered(stem), remark, _element_type(loads, readers) if loads else None)


def _is_load(use: Instruction) -> bool:
    """An atomic's place is left as zeros, and so counts as written."""
    if use.form.opcode == "cp":
        return use.form.spaces[-1:] == ("global",)
    return use.form.effects & (Effect.LOAD | Effect.STORE) == Effect.LOAD


def _number(read: ParameterField, readers: Readers) -> DraftField:
    typed = [_type_taken(use, readers.copies(read.registers)) for use in read.uses]
    floats = [
        name for name in (read.type, *typed) if name in ("f16", "f32", "f64") and TYPE_BITS[name] == 8 * read.size
    ]
    verbs = dict.fromkeys(_VERBS[use.form.opcode] for use in read.uses if use.form.opcode in _VERBS)
    remark = ", ".join(verbs)
    if floats:
        return DraftField(read, floats[0], 1.0, remark)
    signed = f"s{8 * read.size}"
    key = signed if signed in (read.type, *typed) else f"u{min(64, 8 * read.size)}"
    tests = [use for use in read.uses if use.form.opcode not in ("mov", "cvt")]
    if tests and all(map(_is_switch, tests)):
        return DraftField(read, key, 0, "a switch")
    if any(use.form.opcode in ("shl", "shr") and use.operands[-1] in read.registers for use in read.uses):
        return DraftField(read, key, 0, "a shift")
    return DraftField(read, key, _SIZE if read.size >= 4 else 1, remark)


def _is_switch(use: Instruction) -> bool:
    is_equality = use.form.opcode == "setp" and use.form.pick("eq", "ne") is not None
    return is_equality and any(isinstance(atom, Immediate) for atom in use.atoms)


def _is_zero_test(use: Instruction) -> bool:
    return _is_switch(use) and Immediate(0) in use.atoms


def _element_type(loads: list[Instruction], readers: Readers) -> str:
    """By the first arithmetic on what is loaded. What goes by way of shared memory is taken for a product's factor."""
    votes: Counter[str] = Counter()
    is_staged = False
    for load in loads:
        holders = readers.copies(load.writes, ("prmt", "movmatrix", "shr"))
        uses = readers.of(holders)
        named = [*load.form.types, *(_type_taken(use, holders) for use in uses)]
        votes.update(filter(None, map(_fill_type, named)))
        is_staged |= load.form.opcode == "cp" or any(use.form.space == "shared" for use in uses)
    floats = [name for name, _ in votes.most_common() if name[0] not in "us"]
    products = filter(None, (matrix_form(instruction.form) for instruction in readers.instructions))
    product = next(products, None) if is_staged else None
    if floats:
        return min(floats, key=FILL_BYTES.__getitem__)  # wider floats that are made of these are finite too
    if product:
        return _fill_type(product.a) or "u8"
    return min(votes, key=FILL_BYTES.__getitem__, default="u8")


def _type_taken(use: Instruction, holders: set[Operand]) -> str | None:
    """The type as which an instruction reads the value."""
    index = next((i for i, operand in enumerate(use.operands) if i and not holders.isdisjoint(operand.leaves())), None)
    if index is None:
        return None
    if product := matrix_form(use.form):
        return {1: product.a, 2: product.b, 3: product.c}.get(index)
    return use.form.operand_type(index)


def _fill_type(name: str | None) -> str | None:
    element = (name or "").removesuffix("x2")
    element = _AS_FILLED.get(element, element)
    return element if element in FILL_BYTES else None


def _pixels(uses: list[Instruction]) -> tuple[str, str]:
    """A pixel format that suits the accesses, and its channels' type."""
    form = next((use.form for use in uses if use.form.opcode not in ("txq", "suq")), None)
    if form is None or not form.types:
        return "rgba16f", "f16"
    if "b" not in form:
        return ("rgba32u", "u32") if form.types[0] in ("u32", "s32") else ("rgba16f", "f16")
    bits = min(32, TYPE_BITS[form.types[0]])
    channels = min(4, form.vector * TYPE_BITS[form.types[0]] // bits)
    return ("rgba"[:channels] + "8u", "u8") if bits == 8 else (f"{'rgba'[:channels]}{bits}f", f"f{bits}")
