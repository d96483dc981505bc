"""The records and constants that Python and the compiled code share. The C header is generated from these."""

import ctypes
from enum import IntEnum, IntFlag
from typing import Any

import numpy as np

from splicer.ptx.specials import CLOCK_STEP

SLOT = 128  # bytes in a slot: one word for each lane
SPARE_SLOTS = 8
NO_GUARD = 0xFFFFFFFF
REGION_SHIFT = 40  # regions lie far apart, so that a wild index does not land in another buffer
PARAM_START = 0x40000000  # where kernel parameters begin in their window; lower `.param` addresses are local
WAVE_REGISTERS = 384  # of machine code: 128 scalar ones, and then the vector ones

# The first four run in a strand's inner loop, and their order matters. The second line is for machine code alone.
OpKind = IntEnum(
    "OpKind",
    "PLAIN POLL SYNC ALIGNED JOIN BRANCH SWITCH CALL RETURN EXIT BARRIER TRAP "
    "SCALAR SKIP ALL_ACTIVE NEW_EXEC ISSUE WAIT SIGNAL",
)
Window = IntEnum("Window", "SHARED LOCAL PARAM CONST")
FaultKind = IntEnum(
    "FaultKind",
    "OUT_OF_BOUNDS MISALIGNED READ_ONLY BARRIER_SPLIT BARRIER_STUCK BARRIER_BYPASSED PARTIAL_WARP STEP_LIMIT TRAP "
    "BAD_BRANCH TOO_DEEP WMMA_HALVES BAD_HANDLE OUTSIDE_IMAGE IMAGE_MISALIGNED LOG_FULL NO_MEMORY "
    "BARRIER_COUNT BARRIER_TWICE NO_MBARRIER MBARRIER_COUNT TOO_MANY_MBARRIERS ARRIVALS_MISSING BYTES_MISSING "
    "BYTES_UNEXPECTED BULK_SIZE "
    "NOT_WAITED LDS_NOT_WAITED NOT_SIGNALLED BAD_JUMP BAD_DESCRIPTOR BAD_REGISTER",
)
WarningKind = IntEnum("WarningKind", "RACE UNSET_STORED UNSET_ADDRESS UNSET_BRANCH GLOBAL_RACE INACTIVE_LANE")
RaceKind = IntEnum("RaceKind", "READ WRITES", start=0)  # a read with a write, or two writes
Mark = IntEnum("Mark", {"BYTES": 15, "ATOMIC": 16, "RACED": 32})  # the bits of a claim; one for each byte of its word
Element = IntEnum("Element", "E4M3 E5M2 F16 BF16 TF32 F32 F64 S4 U4 S8 U8 S32 B1")
BarrierKind = IntEnum("BarrierKind", "SYNC ARRIVE BARE POPC AND OR")  # a bare one orders only what was fenced
AtomicKind = IntEnum("AtomicKind", "ADD AND OR XOR MIN MAX INC DEC CAS EXCH")
MbarrierFlag = IntFlag("MbarrierFlag", "RELEASES DROPS COMPLETES")
AccessFlag = IntFlag("AccessFlag", "WRITE SIGNED GLOBAL ATOMIC TRANSPOSED HOPPER UNALIGNED KEEPS_SUBNORMALS")
ProductFlag = IntFlag("ProductFlag", "HOPPER SATURATES GFX11 NATIVE_FP8 UPPER XOR")
PixelKind = IntEnum("PixelKind", "F U I UNORM SNORM")
Filter = IntEnum("Filter", "POINT LINEAR")
AddressMode = IntEnum("AddressMode", "CLAMP WRAP MIRROR BORDER")
TextureMode = IntEnum("TextureMode", "FETCH FETCH_LEVEL SAMPLE SAMPLE_HOPPER SAMPLE_ROCM GATHER GATHER_ROCM")
SurfaceMode = IntEnum("SurfaceMode", "TRAP CLAMP ZERO")
WaitCounter = IntEnum("WaitCounter", "LOAD SAMPLE LDS SCALAR", start=0)
IssueFlag = IntFlag("IssueFlag", "UNORDERED IN_LDS")
ExchangeFlag = IntFlag("ExchangeFlag", "READS_INACTIVE GIVES_ZERO")

_PREFIXES: dict[str, Any] = {
    "OP_": OpKind,
    "REGION_": Window,
    "FAULT_": FaultKind,
    "WARN_": WarningKind,
    "RACE_": RaceKind,
    "MARK_": Mark,
    "": Element,
    "BAR_": BarrierKind,
    "ATOMIC_": AtomicKind,
    "MBARRIER_": MbarrierFlag,
    "ACCESS_": AccessFlag,
    "PRODUCT_": ProductFlag,
    "PIXEL_": PixelKind,
    "FILTER_": Filter,
    "ADDRESS_": AddressMode,
    "TEXTURE_": TextureMode,
    "SURFACE_": SurfaceMode,
    "COUNTER_": WaitCounter,
    "ISSUE_": IssueFlag,
    "EXCHANGE_": ExchangeFlag,
}
CONSTANTS: dict[str, int] = {
    "SPARE_SLOTS": SPARE_SLOTS,
    "CLOCK_STEP": CLOCK_STEP,
    "NO_GUARD": NO_GUARD,
    "REGION_SHIFT": REGION_SHIFT,
    "PARAM_START": PARAM_START,
    "WARNING_KINDS": len(WarningKind),
    "COUNTERS": len(WaitCounter),
    "WAVE_REGISTERS": WAVE_REGISTERS,
}
for _prefix, _members in _PREFIXES.items():
    CONSTANTS.update({_prefix + member.name: member.value for member in _members})

RECORDS: dict[str, dict[str, str]] = {}
_TYPES: dict[str, Any] = {"u8": ctypes.c_uint8, "u16": ctypes.c_uint16, "u32": ctypes.c_uint32, "u64": ctypes.c_uint64}


def _record(name: str, /, **fields: str) -> Any:
    """A ctypes structure from C types. A pointer is an integer on the Python side."""
    layout = [(field, ctypes.c_size_t if kind.endswith("*") else _TYPES[kind]) for field, kind in fields.items()]
    RECORDS[name] = fields
    _TYPES[name] = type(name, (ctypes.Structure,), {"_fields_": layout})
    return _TYPES[name]


# `track` carries unset bits past `run`. `guard` is a slot, plus 1 if negated. `operands` indexes the job's operands.
Op = _record("Op", run="void *", track="void *", operands="u32", guard="u32", count="u32", kind="u16", outputs="u16")
Image = _record(
    "Image",
    data="u8 *",
    width="u32",
    height="u32",
    channels="u32",
    bits="u32",
    kind="u32",
    filter="u32",
    address="u32",
    is_normalized="u32",
)
Region = _record("Region", data="u8 *", image="const Image *", size="u64", start="u32", is_writable="u32")
# A fault or a warning. What `subject` and `detail` hold depends on the kind; see events.py.
Event = _record("Event", subject="u64", kind="u32", op="u32", block="u32", warp="u32", lane="u32", detail="u32")
Touch = _record("Touch", time="u32", op="u32", warp="u8", is_atomic="u8")
# Of one byte of shared memory. The last two are the barrier times at which its races were last counted.
History = _record("History", write="Touch", read="Touch", earlier_read="Touch", read_raced="u32", writes_raced="u32")
Claim = _record("Claim", block="u32", time="u16", warp="u8", marks="u8")  # `time` counts from the block's start
WordClaims = _record("WordClaims", write="Claim", read="Claim")  # of one word of global memory
Tally = _record("Tally", warps="u64", threads="u64", idle_warps="u64")  # a warp is idle if the guard stops every lane
# What all threads share.
Job = _record(
    "Job",
    ops="const Op *",
    operands="const u32 *",
    regions="const Region *",
    claims="WordClaims **",  # for each region; null where races are not looked for
    shared_races="u32 *",  # how often each byte raced, in each way
    is_backwards="u64",
    step_limit="u64",
    log_limit="u64",
    region_count="u32",
    grid_x="u32",
    grid_y="u32",
    threads="u32",
    warps="u32",
    slot_bytes="u32",
    local_bytes="u32",
    block_slots="u32",
    spare_slots="u32",
    exec_slot="u32",  # 0 unless this is machine code
)
# The blocks to run, from `next` up to `end`. Both index `chosen`, or the grid if that is null. A thread takes no
# further block once it has logged `enough` bytes.
Queue = _record("Queue", chosen="const u32 *", next="u64", end="u64", enough="u64")
# One thread's memory, which it uses for block after block.
Worker = _record(
    "Worker",
    state="void *",
    values="u8 *",
    unset="u8 *",
    shared="u8 *",
    shared_unset="u8 *",
    histories="History *",
    tallies="Tally *",
    warnings="Event *",
    log="u32 *",
    empty_log="void *",
    log_size="u64",
    log_used="u64",
    logged="u64",  # bytes, since the log was last read
    logged_by_block="u64",
    fault="Event",
)


def zeros(count: int, element: Any = np.uint8) -> Any:
    """An array aligned to a cache line, with room after it for a load that is wider than its last element."""
    size = count * np.dtype(element).itemsize
    raw = np.zeros(size + 128, np.uint8)
    return raw[-raw.ctypes.data % 64 :][:size].view(element)
