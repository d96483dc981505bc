"""Reading an AMD code object: its loaded image, its symbols, and each kernel's descriptor and arguments."""

import io
import struct
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from splicer.support import limits
from splicer.support.errors import Inconclusive, SpliceError, suggest
from splicer.support.files import read_bytes
from splicer.support.gpus import GPU_NAMES, Gpu
from splicer.support.source import Span

_ELF_MAGIC = b"\x7fELF"
_METADATA_NOTE = 32
_ABSOLUTE = 3  # R_AMDGPU_ABS64
_RELATIVE = 13  # R_AMDGPU_RELATIVE64
_DESCRIPTOR = struct.Struct("<III4xq24xIIHH4x")
_WAVE32 = 1 << 10
_DYNAMIC_STACK = 1 << 11


@dataclass(frozen=True, eq=False)
class KernelArgument:
    """`kind` is the metadata's, such as by_value or hidden_block_count_x."""

    name: str
    kind: str
    offset: int
    size: int

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, eq=False)
class MachineKernel:
    """`resources` and `properties` are the descriptor's COMPUTE_PGM_RSRC1 and 2, and its kernel code properties."""

    name: str
    code: range  # addresses
    arguments: tuple[KernelArgument, ...]
    argument_bytes: int
    shared_bytes: int
    scratch_bytes: int
    resources: tuple[int, int]
    properties: int
    most_threads: int
    required_block: tuple[int, ...] | None

    @cached_property
    def parameter_offsets(self) -> dict[KernelArgument, int]:
        """Those that a launch gives."""
        return {argument: argument.offset for argument in self.arguments if not argument.kind.startswith("hidden_")}

    @property
    def flushes_f32(self) -> bool:
        """Whether it starts in a mode that drops f32 subnormals."""
        return self.resources[0] >> 16 & 3 != 3

    @property
    def has_dynamic_stack(self) -> bool:
        return bool(self.properties & _DYNAMIC_STACK)

    @property
    def vector_registers(self) -> int:
        return min(256, 8 * ((self.resources[0] & 63) + 1))


@dataclass(frozen=True, eq=False)
class CodeObject:
    """Addresses count from the start of `image`, which holds the segments as a loader lays them out."""

    name: str
    gpu: Gpu
    image: bytes = field(repr=False)
    kernels: Mapping[str, MachineKernel]
    functions: Mapping[str, range]  # those that are no kernels
    variables: Mapping[str, range]
    pointers: Mapping[int, int]  # words of 64 bits that hold an address, and that address
    file: bytes = field(default=b"", repr=False)  # as a runtime loads it

    def entry(self, name: str, *, named_at: Span | None = None) -> MachineKernel:
        if name not in self.kernels:
            raise SpliceError(f"{self.name} has no kernel `{name}`", named_at, hint=suggest(name, self.kernels))
        return self.kernels[name]

    def exported(self, name: str) -> int:
        """The first value of a 32-bit variable, or 0 if there is none."""
        place = self.variables.get(name, range(0))
        return int.from_bytes(self.image[place.start : place.stop][:4], "little")

    def words(self, code: range) -> tuple[int, ...]:
        return struct.unpack_from(f"<{len(code) // 4}I", self.image, code.start)


class _Damage(Exception):
    """Says what is wrong with the file."""


@dataclass(frozen=True)
class _ElfSymbol:
    name: str
    kind: str
    place: range


@dataclass
class _ElfParts:
    """All that is taken from the file, as plain values that are not yet checked."""

    segments: list[tuple[int, int, int, int]] = field(default_factory=list)  # offset, address, bytes stored and loaded
    symbols: list[_ElfSymbol] = field(default_factory=list)
    relocations: list[tuple[int, int, int | None]] = field(default_factory=list)  # kind, place, address if defined
    metadata: Any = None


def is_code_object(path: Path) -> bool:
    """True of any ELF file or file named so, since neither can be PTX."""
    if path.suffix.lower() == ".hsaco":
        return True
    with suppress(OSError, ValueError):  # whoever reads it says why that fails
        if path.is_file():
            with path.open("rb") as file:
                return file.read(len(_ELF_MAGIC)) == _ELF_MAGIC
    return False


def read_code_object(path: Path) -> CodeObject:
    return parse_code_object(read_bytes(path, limits.CODE_OBJECT_BYTES), str(path))


def parse_code_object(data: bytes, name: str) -> CodeObject:
    try:
        parts = _take_apart(data)
        gpu = _gpu(name, parts.metadata)
        image = _image(name, data, parts)
        symbols = [symbol for symbol in parts.symbols if symbol.kind in ("STT_FUNC", "STT_OBJECT")]
        for symbol in symbols:
            if symbol.place.stop > len(image):
                raise _Damage(f"its symbol {symbol.name!r:.60} lies outside its segments")
        places = {symbol.name: symbol.place for symbol in symbols}
        kernels = [_kernel(name, item, places, image) for item in _get(parts.metadata, "amdhsa.kernels", list)]
        functions = {}
        variables = {}
        for symbol in symbols:
            if symbol.kind == "STT_OBJECT" and not symbol.name.endswith(".kd"):
                variables[symbol.name] = symbol.place
            elif symbol.kind == "STT_FUNC" and all(symbol.place.start != kernel.code.start for kernel in kernels):
                functions[symbol.name] = _code(symbol.name, symbol.place)
        pointers = _pointers(parts, len(image))
    except _Damage as damage:
        hint = "give the .hsaco that a build wrote, or build it again"
        raise SpliceError(f"{name} is no whole AMD code object: {damage}", code="bad-object", hint=hint) from None
    by_name = {kernel.name: kernel for kernel in kernels}
    return CodeObject(name, gpu, image, by_name, functions, variables, pointers, data)


def _take_apart(data: bytes) -> _ElfParts:
    import msgpack
    from elftools.common.exceptions import ELFError
    from elftools.construct import ConstructError

    try:
        parts = _elf_parts(data)
        parts.metadata = msgpack.unpackb(parts.metadata)
    # Neither library checks its input, so a damaged number surfaces as whatever using it raises.
    except (ELFError, ConstructError, ValueError, OverflowError, TypeError, AssertionError, struct.error) as error:
        raise _Damage(f"it is cut off or damaged ({str(error) or type(error).__name__:.80})") from None
    return parts


def _elf_parts(data: bytes) -> _ElfParts:
    from elftools.elf.elffile import ELFFile
    from elftools.elf.relocation import RelocationSection
    from elftools.elf.sections import NoteSection, SymbolTableSection

    elf: Any = ELFFile(io.BytesIO(data))
    if elf["e_machine"] != "EM_AMDGPU" or elf.elfclass != 64 or not elf.little_endian:
        raise _Damage("it is for another kind of processor")
    if elf["e_type"] != "ET_DYN":
        raise _Damage("it has not been linked")
    parts = _ElfParts()
    for segment in elf.iter_segments("PT_LOAD"):
        parts.segments.append((segment["p_offset"], segment["p_vaddr"], segment["p_filesz"], segment["p_memsz"]))
    for section in elf.iter_sections():
        if section["sh_type"] != "SHT_NOBITS" and section["sh_offset"] + section["sh_size"] > len(data):
            raise _Damage("a section lies past its end")
        if isinstance(section, SymbolTableSection):
            for symbol in section.iter_symbols():
                if isinstance(symbol["st_shndx"], int):
                    place = range(symbol["st_value"], symbol["st_value"] + symbol["st_size"])
                    parts.symbols.append(_ElfSymbol(symbol.name, symbol["st_info"]["type"], place))
        elif isinstance(section, RelocationSection):
            parts.relocations += [_relocation(elf, section, entry) for entry in section.iter_relocations()]
        elif isinstance(section, NoteSection):
            for note in section.iter_notes():
                if note["n_name"] == "AMDGPU" and note["n_type"] in (_METADATA_NOTE, "NT_AMDGPU_METADATA"):
                    parts.metadata = note["n_descdata"]
    if parts.metadata is None:
        raise _Damage("it has no metadata")
    return parts


def _relocation(elf: Any, section: Any, entry: Any) -> tuple[int, int, int | None]:
    address = entry["r_addend"] if entry.is_RELA() else None
    if entry["r_info_sym"] and address is not None:
        symbol = elf.get_section(section["sh_link"], ("SHT_DYNSYM", "SHT_SYMTAB")).get_symbol(entry["r_info_sym"])
        address = address + symbol["st_value"] if isinstance(symbol["st_shndx"], int) else None
    return entry["r_info_type"], entry["r_offset"], address


def _get(table: Any, key: str, kind: type, default: Any = None) -> Any:
    value = table.get(key, default) if isinstance(table, dict) else None
    if not isinstance(value, kind) or (isinstance(value, int) and value < 0):
        raise _Damage(f"its metadata has no proper `{key}`")
    return value


def _gpu(name: str, metadata: Any) -> Gpu:
    target = _get(metadata, "amdhsa.target", str).rpartition("--")[2].partition(":")[0]
    if target not in GPU_NAMES:
        raise Inconclusive(f"{name} is for {target!r:.40}", hint="only gfx11 and gfx12 code objects can be run")
    return Gpu.named(target)


def _image(name: str, data: bytes, parts: _ElfParts) -> bytes:
    size = max((address + loaded for _, address, _, loaded in parts.segments), default=0)
    limits.CODE_OBJECT_BYTES.check(size, of=name)
    image = bytearray(size)
    for offset, address, stored, loaded in parts.segments:
        if stored > loaded or offset + stored > len(data):
            raise _Damage("a segment lies past its end")
        image[address : address + stored] = data[offset : offset + stored]
    return bytes(image)


def _pointers(parts: _ElfParts, image_bytes: int) -> dict[int, int]:
    pointers = {}
    for kind, place, address in parts.relocations:
        if kind not in (_ABSOLUTE, _RELATIVE) or address is None or place + 8 > image_bytes:
            raise _Damage(f"the relocation at {place:#x} needs something from outside it")
        pointers[place] = address
    return pointers


def _code(name: str, place: range) -> range:
    if place.start % 4 or place.stop % 4 or place.stop - place.start > limits.MACHINE_CODE_BYTES.most:
        raise _Damage(f"{name!r:.60} has no proper place")
    return place


def _kernel(file: str, described: Any, places: Mapping[str, range], image: bytes) -> MachineKernel:
    name = _get(described, ".name", str)
    symbol = _get(described, ".symbol", str)
    descriptor = places.get(symbol, range(0))
    code = places.get(symbol.removesuffix(".kd"), range(0))
    if len(descriptor) != _DESCRIPTOR.size or not code:
        raise _Damage(f"{name!r:.60} lacks its descriptor or its code")
    shared, scratch, size, entry, first, second, properties, preloads = _DESCRIPTOR.unpack_from(image, descriptor.start)
    if descriptor.start + entry != code.start or preloads:
        raise _Damage(f"the descriptor of {name!r:.60} does not fit its code")
    if not properties & _WAVE32:
        raise Inconclusive(f"`{name}` in {file} is for waves of 64 lanes", hint="compile it for wave32")
    limits.PARAMETER_BYTES.check(size, of=file)
    limits.LOCAL_BYTES.check(scratch, of=file)
    arguments = []
    for index, item in enumerate(_get(described, ".args", list, [])):
        label = _get(item, ".name", str, f"argument {index}")
        argument = KernelArgument(
            label, _get(item, ".value_kind", str), _get(item, ".offset", int), _get(item, ".size", int)
        )
        if argument.offset + argument.size > size:
            raise _Damage(f"an argument of {name!r:.60} lies past their end")
        arguments.append(argument)
    return MachineKernel(
        name,
        _code(name, code),
        tuple(arguments),
        size,
        shared,
        scratch,
        (first, second),
        properties,
        _get(described, ".max_flat_workgroup_size", int),
        tuple(_get(described, ".reqd_workgroup_size", list, [])) or None,
    )
