"""`probes.json`: all that is needed to find and read an oracle's payloads later, without its recipe or kernel."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from splicer.oracle.payload import ProbePayload
from splicer.plan.probes.place import Place
from splicer.plan.probes.records import PayloadLayout, Record
from splicer.plan.probes.stages import StageTile
from splicer.support import limits
from splicer.support.cache import digest
from splicer.support.errors import SpliceError
from splicer.support.file_names import PROBE_FILE
from splicer.support.files import read_source

SIDES = ("original", "spliced")
_FORMAT = 1


@dataclass(frozen=True)
class ProbeFile:
    """`settings` records what both builds were made with. `build_ids` is in the order of SIDES."""

    entry: str
    layout: PayloadLayout
    place: Place
    build_ids: tuple[int, int]
    settings: dict[str, object]

    def payload(self, side: int, data: NDArray[np.uint8], origin: str) -> ProbePayload:
        return ProbePayload(data, self.build_ids[side], origin, self.build_ids[1 - side])

    def text(self) -> str:
        content = json.dumps(asdict(self), default=lambda run: [run.start, run.stop, run.step])
        return f'{{"format": {_FORMAT}, "digest": "{digest(content)}", "probes": {content}}}\n'


def read_probe_file(folder: Path) -> ProbeFile:
    """`folder` is an oracle's output, or either build in it."""
    path = folder / PROBE_FILE if (folder / PROBE_FILE).exists() else folder / SIDES[0] / PROBE_FILE
    if not path.exists():
        raise SpliceError(f"{folder} has no {PROBE_FILE}", code="no-oracle", hint="name the `-o` of `splice oracle`")
    try:
        stored = json.loads(read_source(path).text)
        # A changed offset or id would have sound records judged against the wrong description.
        if stored["format"] != _FORMAT or stored["digest"] != digest(json.dumps(stored["probes"])):
            raise ValueError
        probes = _probe_file(stored["probes"])
        limits.BUFFER_BYTES.check(probes.layout.size, of=str(path))
    except (ValueError, TypeError, LookupError, RecursionError):
        message = f"{path} is damaged, edited, or from another release"
        raise SpliceError(message, code="bad-oracle", hint="run `splice oracle` again") from None
    return probes


def _record(stored: dict[str, Any]) -> Record:
    tiles = tuple(StageTile(**tile) for tile in stored["tiles"])
    values: dict[str, Any] = {**stored, "registers": tuple(stored["registers"]), "tiles": tiles}
    return Record(**values)


def _probe_file(stored: dict[str, Any]) -> ProbeFile:
    layout = stored["layout"]
    place = stored["place"]
    records = tuple(map(_record, layout["records"]))
    return ProbeFile(
        stored["entry"],
        PayloadLayout(
            records, tuple(layout["grid"]), tuple(layout["block"]), tuple(range(*run) for run in layout["blocks"])
        ),
        Place(**place | {"arguments": tuple(map(tuple, place["arguments"]))}),
        tuple(stored["build_ids"]),
        stored["settings"],
    )
