"""The GPU behind stand_in.c. Like a card, it is given bytes and addresses, and knows no launch file."""

import ctypes
import io
import os
from collections import Counter
from dataclasses import replace

import numpy as np
from elftools.elf.elffile import ELFFile

from splicer.launch import Image, Launch, Scalar
from splicer.run import Fault, Options, parse_code_object
from splicer.run.cpu.abi import REGION_SHIFT
from splicer.run.cpu.memory import AddressSpace, NamedRegion, _image_region
from splicer.run.cpu.objects import SURFACE_OFFSET, image_objects
from splicer.run.rdna.device import _Dispatch

REFUSED = -1
FAULT = os.environ.get("STAND_IN_FAULT")
KERNEL_MS, PREP_MS = 2.0, 0.25

memory = AddressSpace([])
memory.add(NamedRegion("so that no address is the CPU run's", np.zeros(1, np.uint8)))
allocations = []
arrays = {}
loaded = {}
launches = Counter()


def load(data, architecture):
    code = parse_code_object(data, "the loaded object")
    if code.gpu.name != architecture.partition(":")[0]:
        return REFUSED
    image = np.frombuffer(code.image, np.uint8).copy()
    base = memory.add(NamedRegion("the code object", image))
    for place, address in code.pointers.items():
        image[place : place + 8] = np.array([base + address], "<u8").view(np.uint8)
    exported = {symbol.name for symbol in ELFFile(io.BytesIO(data)).get_section_by_name(".dynsym").iter_symbols()}
    loaded.update(code=code, base=base, exported=exported)
    return 0


def find_kernel(name):
    return 0 if name in loaded["code"].kernels else REFUSED


def variable_address(name):
    return loaded["base"] + loaded["code"].variables[name].start if name in loaded["exported"] else REFUSED


def variable_size(name):
    return len(loaded["code"].variables[name])


def allocate(size):
    allocations.append(np.full(size, 0xCD, np.uint8))
    return memory.add(NamedRegion(f"allocation {len(allocations)}", allocations[-1]))


def _bytes_at(address, size):
    region = memory.regions.get(address >> REGION_SHIFT)
    part = region.data[address % (1 << REGION_SHIFT) :][:size] if region else ()
    return part if len(part) == size else None


def upload(address, host, size):
    if (part := _bytes_at(address, size)) is None:
        return REFUSED
    ctypes.memmove(part.ctypes.data, host, size)
    return 0


def download(host, address, size):
    if (part := _bytes_at(address, size)) is None:
        return REFUSED
    ctypes.memmove(host, part.ctypes.data, size)
    return 0


def copy(to, source, size):
    target, part = _bytes_at(to, size), _bytes_at(source, size)
    if target is None or part is None:
        return REFUSED
    target[:] = part
    return 0


def allocate_array(bits, kind, width, height):
    """The executor looks for an image's objects in the region after its pixels."""
    channels = {(1, 0, 0, 0): "r", (1, 1, 0, 0): "rg", (1, 1, 1, 1): "rgba"}.get(tuple(each / bits[0] for each in bits))
    if channels is None:
        return REFUSED
    image = Image(width, height, f"{channels}{bits[0]}{kind}")
    pixels = allocate(image.size)
    arrays[pixels] = image
    memory.add(_objects(pixels, image))
    return pixels


def _objects(pixels, image):
    return _image_region(
        "an array", image, memory.regions[pixels >> REGION_SHIFT].data, image_objects(image, pixels, 0)
    )


def texture(pixels, is_scaled, is_linear, is_normalized, address):
    image = arrays[pixels]
    if is_scaled:
        image = replace(image, format=image.format[:-1] + {"u": "unorm", "i": "snorm"}[image.pixel.kind])
    filter_name = "linear" if is_linear and FAULT != "other-filter" else "point"
    image = replace(image, filter=filter_name, normalized=bool(is_normalized), address=address)
    region = (pixels >> REGION_SHIFT) + 1
    memory.regions[region] = _objects(pixels, image)
    return region << REGION_SHIFT


def surface(pixels, image_bytes):
    """After the image object, HIP keeps things of its own, where ZLUDA's object has other words."""
    handle = allocate(128)
    allocations[-1][:image_bytes] = image_objects(arrays[pixels], pixels, 0)[SURFACE_OFFSET:][:image_bytes]
    return handle


def launch(name, grid, block, shared, arguments):
    """Gives its time. The first launches are slow, as a cold card's are, and so is one later."""
    code = loaded["code"]
    launches[name] += 1
    params = []
    for argument, start in code.entry(name).parameter_offsets.items():
        params.append({at: Scalar("u8", arguments[start + at]) for at in range(argument.size)})
    is_prep = name.endswith("_prep")
    before = [allocation.copy() for allocation in allocations]
    if not (FAULT == "idle" or (FAULT == "no-prep" and is_prep)):
        try:
            given = Launch(name, grid, block, shared, params=tuple(params))
            _Dispatch(code, memory, loaded["base"], given, Options(gpu=code.gpu, threads=1)).run()
        except Fault:
            return REFUSED
    if not is_prep and (FAULT == "flip" or (FAULT == "late-flip" and launches[name] == 9)):
        _flip_a_written_bit(before)
    if launches[name] <= 3:
        return 500.0
    if launches[name] == 12:
        return 90.0
    return PREP_MS if is_prep else KERNEL_MS


def _flip_a_written_bit(before):
    for old, new in zip(before, allocations, strict=True):
        if (old != new).any():
            new[(old != new).argmax()] ^= 1
            return
