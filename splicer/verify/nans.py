"""NaNs that differ only in sign or payload: telling them from other bytes, and from what integer code makes of them.

Memory has no types, so both questions are answered by running the original again with watches. That happens only
after a difference has been found.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from splicer.analysis.calls import called_functions
from splicer.analysis.kernel import Kernel
from splicer.launch import Image, Launch
from splicer.numerics.formats import FORMATS, is_nan
from splicer.ptx import TYPE_BITS, Address, Instruction, Module, Register, is_float
from splicer.run import Fault, Options, Visits, Watch, begin
from splicer.verify.bit_patterns import elements, lanes_of
from splicer.verify.buffers import Bytes, MemoryContents, pieces
from splicer.verify.register_types import certain_float_type
from splicer.verify.together import PART_BYTES
from splicer.verify.verdict import Difference

TypedBytes = dict[str, NDArray[np.bool_]]  # for each type, the bytes that hold it

# What was stored to a byte is kept as a set of bits: one for each float type, and one for anything else.
_MARKS = {name: 2 << index for index, name in enumerate(FORMATS)}
_OTHER = 1
_CAUSE = "one possible cause is a NaN's sign or payload, which the sides need not share"
_CARRIES_BITS = frozenset(["mov", "selp", "shfl", "movmatrix", "st", "stmatrix", "sust", "mma", "wmma", "call"])


@dataclass(frozen=True)
class _WatchedStore:
    """`watch` sees the address's register, then the guard if there is one. `marks` has one for each byte."""

    watch: Watch
    offset: int
    is_negated: bool
    marks: Sequence[int]

    def addresses(self, visits: Visits) -> NDArray[np.int64]:
        lanes = lanes_of(visits.mask)
        if len(self.watch.registers) > 1:
            lanes &= (visits.values[:, 1] != 0) != self.is_negated
        return np.asarray(visits.values[:, 0][lanes].astype(np.int64) + self.offset)


@dataclass
class NanTracer:
    """`module` is the original."""

    module: Module
    launch: Launch
    options: Options
    type_of: Callable[[Kernel, Register, int], str | None] = certain_float_type  # of what a store stores

    @cached_property
    def _kernel(self) -> Kernel:
        return Kernel(self.module.entry(self.launch.entry))

    def with_nans_of(self, expected: MemoryContents, found: MemoryContents) -> MemoryContents:
        """`found`, with the original's bits wherever both hold a NaN in what is known to be a float."""
        suspects = [name for name in self.launch.memory if may_differ_in_nans(expected[name], found[name])]
        stored = self._stored_types([name for name in suspects if name in self.launch.buffers])
        aligned = dict(found)
        for name in suspects:
            item = self.launch.memory[name]
            if isinstance(item, Image) and item.pixel.kind == "f":
                stored[name] = np.full(item.size, _MARKS[f"f{item.pixel.bits}"], np.uint8)
            if name in stored:
                aligned[name] = found[name].copy()
                for type_name, mark in _MARKS.items():
                    for piece, pairs in _nan_pairs(expected[name], found[name], type_name):
                        is_float_there = (stored[name][piece].reshape(len(pairs), -1) == mark).all(axis=1)
                        taken = np.repeat(pairs & is_float_there, FORMATS[type_name].bits // 8)
                        np.copyto(aligned[name][piece], expected[name][piece], where=taken)
        return aligned

    def typed_bytes(self, names: Sequence[str]) -> dict[str, TypedBytes]:
        """For each of these buffers, the whole elements to which only one float type was stored."""
        typed: dict[str, TypedBytes] = {}
        for name, marks in self._stored_types(names).items():
            for type_name, mark in _MARKS.items():
                size = FORMATS[type_name].bits // 8
                whole = len(marks) // size * size
                where = np.zeros(len(marks), bool)
                where[:whole] = np.repeat((marks[:whole].reshape(-1, size) == mark).all(axis=1), size)
                if where.any():
                    typed.setdefault(name, {})[type_name] = where
        return typed

    def explained(self, difference: Difference) -> Difference:
        """With the likely cause, if integer code reads a NaN in its thread, or in any thread when that is unknown."""
        readers = dict(self._readers_of_bits())
        if not readers or not difference.is_numeric:
            return difference
        blocks = self.options.blocks if difference.block is None else [difference.block]
        options = replace(self.options, checks=False, global_races=False, blocks=blocks, watches=list(readers))
        with suppress(Fault):  # one block may not get far without the others
            run = begin(self.module, self.launch, options)
            while run.has_blocks_left:
                for visits in run.advance(PART_BYTES):
                    if _shows_nan(visits, readers[visits.watch], difference):
                        line = self._kernel.statements[visits.watch.position].span.line
                        cause = f"{_CAUSE}: line {line} reads the bits of a NaN in {visits.watch.registers[0]}"
                        return replace(difference, message=f"{difference.message}; {cause}")
        return difference

    def _readers_of_bits(self) -> Iterator[tuple[Watch, str]]:
        """Each place where a float is read as something else, with its type."""
        for instruction in self._kernel.body.instructions:
            form = instruction.form
            is_arithmetic = any(map(is_float, form.types)) and form.opcode != "copysign"
            if not is_arithmetic and form.opcode not in _CARRIES_BITS:
                for register in instruction.reads:
                    if type_name := certain_float_type(self._kernel, register, instruction.position):
                        yield Watch(instruction.position, (register,)), type_name

    def _stored_types(self, names: Sequence[str]) -> dict[str, Bytes]:
        """For each byte of these buffers, the marks of all that was stored there. Empty if a store could go unseen."""
        stores = self._stores() if names else []
        if all(set(store.marks) <= {_OTHER} for store in stores):
            return {}
        stored = {name: np.zeros(self.launch.buffers[name].size, np.uint8) for name in names}
        options = replace(self.options, checks=False, global_races=False, watches=[store.watch for store in stores])
        run = begin(self.module, self.launch, options)
        starts = run.buffer_addresses
        try:
            while run.has_blocks_left:
                for store, visits in zip(stores, run.advance(PART_BYTES), strict=True):
                    addresses = store.addresses(visits)
                    for name, marks in stored.items():
                        offsets = addresses - starts[name]
                        offsets = offsets[(offsets >= 0) & (offsets <= len(marks) - len(store.marks))]
                        marks[offsets[:, None] + np.arange(len(store.marks))] |= np.array(store.marks, np.uint8)
        except Fault:  # one block stores more than can be watched
            return {}
        return stored

    def _stores(self) -> list[_WatchedStore]:
        """Those that may reach a buffer. Only the entry can be watched, so there are none if a function has any."""
        instructions = self._kernel.body.instructions
        for function in called_functions(self.module, instructions):
            if any(map(_may_write_buffers, function.body.instructions)):
                return []
        stores = []
        for instruction in filter(_may_write_buffers, instructions):
            if instruction.form.opcode == "wmma":  # its lanes do not name their own addresses
                return []
            address = next(operand for operand in instruction.operands if isinstance(operand, Address))
            if isinstance(address.base, Register):
                watched = (address.base, instruction.guard) if instruction.guard else (address.base,)
                watch = Watch(instruction.position, watched)
                stores.append(_WatchedStore(watch, address.offset, instruction.negated, self._marks(instruction)))
        return stores

    def _marks(self, store: Instruction) -> list[int]:
        stored_type = store.form.types[0]
        bits = TYPE_BITS[stored_type]
        marks = []
        for value in store.operands[1 if store.form.opcode != "atom" else 2].leaves():
            type_name = None
            if store.form.opcode != "st":
                type_name = stored_type.removesuffix("x2")
            elif isinstance(value, Register):
                type_name = self.type_of(self._kernel, value, store.position)
            is_whole = type_name in FORMATS and FORMATS[type_name].bits <= bits
            marks += [_MARKS[str(type_name)] if is_whole else _OTHER] * (bits // 8)
        return marks


def with_any_nans_of(expected: Bytes, found: Bytes, type_names: Iterable[str]) -> Bytes:
    """`found`, with the original's bits wherever both hold a NaN of one of these types."""
    aligned = found.copy()
    for type_name in type_names:
        for piece, pairs in _nan_pairs(expected, found, type_name):
            np.copyto(aligned[piece], expected[piece], where=np.repeat(pairs, FORMATS[type_name].bits // 8))
    return aligned


def differ_in_nans_alone(expected: MemoryContents, found: MemoryContents, type_names: Iterable[str]) -> bool:
    """Whether all that differs is a NaN on both sides, as one of these types."""
    types = sorted(type_names)
    return all(np.array_equal(data, with_any_nans_of(data, found[name], types)) for name, data in expected.items())


def blames_nan(difference: Difference) -> bool:
    return _CAUSE in difference.message


def _may_write_buffers(instruction: Instruction) -> bool:
    form = instruction.form
    writes = form.opcode in ("st", "atom", "red") or (form.opcode == "wmma" and "store" in form)
    return writes and form.space not in ("shared", "local", "param")


def _nan_pairs(expected: Bytes, found: Bytes, type_name: str) -> Iterator[tuple[slice, NDArray[np.bool_]]]:
    """The pieces in which some element, read as this type, is one NaN here and another there, and which those are."""
    dtype = FORMATS[type_name].dtype
    for piece in pieces(len(expected) // dtype.itemsize * dtype.itemsize):
        left, right = expected[piece].view(dtype), found[piece].view(dtype)
        pairs = left != right
        if pairs.any():
            pairs &= is_nan(left, type_name) & is_nan(right, type_name)
        if pairs.any():
            yield piece, pairs


def may_differ_in_nans(expected: Bytes, found: Bytes) -> bool:
    if all(np.array_equal(expected[piece], found[piece]) for piece in pieces(len(expected))):
        return False
    return any(any(_nan_pairs(expected, found, type_name)) for type_name in FORMATS)


def _shows_nan(visits: Visits, type_name: str, difference: Difference) -> bool:
    lanes = lanes_of(visits.mask)
    if difference.warp is not None and difference.lane is not None:
        lanes &= (visits.warp == difference.warp)[:, None] & (np.arange(lanes.shape[1]) == difference.lane)
    codes = elements(visits.values[:, 0][lanes], visits.watch.registers[0].bits, type_name)
    return bool(is_nan(codes, type_name).any())
