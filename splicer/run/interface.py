"""What a run is asked for and what it gives back, whichever device it is on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from splicer.ptx import Register
from splicer.recipe.template import TemplateSpec
from splicer.support.errors import Diagnostic, Refused
from splicer.support.gpus import Gpu

NUMERICS = ("amd", "hopper")
DEFAULT_DEVICE = "cpu"
DEFAULT_STEP_LIMIT = 100_000_000


@dataclass(frozen=True)
class ComputeShader:
    """A stage of d4r's Vulkan engine. It takes its layer's own launch, which is then bound as the engine binds it."""

    name: str
    spirv: bytes = field(repr=False)
    template: TemplateSpec
    gpu: Gpu  # that its weights are packed for


@dataclass(eq=False, slots=True)
class RegisterHalf(Register):
    """A watch holds 64 bits of each register, so it sees one of 128 as two of these."""

    whole: Register
    is_upper: bool

    @classmethod
    def of(cls, whole: Register, *, is_upper: bool) -> "RegisterHalf":
        name = f"{whole}.{'hi' if is_upper else 'lo'}"
        return cls(name, "b64", whole.index, whole.declared_at, whole, is_upper)


def whole_of(register: Register) -> Register:
    return register.whole if isinstance(register, RegisterHalf) else register


@dataclass(frozen=True)
class Watch:
    """Record these registers each time a warp is about to run the statement at `position` of the entry's body.

    The statement can be of any kind, and `len(statements)` is the body's end. A branch to a label fires the watches
    at that label and after it, but not those before it.
    """

    position: int
    registers: tuple[Register, ...]


@dataclass(frozen=True)
class Options:
    numerics: str = "amd"
    device: str = DEFAULT_DEVICE
    checks: bool = False  # the costly ones: races and unset values. Faults are always caught
    blocks: Sequence[int] | None = None  # run only these, numbered from 0 with x fastest
    step_limit: int = DEFAULT_STEP_LIMIT  # warp instructions in one block
    watches: Sequence[Watch] = ()
    count_statements: bool = False
    threads: int | None = None  # None uses every core
    is_backwards: bool = False  # the last block and the last warp go first
    straddles: bool = False  # each buffer lies across a multiple of 2^32, and does not start at one
    global_races: bool = False  # a check of its own, since it takes four times the memory that the kernel touches
    has_one_nan: bool = False  # machine code's arithmetic gives the NaN of `amd` numerics, and not the hardware's
    gpu: Gpu = field(default_factory=Gpu)  # under `amd` numerics, an mma rounds as this GPU's WMMA does


@dataclass(frozen=True)
class Visits:
    """What one watch saw: a row for each time a warp arrived, sorted by block, warp and visit."""

    watch: Watch
    block: NDArray[np.uint32]
    warp: NDArray[np.uint32]
    visit: NDArray[np.uint32]  # from 0, in each warp
    mask: NDArray[np.uint32]  # the active lanes
    values: NDArray[np.uint64]  # [row, register, lane], zero-extended; 0 in a lane that is not active
    unset: NDArray[np.uint32]  # [row, register]: the lanes whose value stems from an unset one. 0 without checks
    sequence: NDArray[np.uint32]  # like `visit`, but counted over all the watches

    def __len__(self) -> int:
        return len(self.block)

    def in_blocks(self, blocks: range) -> "Visits":
        rows = slice(*np.searchsorted(self.block, [blocks.start, blocks.stop]))
        return Visits(self.watch, *(getattr(self, column.name)[rows] for column in fields(self)[1:]))


@dataclass(frozen=True)
class Finding:
    """A warning from the checks, given once for each statement and kind however often it happened.

    Its code is `shared-race`, `global-race`, `unset-stored`, `unset-address`, `unset-branch` or `inactive-lane`.
    """

    diagnostic: Diagnostic
    function: str
    position: int  # of the statement in that function's body, or in machine code the address
    subject: str  # the buffer, image or shared array that was touched, or ""
    # Of a race: how often each place in the subject raced, as a read with a write and as two writes.
    races: NDArray[Any] | None = field(default=None, compare=False, repr=False)

    @property
    def identity(self) -> tuple[str, str]:
        """What stays the same when the code moves into another function or is compiled anew."""
        return self.diagnostic.code, self.subject


@dataclass(frozen=True)
class VariableBytes:
    initializer: bytes  # zeros followed it
    final: NDArray[np.uint8]

    @property
    def initial(self) -> NDArray[np.uint8]:
        return np.frombuffer(self.initializer.ljust(self.final.size, b"\0"), np.uint8)


@dataclass(frozen=True)
class Cost:
    """What machine code executed, summed over the waves that ran. Cycles are modelled, and no measure of time.

    A prep kernel counts in `prep_cycles` alone. Addresses are those of the code object's instructions.
    """

    instructions: int
    cycles: int
    wmma_cycles: int
    prep_cycles: int
    bytes_loaded: int
    runs_by_address: Mapping[int, int] = field(repr=False)
    cycles_by_address: Mapping[int, int] = field(repr=False)
    runs_by_opcode: Mapping[str, int] = field(repr=False)

    def __str__(self) -> str:
        cycles = f"{self.cycles:,} cycles ({self.wmma_cycles:,} in WMMA), {self.prep_cycles:,} more in prep"
        return f"{self.instructions:,} instructions, {cycles}, {self.bytes_loaded:,} bytes loaded"

    def to_json(self) -> dict[str, int]:
        return {item.name: getattr(self, item.name) for item in fields(self) if item.repr}


@dataclass(frozen=True)
class Outcome:
    memory: Mapping[str, NDArray[np.uint8]]  # the final bytes of every buffer and image
    warnings: Sequence[Finding] = ()
    visits: Sequence[Visits] = ()  # in the order of `Options.watches`
    warp_instructions: int = 0  # the counts are 0 on a GPU
    thread_instructions: int = 0
    # With `count_statements`: for each function that could be reached, how many warps ran each of its statements.
    statement_counts: Mapping[str, NDArray[np.uint64]] = field(default_factory=dict)
    seconds: float = 0.0  # of the kernels alone
    device: str = DEFAULT_DEVICE  # or the GPU's name
    places: Sequence[tuple[str, int]] = ()  # on the CPU, each array's name and address. Scopes may repeat a name
    # As `statement_counts`, but of the warps in which the statement's guard let some lane through.
    effective_counts: Mapping[str, NDArray[np.uint64]] = field(default_factory=dict)
    words_read: Mapping[str, NDArray[np.bool_]] = field(default_factory=dict)  # of each buffer, with `global_races`
    variables: Mapping[str, VariableBytes] | None = None  # the `.global` ones in use; None if the device cannot tell
    cost: Cost | None = None  # of machine code


class Fault(Refused):
    """The kernel did something that has no defined result.

    The code is `out-of-bounds`, `misaligned`, `barrier`, `step-limit`, `trap`, `partial-warp`, `wmma-halves`,
    `bad-handle`, `bad-branch`, `missing-wait`, `limit` if one block's watches see too much, or on a GPU `device-fault`.
    """

    default_code = "fault"
    block: tuple[int, int, int] | None = None
    warp: int | None = None
    lane: int | None = None
    function: str | None = None
    address: int | None = None  # of the instruction, in machine code
