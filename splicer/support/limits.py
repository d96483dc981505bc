"""Limits on input, and on how much work can run at once.

Those on input are far above real use, so that a damaged file is refused before it costs time or memory.
"""

import os
from dataclasses import dataclass

from splicer.support.errors import SpliceError
from splicer.support.source import Span

MIB = 1 << 20
GIB = 1 << 30


@dataclass(frozen=True)
class Limit:
    what: str
    most: int

    def check(self, amount: int, span: Span | None = None, *, of: str = "") -> None:
        if amount > self.most:
            raise SpliceError(
                f"{of + ': ' if of else ''}{amount:,} {self.what}; the limit is {self.most:,}",
                span,
                code="limit",
                hint="real inputs stay far below this, so check that the file is whole and the number is meant",
            )


BINARY_BYTES = Limit("bytes in a binary", 4 * GIB)
TEXT_BYTES = Limit("bytes in a text file or an unpacked module", 512 * MIB)
UNPACKED_BYTES = Limit("bytes unpacked from one binary", 8 * GIB)
MODULES = Limit("modules in one binary", 20_000)
NESTING = Limit("levels of nesting", 256)
REGISTERS = Limit("registers in one declaration or list", 4_000_000)
VARIABLES = Limit("variables in one run that are not registers", 1024)
CALL_WORDS = Limit("words crossing one call", 8192)
GRID_BLOCKS = Limit("blocks in a grid", 1 << 24)
BLOCK_THREADS = Limit("threads in a block", 1024)
BUFFER_BYTES = Limit("bytes of buffers and images in one launch", 4 * GIB)
SHARED_BYTES = Limit("bytes of shared memory in a block", MIB)
ARGUMENT_BYTES = Limit("bytes of arguments in a capture", 64 << 10)
DUMP_FILES = Limit("files in a dump folder", 1_000_000)
PARAMETER_BYTES = Limit("bytes of parameters in an entry", MIB)
CONSTANT_BYTES = Limit("bytes of constant memory", 64 * MIB)
VARIABLE_BYTES = Limit("bytes of `.global` variables", 4 * GIB)
CODE_OBJECT_BYTES = Limit("bytes in a code object, with its variables", GIB)
MACHINE_CODE_BYTES = Limit("bytes of machine code in one kernel and its functions", 16 * MIB)
LOG_BYTES = Limit("bytes of live-outs from one block", 128 * MIB)
LOCAL_BYTES = Limit("bytes of local memory in a thread", MIB // 2)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
