"""What a name means at a place in a function."""

import re
from collections.abc import Mapping

from splicer.ptx.declarations import Declared
from splicer.ptx.operands import Immediate, Modified, Operand, Register, Sink, Special, Target, Vector
from splicer.ptx.syntax import WARP_SIZE, Malformed, parse_number

_ID_VECTOR = re.compile(r"%(?:n?tid|n?ctaid|n?clusterid|cluster_n?ctaid)")
_SPECIAL = re.compile(
    r"%(?:laneid|n?warpid|n?smid|gridid"
    r"|lanemask_(?:eq|le|lt|ge|gt)|clock(?:64|_hi)?|globaltimer(?:_lo|_hi)?|pm\d(?:_64)?|envreg\d+"
    r"|(?:total|aggr|dynamic)_smem_size|reserved_smem_offset_\w+|cluster_n?ctarank|is_explicit_cluster"
    r"|current_graph_exec)"
)
_LANE_NAMES = ("x", "y", "z", "w", "4", "5", "6", "7")
_LANE_OF = {name: lane for names in (_LANE_NAMES, "rgba") for lane, name in enumerate(names)}
_MOST_DIGITS = 10
_BUILT_IN: dict[str, Operand] = {"_": Sink(), "WARP_SZ": WARP_SIZE}


class Scope:
    """The declarations between one pair of braces. Registers of a run such as `%r<50000>` are made on first use."""

    __slots__ = ("depth", "known", "labels", "names", "outer", "parent", "registers", "runs")

    def __init__(self, parent: "Scope | None", outer: Mapping[str, Operand]) -> None:
        self.parent = parent
        self.depth: int = parent.depth + 1 if parent else 0
        self.outer = outer  # the module's names
        self.registers: list[Register] = parent.registers if parent else []
        self.names: dict[str, Operand] = {}
        self.runs: dict[str, tuple[Declared, int]] = {}
        self.labels: dict[str, Target] = {}
        # Answers already given. Most scopes declare nothing, so they share their parent's until they do.
        self.known: dict[str, Operand] = parent.known if parent else {}

    def declare(self, name: str, meaning: Operand) -> None:
        self.names[name] = meaning
        self._forget(name)

    def declare_registers(self, declared: Declared, position: int) -> None:
        if declared.run is None:
            self.declare(declared.name, self._new_register(declared.name, declared, position))
        else:
            self.runs[declared.name] = (declared, position)
            self.known = {}

    def resolve(self, atom: str) -> Operand | None:
        """None for a label, which may be defined further down, and for a name that nothing declares."""
        # The commonest case by far: the first use of a register of one of this scope's runs.
        stem = atom.rstrip("0123456789")
        if stem in self.runs and atom not in self.names and 0 < len(atom) - len(stem) < _MOST_DIGITS:
            declared, position = self.runs[stem]
            if declared.vector == 1 and int(atom[len(stem) :]) < (declared.run or 0):
                register = Register(atom, declared.type, len(self.registers), position)
                self.registers.append(register)
                self.names[atom] = self.known[atom] = register
                return register
        meaning = parse_number(atom) if atom[0] in ".0123456789" else self._declared(atom) or self._undeclared(atom)
        if meaning is not None:
            self.known[atom] = meaning
        return meaning

    def label(self, name: str) -> Target | None:
        scope: Scope | None = self
        while scope and name not in scope.labels:
            scope = scope.parent
        return scope.labels[name] if scope else None

    def _forget(self, name: str) -> None:
        if (self.parent and self.known is self.parent.known) or name in self.known:
            self.known = {}

    def _declared(self, name: str) -> Operand | None:
        stem = len(name.rstrip("0123456789"))
        scope: Scope | None = self
        while scope:
            if name in scope.names:
                return scope.names[name]
            for cut in range(max(stem, len(name) - _MOST_DIGITS + 1), len(name)) if scope.runs else ():
                run = scope.runs.get(name[:cut])
                if run and int(name[cut:]) < (run[0].run or 0):
                    register = scope.names[name] = self._new_register(name, *run)
                    return register
            scope = scope.parent
        return self.outer.get(name)

    def _undeclared(self, atom: str) -> Operand | None:
        if atom in _BUILT_IN:
            return _BUILT_IN[atom]
        if _SPECIAL.fullmatch(atom):
            return Special(atom)
        if _ID_VECTOR.fullmatch(atom):
            return Vector((*(Special(f"{atom}.{axis}") for axis in "xyz"), Immediate(0)))
        name, _, suffix = atom.partition(".")
        whole = self._declared(name) or self._undeclared(name) if suffix else None
        if isinstance(whole, Vector):
            if _LANE_OF.get(suffix, len(whole.items)) >= len(whole.items):
                raise Malformed(f"`{name}` has no element `{suffix}`")
            return whole.items[_LANE_OF[suffix]]
        return Modified(whole, selector=suffix) if isinstance(whole, Register) else None

    def _new_register(self, name: str, declared: Declared, position: int) -> Operand:
        if declared.vector == 1:
            self.registers.append(Register(name, declared.type, len(self.registers), position))
            return self.registers[-1]
        for lane in _LANE_NAMES[: declared.vector]:
            self.registers.append(Register(f"{name}.{lane}", declared.type, len(self.registers), position))
        return Vector(tuple(self.registers[-declared.vector :]))
