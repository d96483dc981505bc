"""How closely a generated body follows the original's arithmetic."""

from splicer.support.errors import SpliceError, suggest

EXACT = "exact"  # the same bits on all inputs
FINITE = "finite"  # the same bits, unless an f16 is infinite or a NaN arises
RELAXED = "relaxed"  # as finite, and sums stay in f32 along a chain and into FP8; products of halves fuse
ARITHMETICS = (EXACT, FINITE, RELAXED)
DEFAULT_PSNR = 40.0  # in dB: what `port` asks of a relaxed kernel, unless it is told otherwise


def arithmetic_named(typed: str) -> str:
    name = typed.strip().lower()
    if name not in ARITHMETICS:
        raise SpliceError(f"unknown arithmetic `{typed}`", hint=suggest(typed, ARITHMETICS))
    return name


def arithmetic_assumptions(cut: str, arithmetic: str) -> list[str]:
    if arithmetic == EXACT:
        return []
    return [f"`{cut}` has `{arithmetic}` arithmetic, so on other inputs too no f16 may be infinite and no NaN arise"]
