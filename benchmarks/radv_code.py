"""RADV's machine code for a stage, as a code object and a launch that our RDNA executor takes.

The executor has HSA's entry state and no buffer instructions, so four things are adapted. All arithmetic and LDS
traffic stay RADV's own words.

- The kernel's arguments are the descriptor set, and a few added instructions put their address where RADV expects it.
- A buffer descriptor starts with its address, so each buffer access becomes the global or scalar one of the same size.
- An image store of packed halves jumps to added code, which widens them and stores those.
- A barrier first waits for LDS, as the executor demands. RADV leaves that wait out, so this run cannot vouch for it.
"""

import re
import struct
from dataclasses import replace

import numpy as np

from splicer.launch import Buffer, Launch, Scalar
from splicer.launch.model import Pointer, Texture
from splicer.run import CodeObject
from splicer.run.cpu.abi import REGION_SHIFT
from splicer.run.cpu.memory import AddressSpace
from splicer.run.cpu.objects import SURFACE_OFFSET
from splicer.run.rdna.code_object import KernelArgument, MachineKernel

ARENA = "the arena"
THREADS = 128
SET_BYTES = 512
SPARE = 252  # the first of four vector registers that RADV leaves alone
SET_HIGH = 104  # a scalar one
NO_OFFSET = (124, 128)  # null, and the constant 0
NOP = 0xBF800000
LDS_WAITS = {11: 0xBF89FC07, 12: 0xBFC60000}
_LINE = re.compile(r"\s*(.*?)\s*; ((?:[0-9a-f]{8} ?)+)$")
_REPEAT = re.compile(r"\(then repeated (\d+) times\)")


def read_listing(listing):
    """Each instruction's text and words. The listing folds equal lines."""
    instructions = []
    for line in listing.splitlines():
        if found := _LINE.match(line):
            instructions.append((found[1], [int(word, 16) for word in found[2].split()]))
        elif found := _REPEAT.search(line):
            instructions += [instructions[-1]] * int(found[1])
    return instructions


def code_object(compiled, gpu):
    """Also the addresses that hold RADV's own code."""
    if compiled["VGPRs"] > SPARE:
        raise SystemExit("RADV's code leaves no spare registers")
    instructions = read_listing(compiled["Assembly"])
    words = _prologue(gpu.generation)
    own = range(len(words), len(words) + sum(len(encoded) for _, encoded in instructions))
    if 4 * len(own) != compiled["Code size"]:
        raise SystemExit("RADV's listing does not have all of its code")
    added = []
    for text, encoded in instructions:
        adapted = _adapted(text, encoded, gpu.generation)
        if len(adapted) != len(encoded):
            at = own.stop + len(added)
            added += [*adapted, _branch(at + len(adapted), len(words) + len(encoded))]
            adapted = [_branch(len(words), at), *[NOP] * (len(encoded) - 1)]
        words += adapted
    words += added
    kernel = MachineKernel(
        name="stage",
        code=range(4 * len(words)),
        arguments=(KernelArgument("set", "by_value", 0, SET_BYTES),),
        argument_bytes=SET_BYTES,
        shared_bytes=compiled["LDS size"],
        scratch_bytes=0,
        # 256 registers, f16 subnormals and DX10's clamp; three user registers, then the block's x and y.
        resources=(31 | 3 << 18 | 1 << 21, 3 << 1 | 3 << 7),
        properties=1 << 3 | 1 << 10,  # the arguments' address, and waves of 32
        most_threads=THREADS,
        required_block=None,
    )
    image = struct.pack(f"<{len(words)}I", *words)
    return CodeObject("RADV's code", gpu, image, {"stage": kernel}, {}, {}, {}), range(4 * own.start, 4 * own.stop)


def launch_of(bound, grid):
    """RADV gives a buffer 16 bytes of the set, a texture with its sampler 64, and a storage image 32."""
    buffers = {"the parameters": bound.parameters, "the weights": bound.weights, ARENA: bound.arena}
    # A CUDA format of 0 makes a snorm image convert for itself, as Vulkan's does.
    images = {each.name: replace(each.image, cuda_format=0) for each in bound.images}
    launch = Launch(
        "stage", grid, (THREADS, 1, 1), 0, {name: Buffer.of(data) for name, data in buffers.items()}, images
    )
    memory = AddressSpace([launch])
    descriptors = b"".join(struct.pack("<2Q", memory.value_of(Pointer(name)), 0) for name in buffers).ljust(64, b"\0")
    for each in bound.images:
        objects = memory.regions[memory.value_of(Texture(each.name)) >> REGION_SHIFT].data.tobytes()
        descriptors += objects[SURFACE_OFFSET:][:32] if each.is_storage else objects[:64]
    fields = {4 * index: Scalar("u32", int(word)) for index, word in enumerate(np.frombuffer(descriptors, "<u4"))}
    return replace(launch, params=(fields,))


def _prologue(generation):
    words = [_scalar_move(SET_HIGH, 1), _scalar_move(2, 0)]
    if generation == 11:  # s5 has the wave's number from bit 20: v_readfirstlane_b32 s5, v0, then s_lshl_b32 by 15
        words += [0x7E0A0500, 0x84058F05]
    return words


def _scalar_move(to, source):
    return 0xBE800000 | to << 16 | source


def _branch(at, to):
    return 0xBFA00000 | (to - at - 1) & 0xFFFF


def _adapted(text, words, generation):
    if found := re.fullmatch(r"s_movk_i32 s(\d+), 0x8000", text):  # the upper half of the set's address
        return [_scalar_move(int(found[1]), SET_HIGH)]
    if text.startswith("s_barrier") and "wait" not in text:
        return [LDS_WAITS[generation], *words]
    if text.startswith("s_buffer_load"):
        return [words[0] - (8 << 18 if generation == 11 else 16 << 13), *words[1:]]
    if text.startswith(("buffer_load", "buffer_store")):
        return _as_global(words, generation, is_store="store" in text, has_address="offen" in text)
    if text.startswith("image_store") and " d16" in text:
        return _widened_store(words, generation)
    return words


def _as_global(words, generation, *, is_store, has_address):
    if generation == 11:
        address = words[1] & 255
        data = words[1] >> 8 & 255
        descriptor = 4 * (words[1] >> 16 & 31)
        offset = words[1] >> 24
    else:
        address = words[2] & 255
        data = words[1] & 255
        descriptor = words[1] >> 9 & 127
        offset = words[0] & 127
    before = []
    if not has_address:
        before = [0x7E000200 | SPARE << 17 | (128 if offset in NO_OFFSET else offset)]  # v_mov_b32
    elif offset not in NO_OFFSET:
        before = [0x4A000000 | SPARE << 17 | address << 9 | offset]  # v_add_nc_u32
    if before:
        address = SPARE
    if generation == 11:
        second = address | descriptor << 16 | data << (8 if is_store else 24)
        return [*before, 0xDC020000 | words[0] & 0x03FC0FFF, second]
    first = 0xEE000000 | words[0] & 0x3FC000 | descriptor
    return [*before, first, data << (23 if is_store else 0), words[2] & ~255 | address]


def _widened_store(words, generation):
    shift = 8 if generation == 11 else 0
    packed = words[1] >> shift & 255
    widening = []
    for channel in range(4):  # v_cvt_f32_f16, from a register's lower half or its upper
        widening += [0xD58B0000 | channel % 2 << 11 | SPARE + channel, 256 + packed + channel // 2]
    d16 = 1 << (17 if generation == 11 else 5)
    return [*widening, words[0] & ~d16, words[1] & ~(255 << shift) | SPARE << shift, *words[2:]]
