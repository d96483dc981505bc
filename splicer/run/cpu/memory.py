"""The address space that a sequence of launches shares. Addresses do not depend on the host, so runs repeat exactly."""

import ctypes
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from splicer.launch import Image, Launch, Pointer, Surface, Texture
from splicer.launch.contents import contents
from splicer.ptx import AddressItem, Immediate, Module, Variable, initial_values
from splicer.run.cpu import abi
from splicer.run.cpu.abi import REGION_SHIFT, Window
from splicer.run.cpu.callgraph import function_address
from splicer.run.cpu.objects import SURFACE_OFFSET, image_objects
from splicer.run.interface import VariableBytes
from splicer.support import limits
from splicer.support.errors import Inconclusive
from splicer.support.exhaustion import reporting_exhaustion


@dataclass
class NamedRegion:
    name: str
    data: NDArray[np.uint8]
    image: Any = None  # an abi.Image; `data` then holds the objects that its handles point to
    start: int = 0  # the low word of its first byte's address


def window_start(window: Window) -> int:
    return window << REGION_SHIFT


def aligned(offset: int, alignment: int) -> int:
    return -(-offset // alignment) * alignment


def _straddling_start(size: int) -> int:
    """With a multiple of 2^32 near the middle, and aligned as a GPU's allocations are."""
    return (1 << 32) - aligned(size // 2 + 1, 256)


class AddressSpace:
    """Each buffer and image is a region of its own, numbered after the four windows."""

    def __init__(self, launches: Iterable[Launch], *, straddles: bool = False) -> None:
        self.arrays: dict[str, NDArray[np.uint8]] = {}
        self.regions: dict[int, NamedRegion] = {}
        self._addresses: dict[str | Variable, int] = {}
        self._constants = bytearray(16)  # so that no constant has the address 0
        for launch in launches:
            for name, item in launch.memory.items():
                if name not in self.arrays:
                    data = self.arrays[name] = contents(item)
                    start = _straddling_start(item.size) if straddles and not isinstance(item, Image) else 0
                    self._addresses[name] = self.add(NamedRegion(name, data, start=start))
                    if isinstance(item, Image):
                        to = item.redirect
                        base = self._addresses[to.buffer] + to.offset if to else 0
                        objects = image_objects(item, self._addresses[name], base)
                        self._addresses[name] = self.add(_image_region(name, item, data, objects))

    def value_of(self, field: Pointer | Texture | Surface) -> int:
        if isinstance(field, Pointer):
            return self._addresses[field.buffer] + field.offset
        if isinstance(field, Surface):
            return self._addresses[field.image] + SURFACE_OFFSET
        return self._addresses[field.image]

    def table(self, parameters: bytes, shared_bytes: int, local_bytes: int) -> Any:
        """The regions as the compiled code reads them. The result keeps what it points to alive."""
        table: Any = (abi.Region * (len(Window) + 1 + len(self.regions)))()
        table.held = [np.frombuffer(data, np.uint8) for data in (parameters, bytes(self._constants))]
        table[Window.SHARED] = abi.Region(size=shared_bytes, is_writable=True)
        table[Window.LOCAL] = abi.Region(size=local_bytes, is_writable=True)
        table[Window.PARAM] = abi.Region(table.held[0].ctypes.data, size=len(parameters), start=abi.PARAM_START)
        table[Window.CONST] = abi.Region(table.held[1].ctypes.data, size=len(self._constants))
        for index, region in self.regions.items():
            image = ctypes.addressof(region.image) if region.image else 0
            table[index] = abi.Region(
                region.data.ctypes.data, image, region.data.size, region.start, is_writable=not image
            )
        return table

    def add(self, region: NamedRegion) -> int:
        index = len(Window) + 1 + len(self.regions)
        self.regions[index] = region
        return (index << REGION_SHIFT) + region.start


class Memory(AddressSpace):
    """With the variables of a PTX module. Each `.global` one is a region too."""

    def __init__(self, module: Module, launches: Iterable[Launch], *, straddles: bool = False) -> None:
        super().__init__(launches, straddles=straddles)
        self.module = module
        self.variable_bytes: dict[str, VariableBytes] = {}

    def address_of(self, variable: Variable) -> int:
        """The generic address of a `.global` or `.const` variable, which is set up when first named."""
        if variable in self._addresses:
            return self._addresses[variable]
        if variable.is_extern:
            raise Inconclusive(f"`{variable}` is defined in another module", variable.span, hint="define it here")
        if variable.space == "const":
            start = aligned(len(self._constants), variable.align)
            limits.CONSTANT_BYTES.check(start + variable.size, variable.span)
            self._constants += bytes(start + variable.size - len(self._constants))
            self._addresses[variable] = window_start(Window.CONST) + start
            data = self._initial_bytes(variable)
            self._constants[start : start + len(data)] = data
        else:
            limits.VARIABLE_BYTES.check(variable.size + sum(other.size for other in self.variables), variable.span)
            with reporting_exhaustion(f"for the {variable.size:,} bytes of `{variable}`"):
                region = NamedRegion(variable.name, np.zeros(variable.size, np.uint8))
            self._addresses[variable] = self.add(region)
            data = self._initial_bytes(variable)
            region.data[: len(data)] = np.frombuffer(data, np.uint8)
            self.variable_bytes[variable.name] = VariableBytes(data, region.data)
        return self._addresses[variable]

    @property
    def variables(self) -> dict[Variable, int]:
        """Those that have been named so far, with their addresses."""
        return {key: address for key, address in self._addresses.items() if isinstance(key, Variable)}

    def _initial_bytes(self, variable: Variable) -> bytes:
        size = variable.size // max(1, variable.count)
        items = initial_values(variable)[: variable.count]
        values = (
            item.bits(variable.type) if isinstance(item, Immediate) else self._address_in(item, variable)
            for item in items
        )
        return b"".join((value % (1 << 8 * size)).to_bytes(size, "little") for value in values)

    def _address_in(self, item: AddressItem, holder: Variable) -> int:
        if str(item.place.base) in self.module.functions:
            return function_address(self.module, str(item.place.base))
        target = self.module.variables.get(str(item.place.base))
        if target is None or target.space not in ("global", "const"):
            message = f"`{holder}` starts out with the address of `{item.place.base}`, which is no global or constant"
            raise Inconclusive(message, holder.span, hint="check that the module is whole")
        address = self.address_of(target) + item.place.offset
        return (address & item.mask) // (item.mask & -item.mask) if item.mask else address


def _image_region(name: str, image: Image, pixels: NDArray[np.uint8], objects: NDArray[np.uint8]) -> NamedRegion:
    pixel = image.pixel
    described = abi.Image(
        data=pixels.ctypes.data,
        width=image.width,
        height=image.height,
        channels=pixel.channels,
        bits=pixel.bits,
        kind=abi.PixelKind[pixel.kind.upper()],
        filter=abi.Filter[image.filter.upper()],
        address=abi.AddressMode[image.address.upper()],
        is_normalized=image.normalized,
    )
    return NamedRegion(name, objects, described)
