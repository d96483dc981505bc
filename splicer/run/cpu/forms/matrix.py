"""`mma`. The routines are in splicer/run/cpu/runtime/matrix.c."""

from splicer.ptx import TYPE_BITS, Form, Instruction, Operand
from splicer.run.cpu.abi import Element, OpKind, ProductFlag
from splicer.run.cpu.builder import Builder, Emit, Unsupported
from splicer.run.cpu.forms.registry import choice, handles, items_of, operands_of, types_of
from splicer.run.cpu.routines import Routine

MMA, _MMA_F64 = Routine("matrix", "mma"), Routine("matrix", "mma_f64")
_SHAPES = ("m16n8k4", "m16n8k8", "m16n8k16", "m16n8k32", "m16n8k64", "m8n8k16", "m8n8k32")
_COMMON = f"sync aligned row col {' '.join(_SHAPES)}"


def sources(builder: Builder, operand: Operand, count: int, type_name: str = "b32") -> list[int]:
    return [slot for item in items_of(operand, count) for slot in builder.source(item, type_name)]


def destinations(builder: Builder, operand: Operand, count: int, words: int = 1) -> list[int]:
    return [slot for item in items_of(operand, count) for slot in builder.destination(item, words)]


def settings(a: str, b: str, c: str, d: str, a_words: int, numerics: str, saturates: bool = False) -> list[int]:
    """The Product of matrix.c."""
    flags = ProductFlag.HOPPER * (numerics == "hopper") | ProductFlag.SATURATES * saturates
    return [*(Element[name.upper()] for name in (a, b, c, d)), a_words, flags]


@handles("mma", f"{_COMMON} e4m3 e5m2 f16 bf16 tf32 f32")
@handles("mma", f"{_COMMON} s8 u8 s4 u4 s32 satfinite")
def _mma(form: Form, numerics: str) -> Emit:
    d_type, a_type, b_type, c_type = types_of(form, 4)
    shape = choice(form, *_SHAPES)
    a_words = int(shape.partition("k")[2]) * TYPE_BITS[a_type] // 64
    is_known = {c_type, d_type} <= {"f16", "f32", "s32"} and not {a_type, b_type} & {"f32", "s32"}
    if not is_known or a_words not in (2, 4) or TYPE_BITS[a_type] != TYPE_BITS[b_type] or ".row.col" not in form.text:
        raise Unsupported
    head = settings(a_type, b_type, c_type, d_type, a_words, numerics, "satfinite" in form)
    share = 2 if shape.startswith("m8") else 1  # eight rows are run as sixteen, whose lower half is dropped
    c_words, d_words = (TYPE_BITS[name] // 8 for name in (c_type, d_type))

    def emit(builder: Builder, instruction: Instruction) -> None:
        d, a, b, c = operands_of(instruction, 4)
        slots = destinations(builder, d, d_words // share) + [builder.discard] * (d_words - d_words // share)
        slots += sources(builder, a, a_words // share) * share + sources(builder, b, a_words // 2)
        slots += sources(builder, c, c_words // share, "f32" if c_type == "f32" else "b32") * share
        builder.emit(MMA, head + slots, kind=OpKind.ALIGNED)

    return emit


@handles("mma", "sync aligned row col m8n8k4 f64 rn")
def _mma_f64(_form: Form, _: str) -> Emit:
    def emit(builder: Builder, instruction: Instruction) -> None:
        d, *inputs = operands_of(instruction, 4)
        slots = destinations(builder, d, 2, words=2)
        for operand, count in zip(inputs, (1, 1, 2), strict=True):
            slots += sources(builder, operand, count, "f64")
        builder.emit(_MMA_F64, slots, kind=OpKind.ALIGNED)

    return emit
