"""Which instructions and registers of one build of a kernel are which in another.

The mma are paired first. Every other value is then named in terms of their results, so that a difference between the
builds spoils names only as far as the next mma. What fits in two ways, or in none, stays unpaired.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from splicer.analysis.kernel import Kernel
from splicer.ptx import Instruction, Register
from splicer.ptx.matrices import is_mma
from splicer.rebase.value_names import Dataflow, Name, ValueNames


class Mismatch(Exception):
    """Why something has no certain counterpart, and the instruction of either build that shows it."""

    def __init__(self, reason: str, at: Instruction | None = None) -> None:
        super().__init__(reason)
        self.at = at


@dataclass(frozen=True)
class _Evidence:
    """Three ways to know a register. The sets are in terms of the old build's instructions."""

    value: Name
    made_by: frozenset[Hashable]
    used_by: frozenset[tuple[Instruction, int]]


class Alignment:
    """`partner` maps instructions both ways."""

    def __init__(self, old: Kernel, new: Kernel) -> None:
        self.old = Dataflow(old)
        self.new = Dataflow(new)
        self.partner: dict[Instruction, Instruction] = {}
        self._table: dict[Hashable, int] = {}
        self._pair_mma()
        self._exact = self._names(self._mma_name)
        self._pair_equal([names.of_instruction for names in self._exact])
        if any(i not in self.partner for names in self._exact for i in names.of_instruction):
            self._pair_whatever_the_addresses()

    def registers(
        self, registers: Sequence[Register], position: int, candidates: Iterable[Register], new_position: int
    ) -> list[Register]:
        """For each register as it is before `position`, the one among the candidates that stands for it."""
        by_value: dict[Hashable, set[Register]] = {}
        by_maker: dict[Hashable, set[Register]] = {}
        by_user: dict[Hashable, set[Register]] = {}
        for candidate in candidates:
            evidence = self._evidence(self.new, candidate, new_position)
            by_value.setdefault(evidence.value, set()).add(candidate)
            by_maker.setdefault(evidence.made_by, set()).add(candidate)
            for use in evidence.used_by:
                by_user.setdefault(use, set()).add(candidate)

        found: dict[Register, Register] = {}
        for register in registers:
            evidence = self._evidence(self.old, register, position)
            same_value = by_value.get(evidence.value, set()) if evidence.value else set()
            same_maker = by_maker.get(evidence.made_by, set()) if evidence.made_by else set()
            same_user = {other for use in evidence.used_by for other in by_user.get(use, ())}
            is_mma_operand = any(_is_mma(use[0]) and use in by_user for use in evidence.used_by)
            is_mma_result = any(isinstance(made, tuple) and _is_mma(made[0]) for made in evidence.made_by)
            at = next(iter(self.old.kernel.definitions.reaching(register, position)), None)
            if not (same_value or is_mma_operand or (same_maker and (same_user or is_mma_result))):
                raise Mismatch(f"no register of the new build is known to hold what {register} holds", at)
            kinds = [kind for kind in (same_value, same_maker, same_user) if kind]
            agreed = list(set.intersection(*kinds))
            if len(agreed) != 1:
                names = " or ".join(sorted(map(str, agreed or set.union(*kinds)))[:4])
                why = "nothing tells them apart" if agreed else "one has its value, and another its use"
                raise Mismatch(f"{register} could be {names}: {why}", at)
            if agreed[0].bits != register.bits:
                raise Mismatch(f"{register} has {register.bits} bits, but is now {agreed[0]}, of {agreed[0].bits}", at)
            if agreed[0] in found:
                raise Mismatch(f"{found[agreed[0]]} and {register} are one register, {agreed[0]}, in the new build", at)
            found[agreed[0]] = register
        return list(found)

    def _evidence(self, flow: Dataflow, register: Register, position: int) -> _Evidence:
        def as_old(instruction: Instruction) -> Instruction:
            return self.partner.get(instruction, instruction) if flow is self.new else instruction

        made = (origin for origin in flow.origins(register, position) if isinstance(origin, tuple))
        old_names, new_names = self._exact
        names = new_names if flow is self.new else old_names
        return _Evidence(
            names.of_register(register, position),
            frozenset((as_old(instruction), index) for instruction, index in made),
            frozenset((as_old(instruction), slot) for instruction, slot in flow.uses(register, position)),
        )

    def _pair_mma(self) -> None:
        # By all that leads to them; then by what leads to them since the mma before; then by their places.
        for given, only_unique in ((lambda _: None, False), (lambda i: "an mma" if _is_mma(i) else None, True)):
            if all(mma in self.partner for mma in self._mmas[0]):
                return
            self._pair_equal([names.of_instruction for names in self._names(given)], of_mma=True, unique=only_unique)
        old_runs = self._unpaired_runs(self._mmas[0])
        new_runs = self._unpaired_runs(self._mmas[1])
        for (before, after), run in old_runs.items():
            others = new_runs.get((before and self.partner[before], after and self.partner[after]), [])
            if _wiring(self.old, run) == _wiring(self.new, others):
                self._pair(run, others)

    def _pair_whatever_the_addresses(self) -> None:
        """Address arithmetic is what compilers most often change. Like loads between two mma pair up in order."""
        blind = self._names(self._mma_name, addresses=False)
        placed = []
        for flow, names in zip((self.old, self.new), blind, strict=True):
            keys = {}
            last_mma = None
            for instruction in flow.kernel.body.instructions:
                last_mma = self._mma_name(instruction) or last_mma
                if instruction in names.of_instruction:
                    keys[instruction] = (last_mma, names.of_instruction[instruction])
            placed.append(keys)
        self._pair_equal(placed)
        self._pair_equal([names.of_instruction for names in blind], unique=True)

    def _pair_equal(
        self, sides: Sequence[Mapping[Instruction, Hashable]], *, of_mma: bool = False, unique: bool = False
    ) -> None:
        """Instructions of one name pair up in order, if both builds have as many."""
        groups: dict[Hashable, tuple[list[Instruction], list[Instruction]]] = {}
        for side, names in enumerate(sides):
            for instruction in sorted(names, key=lambda instruction: instruction.position):
                if instruction not in self.partner and _is_mma(instruction) == of_mma:
                    groups.setdefault(names[instruction], ([], []))[side].append(instruction)
        for olds, news in groups.values():
            if len(olds) == len(news) and (len(olds) == 1 or not unique):
                self._pair(olds, news)

    def _pair(self, olds: list[Instruction], news: list[Instruction]) -> None:
        self.partner.update(zip([*olds, *news], [*news, *olds], strict=True))

    def _names(self, given: Callable[[Instruction], Hashable | None], addresses: bool = True) -> list[ValueNames]:
        return [ValueNames(flow, self._table, given, addresses=addresses) for flow in (self.old, self.new)]

    def _mma_name(self, instruction: Instruction) -> Hashable | None:
        is_named = _is_mma(instruction) and instruction in self.partner
        return frozenset((instruction, self.partner[instruction])) if is_named else None

    @cached_property
    def _mmas(self) -> list[list[Instruction]]:
        return [list(filter(_is_mma, flow.kernel.body.instructions)) for flow in (self.old, self.new)]

    def _unpaired_runs(
        self, mmas: list[Instruction]
    ) -> dict[tuple[Instruction | None, Instruction | None], list[Instruction]]:
        """By the paired mma on either side."""
        runs = {}
        for is_paired, group in groupby(range(len(mmas)), key=lambda index: mmas[index] in self.partner):
            if not is_paired:
                indices = list(group)
                first = indices[0]
                last = indices[-1]
                ends = (mmas[first - 1] if first else None, mmas[last + 1] if last + 1 < len(mmas) else None)
                runs[ends] = mmas[first : last + 1]
        return runs


def _wiring(flow: Dataflow, mmas: list[Instruction]) -> list[Hashable]:
    """Each mma's form, and which of its operands are results of the others or are shared with them."""
    numbers: dict[Hashable, int] = {}
    place = {mma: index for index, mma in enumerate(mmas)}

    def source(register: Register, mma: Instruction) -> Hashable:
        origins = flow.origins(register, mma.position)
        made = [origin for origin in origins if isinstance(origin, tuple)]
        chained = frozenset((place[maker], index) for maker, index in made if maker in place)
        return chained or (numbers.setdefault(origins, len(numbers)) if made else None)

    keys: list[Hashable] = []
    for mma in mmas:
        atoms = mma.atoms[mma.shape.written :]
        sources = [source(atom, mma) if isinstance(atom, Register) else None for atom in atoms]
        keys.append((mma.form, *sources))
    return keys


def _is_mma(instruction: Instruction) -> bool:
    return is_mma(instruction.shape.form)
