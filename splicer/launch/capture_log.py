"""The log of d4r's CUDA bridge, which alone says how each texture of a launch was sampled."""

import re
from bisect import bisect
from dataclasses import dataclass, field
from pathlib import Path

from splicer.support.errors import SpliceError
from splicer.support.files import read_source
from splicer.support.source import Span

# What stands before either is left open: on stderr the bridge adds its name, and Wine's own lines come between.
_EVENT = re.compile(r"cuTexObjectCreate (?P<fields>.*)|launch\[(?P<number>[0-9]{1,10})\] (?P<kernel>\S+)")
_FIELD = re.compile(r"\b(addr|filter|flags|result|object)=([0-9]{1,10},[0-9]{1,10}|0x[0-9a-fA-F]{1,16}|[0-9]{1,20})\b")


@dataclass(frozen=True)
class TextureCreation:
    """The numbers of a `CUDA_TEXTURE_DESC`. One that the line lacks is None."""

    address: tuple[int, ...] | None
    filter: int
    flags: int | None
    span: Span = field(compare=False)


@dataclass
class CaptureLog:
    creations: dict[int, list[TextureCreation]] = field(default_factory=dict)  # by handle, in order
    launches: dict[tuple[int, str], int] = field(default_factory=dict)  # a number and a kernel, to a place in the text
    problem: str | None = None  # why it was not read

    def creation(self, handle: int, number: int | None, kernel: str) -> TextureCreation | None:
        """Handles are reused, so the last creation before the launch holds. With no such place, all must agree."""
        creations = self.creations.get(handle, [])
        place = None if number is None else self.launches.get((number, kernel))
        if place is None:
            return creations[0] if len(set(creations)) == 1 else None
        earlier = bisect(creations, place, key=lambda creation: creation.span.start)
        return creations[earlier - 1] if earlier else None


def read_log(path: Path) -> CaptureLog:
    """The bridge appends to a log, and a second run replaces the first one's files. So a launch's last line counts."""
    try:
        source = read_source(path)
    except SpliceError as error:  # it may be another program's, and then must not spoil the capture
        return CaptureLog(problem=error.diagnostic.message)
    log = CaptureLog()
    for event in _EVENT.finditer(source.text):
        if event["kernel"]:
            log.launches[int(event["number"]), event["kernel"]] = event.start()
            continue
        fields = {name: _numbers(text) for name, text in _FIELD.findall(event["fields"])}
        if "object" not in fields or "filter" not in fields or fields.get("result", (0,)) != (0,):
            continue
        flags = fields["flags"][0] if "flags" in fields else None
        creation = TextureCreation(fields.get("addr"), fields["filter"][0], flags, Span(source, *event.span()))
        log.creations.setdefault(fields["object"][0], []).append(creation)
    return log


def _numbers(text: str) -> tuple[int, ...]:
    return tuple(int(word, 16 if word.startswith("0x") else 10) for word in text.split(","))
