"""The one table of instructions: which operand is written, each operand's type, and what else happens."""

from dataclasses import dataclass
from enum import Flag, auto
from functools import cache

from splicer.ptx.types import TYPE_BITS


class Effect(Flag):
    NONE = 0
    LOAD = auto()
    STORE = auto()
    IMAGE_READ = auto()
    IMAGE_WRITE = auto()
    BARRIER = auto()  # waits for other warps
    ORDER = auto()  # a fence, a wait or a hint: nothing moves across it
    WARP = auto()  # reads other lanes
    BRANCH = auto()
    EXIT = auto()
    TRAP = auto()
    CALL = auto()
    CARRY_IN = auto()
    CARRY_OUT = auto()
    UNKNOWN = auto()


@dataclass(frozen=True)
class Spec:
    """`operands` gives each operand's type, and the last repeats. `=` marks the one that is written.

    T, U, V and X stand for the form's first four types, W for T doubled by `.wide`, and - for an address or a label.
    """

    operands: str
    effects: Effect = Effect.NONE


def _each(opcodes: str, operands: str, effects: Effect = Effect.NONE) -> dict[str, Spec]:
    return dict.fromkeys(opcodes.split(), Spec(operands, effects))


_MEMORY = Effect.LOAD | Effect.STORE

# A key is an opcode, or an opcode and the modifier that changes its meaning.
TABLE: dict[str, Spec] = {
    **_each("add sub div rem abs neg min max fma sad mul24 mad24 copysign and or xor not cnot brev", "=T T"),
    **_each("rcp sqrt rsqrt sin cos lg2 ex2 tanh mov cvta prmt lop3 bmsk szext shf fns", "=T T"),
    **_each("mul mad", "=W T T W"),
    **_each("addc subc madc", "=T T", Effect.CARRY_IN),
    **_each("shl shr bfe", "=T T u32"),
    "bfi": Spec("=T T T u32"),
    **_each("popc clz bfind", "=u32 T"),
    **_each("dp2a dp4a", "=b32 b32"),
    **_each("vadd vsub vabsdiff vmin vmax vshl vshr vmad vset", "=b32 b32"),
    **_each("vadd2 vsub2 vavrg2 vabsdiff2 vmin2 vmax2 vset2", "=b32 b32"),
    **_each("vadd4 vsub4 vavrg4 vabsdiff4 vmin4 vmax4 vset4", "=b32 b32"),
    "cvt": Spec("=T U"),
    "cvt.pack": Spec("=b32 U U b32"),
    "set": Spec("=T U U pred"),
    "setp": Spec("=pred T T pred"),
    "testp": Spec("=pred T"),
    "selp": Spec("=T T T pred"),
    "slct": Spec("=T T T U"),
    "isspacep": Spec("=pred u64"),
    "createpolicy": Spec("=b64 f32"),
    **_each("mapa getctarank", "=T T u32"),
    **_each("ld ldu", "=T - b64", Effect.LOAD),
    "st": Spec("- T b64", Effect.STORE),
    "atom": Spec("=T - T", _MEMORY),
    "red": Spec("- T", _MEMORY),
    "cp": Spec("- - u32", _MEMORY),
    **_each("cp.commit_group cp.wait_group cp.wait_all", "u32", Effect.ORDER),
    **_each("prefetch prefetchu applypriority", "- u32", Effect.ORDER),
    "discard": Spec("- u32", Effect.STORE),
    **_each("membar fence nanosleep pmevent griddepcontrol setmaxnreg brkpt", "u32", Effect.ORDER),
    **_each("bar barrier", "u32", Effect.BARRIER),
    **_each("bar.red barrier.red", "=T u32", Effect.BARRIER),
    "bar.warp": Spec("b32", Effect.ORDER | Effect.WARP),
    "mbarrier": Spec("=b64 - u32", _MEMORY | Effect.BARRIER),
    "shfl": Spec("=b32 b32", Effect.WARP),
    "vote": Spec("=T pred b32", Effect.WARP),
    "match": Spec("=b32 T b32", Effect.WARP),
    "redux": Spec("=T T b32", Effect.WARP),
    **_each("activemask elect movmatrix", "=b32 b32", Effect.WARP),
    "mma": Spec("=T b32 b32 X b32", Effect.WARP),
    "wmma.mma": Spec("=b32 b32", Effect.WARP),
    **_each("ldmatrix wmma.load", "=b32 - u32", Effect.WARP | Effect.LOAD),
    **_each("stmatrix wmma.store", "- b32", Effect.WARP | Effect.STORE),
    **_each("tex tld4", "=T U", Effect.IMAGE_READ),
    **_each("suld txq suq", "=T s32", Effect.IMAGE_READ),
    **_each("sust sured", "s32 T", Effect.IMAGE_WRITE),
    "bra": Spec("-", Effect.BRANCH),
    "brx": Spec("u32 -", Effect.BRANCH),
    "call": Spec("=- -", Effect.CALL),
    **_each("ret exit", "-", Effect.EXIT),
    "trap": Spec("-", Effect.TRAP),
}
_UNKNOWN = Spec("-", Effect.UNKNOWN)

SPACES = ("global", "shared", "local", "const", "param")
ROUNDINGS = ("rn", "rz", "rm", "rp", "rna", "rs", "rni", "rzi", "rmi", "rpi")


@dataclass(frozen=True, eq=False)
class Form:
    """An opcode with its modifiers, such as `ld.global.v4.u32`. Equal spellings share one object."""

    text: str
    opcode: str
    modifiers: tuple[str, ...]
    types: tuple[str, ...]
    spaces: tuple[str, ...]  # without qualifiers: `shared::cta` is `shared`
    vector: int
    rounding: str | None
    effects: Effect
    spec: Spec

    def __contains__(self, modifier: str) -> bool:
        return modifier in self.modifiers

    def __str__(self) -> str:
        return self.text

    @property
    def space(self) -> str:
        return self.spaces[0] if self.spaces else "generic"

    @property
    def is_known(self) -> bool:
        return self.spec is not _UNKNOWN

    @property
    def has_destination(self) -> bool:
        return self.spec.operands.startswith("=")

    def pick(self, *choices: str) -> str | None:
        """The first modifier that is among the choices."""
        return next((modifier for modifier in self.modifiers if modifier in choices), None)

    def operand_type(self, index: int) -> str | None:
        """The type of an operand, or of its elements or coordinates; None for an address or a label."""
        roles = self.spec.operands.lstrip("=").split()
        role = roles[min(index, len(roles) - 1)]
        if role == "W" and "wide" in self:
            return f"{self.types[0][0]}{2 * TYPE_BITS[self.types[0]]}"
        if role in "TUVXW":
            position = 0 if role == "W" else "TUVX".index(role)
            return self.types[position] if position < len(self.types) else None
        return None if role == "-" else role


@cache
def form_of(text: str) -> Form:
    opcode, *modifiers = text.split(".")
    special = (TABLE[key] for modifier in modifiers if (key := f"{opcode}.{modifier}") in TABLE)
    spec = next(special, None) or TABLE.get(opcode, _UNKNOWN)
    plain = [modifier.partition("::")[0] for modifier in modifiers]
    return Form(
        text=text,
        opcode=opcode,
        modifiers=tuple(modifiers),
        types=tuple(modifier for modifier in modifiers if modifier in TYPE_BITS),
        spaces=tuple(modifier for modifier in plain if modifier in SPACES),
        vector=next((int(modifier[1]) for modifier in modifiers if modifier in ("v2", "v4", "v8")), 1),
        rounding=next((modifier for modifier in modifiers if modifier in ROUNDINGS), None),
        effects=spec.effects | (Effect.CARRY_OUT if "cc" in modifiers else Effect.NONE),
        spec=spec,
    )
