"""Functions that a module only declares, and the executor runs in one step under the active mask.

Retargeted AMD code calls them for what PTX cannot say. Results and arguments are flat runs of 32-bit words, however
they are declared. To add one, write its routine in splicer/run/cpu/runtime and list it in NATIVES.
"""

from collections.abc import Callable, Sequence

from splicer.run.cpu.abi import Element, OpKind
from splicer.run.cpu.builder import BadOperands, Builder
from splicer.run.cpu.routines import Routine

Native = Callable[[Builder, Sequence[int], Sequence[int]], None]  # given the slots of the results and the arguments


def _native(routine: Routine, results: int, arguments: int, settings: Sequence[int] = ()) -> Native:
    def emit(builder: Builder, outputs: Sequence[int], inputs: Sequence[int]) -> None:
        if (len(outputs), len(inputs)) != (results, arguments):
            raise BadOperands(f"this function takes {arguments} words and returns {results}")
        builder.emit(routine, [*settings, *outputs, *inputs])

    return emit


def _wmma(a: Element, b: Element, words: int, accumulator: Element = Element.F32) -> Native:
    return _native(Routine("matrix", "wmma"), 8, 2 * words + 8, (a, b, accumulator, accumulator, words, 0))


_FP8 = {"fp8": Element.E4M3, "bf8": Element.E5M2}

NATIVES: dict[str, Native] = {
    "__splice_lane_read": _native(Routine("registers", "lane_read"), 1, 2),
    "__splice_wmma_gfx11_f16": _wmma(Element.F16, Element.F16, 8),
    "__splice_wmma_gfx11_bf16": _wmma(Element.BF16, Element.BF16, 8),
    "__splice_wmma_gfx12_f16": _wmma(Element.F16, Element.F16, 4),
    "__splice_wmma_gfx12_bf16": _wmma(Element.BF16, Element.BF16, 4),
    **{f"__splice_wmma_gfx12_{a}_{b}": _wmma(_FP8[a], _FP8[b], 2) for a in _FP8 for b in _FP8},
    "__assertfail": lambda builder, _outputs, _inputs: builder.emit(None, (), kind=OpKind.TRAP),
}
