"""What the index says of a module, and the name of its file."""

import hashlib
import re

from splicer.extract.binaries import Found
from splicer.extract.index import IndexedEntry, IndexedModule
from splicer.ptx import Module, parse_module
from splicer.ptx.syntax import count_mma
from splicer.support.errors import Diagnostic, SpliceError
from splicer.support.source import Source

LONGEST_NAME = 128  # leaves half of Windows' 260 characters to the folder


def describe(number: int, found: Found) -> tuple[IndexedModule, Diagnostic | None]:
    """A module that does not parse is still worth having, so it gets a warning and no entries."""
    source = Source(found.data.decode("utf-8", "surrogateescape"), f"module {number}")
    warning = None
    try:
        module = parse_module(source)
    except SpliceError as error:
        module = Module(source)
        fault = error.diagnostic
        place = f" at line {fault.line}" if fault.line else ""
        warning = Diagnostic("unparsed", f"module {number} is indexed without entries{place}: {fault.message}")
    entries = tuple(IndexedEntry(entry.name, count_mma(entry.span.text)) for entry in module.entries)
    name = re.sub(r"[^\w]", "_", entries[0].name[:LONGEST_NAME], flags=re.ASCII) if entries else "no-entry"
    described = IndexedModule(
        number=number,
        file=f"{number:04}-{name}.ptx",
        sha256=hashlib.sha256(found.data).hexdigest(),
        bytes=len(found.data),
        member=found.member,
        packing=found.packing,
        version="{}.{}".format(*module.version),
        target=", ".join(module.target),
        entries=entries,
    )
    module.functions.clear()  # they point back at the module, and would keep its text until the collector runs
    return described, warning
