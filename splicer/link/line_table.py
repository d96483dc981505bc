"""Which PTX line each machine instruction comes from.

The code is compiled a second time, with line tables, so that what ships never has any. Lifted source names a PTX line
after each statement, and the compiler is told to count by those.
"""

import re
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, replace

from splicer.analysis.uniformity import BlockShape
from splicer.emit.sources import BodySource, SourceOptions, body_source
from splicer.link.bodies import link_bodies
from splicer.link.debug_info import with_debug_info
from splicer.link.linked import Linked
from splicer.link.surviving import surviving_code, surviving_entry
from splicer.support.source import Source
from splicer.toolchain.codegen import MachineCode, commented_assembly

_PAST_HEADERS = 1 << 20  # added to a PTX line's number, which tells it from a header's
_NUMBERED = re.compile(r"(.*)  // (\d+)$")
_PLACE = re.compile(r":(\d+)(?::\d+)?(?= |$)")
_INSTRUCTION = re.compile(r"\t([a-z]\w+[^;]*)")


@dataclass(frozen=True)
class ListedInstruction:
    """`line` is the original PTX's, and None where no lifted statement is behind the instruction."""

    function: str
    text: str
    line: int | None


def list_shipped(linked: Linked, code: MachineCode) -> list[ListedInstruction]:
    """For a whole entry, whose code object was made from `code`."""
    if not any(cut.spec.is_generated for cut in linked.native_cuts):
        return _read(code.assembly)
    return _listed(linked, replace(code, bitcodes=(_numbered_bodies(linked), *code.bitcodes[1:])))


def list_surviving(linked: Linked, block: BlockShape) -> list[ListedInstruction]:
    """For what `compile_surviving` gives. A call site, and a hand-written body, count as the cut's first line."""
    entry = surviving_entry(linked, block)
    source = _numbered(body_source(entry, SourceOptions(linked.gpu, is_for_zluda=True)), _original_lines(linked))
    return _listed(linked, surviving_code(linked, entry, source, _numbered_bodies(linked)))


def _numbered_bodies(linked: Linked) -> bytes:
    """A helper's lines are those of a kernel of its own, so it counts as the line that calls it."""
    lifted = {cut.name for cut in linked.native_cuts if cut.spec.is_generated}
    if not lifted:
        return linked.bitcode
    bodies = [_numbered(body, int) if name in lifted else body for name, body in linked.bodies.items()]
    return link_bodies(bodies, linked.gpu, outline=linked.outlined)


def _numbered(body: BodySource, original_line: Callable[[int], int]) -> BodySource:
    assert isinstance(body.main, str)
    lines = []
    for text in body.files[body.main].split("\n"):
        found = _NUMBERED.match(text)
        lines += [f"#line {_PAST_HEADERS + original_line(int(found[2])) if found else 1}", text]
    return replace(body, files=body.files | {body.main: "\n".join(lines)}, has_line_table=True)


def _original_lines(linked: Linked) -> Callable[[int], int]:
    """From a line of the spliced PTX. One that an edit wrote stands for the line where that edit starts."""
    original = linked.plan.kernel.source
    spliced = Source(linked.spliced.text, "")
    edits = linked.spliced.edits
    starts = []
    ends = []
    growth = 0
    for edit in edits:
        starts.append(edit.start + growth)
        ends.append(starts[-1] + len(edit.written_in(original)))
        growth = ends[-1] - edit.end

    def original_line(line: int) -> int:
        offset = spliced.line_start(line) + len(spliced.line_text(line).rstrip()) - 1
        index = bisect_right(starts, offset) - 1
        if index < 0:
            return line
        edit = edits[index]
        return original.line_of(edit.start if offset < ends[index] else edit.end + offset - ends[index])

    return original_line


def _listed(linked: Linked, code: MachineCode) -> list[ListedInstruction]:
    return _read(commented_assembly(with_debug_info(code.kernel_ir), code.bitcodes, linked.gpu))


def _read(assembly: str) -> list[ListedInstruction]:
    """A `.loc` has a comment that lists its place, then each place where that was inlined."""
    listed = []
    function = ""
    line = None
    for text in assembly.partition(".amdgpu_metadata")[0].split("\n"):
        if text.startswith("\t.type\t") and ",@function" in text:
            function = text.removeprefix("\t.type\t").partition(",@function")[0].strip('"')
            line = None
        elif text.startswith("\t.loc\t"):
            numbers = (int(number) - _PAST_HEADERS for number in _PLACE.findall(text.partition(";")[2]))
            line = next((number for number in numbers if number > 0), line)  # glue goes with what it follows
        elif instruction := _INSTRUCTION.match(text):
            listed.append(ListedInstruction(function, instruction[1].strip(), line))
    return listed
