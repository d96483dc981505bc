"""Running a few lines of PTX."""

import numpy as np

from splicer.launch import Buffer, Launch, Pointer
from splicer.ptx import parse_module
from splicer.run import Options, execute
from splicer.support.source import Source
from tests.helpers import HEADER

# %t is the thread's number in the grid, `mine` the address of its word of the buffer, and `cell` of its word of `tile`.
_ENTRY = """.visible .entry k(.param .u64 data)
{
.reg .b32 %r<64>, %t, cell; .reg .b16 %h<4>; .reg .b64 %rd<8>, base, mine; .reg .pred %p<8>;
.shared .align 16 .b32 tile[256];
ld.param.u64 base, [data]; mov.u32 %t, %tid.x; mov.u32 cell, tile; mad.lo.u32 cell, %t, 4, cell;
{ .reg .b32 b, n; mov.u32 b, %ctaid.x; mov.u32 n, %ntid.x; mad.lo.u32 %t, b, n, %t; } mad.wide.u32 mine, %t, 4, base;
"""


def module_of(body, before=""):
    return parse_module(Source(f"{HEADER}{before}\n{_ENTRY}{body}\nret;\n}}\n", "k.ptx"))


def launch_of(threads=32, blocks=1, data=None, entry="k"):
    buffer = Buffer(4 * threads * blocks) if data is None else Buffer.of(np.asarray(data).tobytes())
    return Launch(entry, (blocks, 1, 1), (threads, 1, 1), buffers={"data": buffer}, params=({0: Pointer("data")},))


def run(body, before="", threads=32, blocks=1, data=None, **options):
    return execute(module_of(body, before), launch_of(threads, blocks, data), Options(**options))


def words(outcome):
    return outcome.memory["data"].view("<u4").tolist()


def marked(diagnostic):
    """Whether a diagnostic points at the line that ends in `// here`."""
    return diagnostic.span.source.line_text(diagnostic.line).endswith("// here")


def on_fragments(instruction, operands, results, before="", **options):
    """Runs `instruction` in one warp for each tile. `operands` is [tile, lane, word], read into %r0 and on.

    The results are those of %r40 and on.
    """
    tiles, _, count = operands.shape
    loads = "".join(f"ld.global.b32 %r{i}, [%rd0+{4 * i}];" for i in range(count))
    stores = "".join(f"st.global.b32 [%rd0+{4 * i}], %r{40 + i};" for i in range(results))
    body = f"mad.wide.u32 %rd0, %t, {4 * count}, base; {loads}\n{instruction}\n{stores}"
    outcome = run(body, before, blocks=tiles, data=operands.astype("<u4"), **options)
    return outcome.memory["data"].view("<u4").reshape(operands.shape)[..., :results].copy()


def registers(first, count):
    return "{" + ", ".join(f"%r{first + i}" for i in range(count)) + "}"
