"""Counts of what a stretch of code does, in the terms that matter when it is cut out."""

from collections import Counter
from collections.abc import Mapping

from splicer.ptx import Effect, Form, is_float
from splicer.ptx.matrices import is_mma

_TRANSCENDENTALS = ("ex2", "lg2", "rcp", "rsqrt", "sqrt", "tanh", "sin", "cos")
_BY_OPCODE = {
    "movmatrix": "transposes",
    "shfl": "shuffles",
    "ldmatrix": "shared_loads",
    "stmatrix": "shared_stores",
    "atom": "atomics",
    "red": "atomics",
    **{opcode: opcode for opcode in _TRANSCENDENTALS},
}
_BY_EFFECT = {
    Effect.UNKNOWN: "unknown",
    Effect.BARRIER: "barriers",
    Effect.IMAGE_READ: "texture_reads",
    Effect.IMAGE_WRITE: "surface_stores",
    Effect.CALL: "calls",
    Effect.BRANCH: "branches",
}
# What other threads or later code can observe, or what the cut must be given access to.
SIDE_EFFECTS = (
    "global_stores", "generic_stores", "surface_stores", "atomics", "barriers",
    "shared_loads", "shared_stores", "async_copies", "local_loads", "local_stores", "calls",
)  # fmt: skip


def kind_of(form: Form) -> str:
    if is_mma(form):
        return "mma"
    if form.opcode in _BY_OPCODE:
        return _BY_OPCODE[form.opcode]
    for effect, kind in _BY_EFFECT.items():
        if form.effects & effect:
            return kind
    if form.opcode == "cp" and form.effects & Effect.STORE:
        return "async_copies"
    if form.effects & (Effect.LOAD | Effect.STORE):
        return f"{form.space}_{'stores' if form.effects & Effect.STORE else 'loads'}"
    if form.opcode == "cvt" and any(name.startswith("e") for name in form.types):
        return "fp8_packs" if form.types[0].startswith("e") else "fp8_unpacks"
    return "float_ops" if form.opcode not in ("mov", "selp") and any(map(is_float, form.types)) else "other"


def traffic(forms: Mapping[Form, int]) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for form, count in forms.items():
        counts[kind_of(form)] += count
    return dict(counts.most_common())


def side_effects(forms: Mapping[Form, int]) -> dict[str, int]:
    counts = traffic(forms)
    return {kind: counts[kind] for kind in SIDE_EFFECTS if kind in counts}
