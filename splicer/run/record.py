"""What `splice run` notes beside its files, so that they can later be paired with a dump of the same launch."""

import json
import zlib
from base64 import b64decode, b64encode
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from splicer.launch import Launch, Pointer, Scalar, Texture
from splicer.launch.contents import contents
from splicer.launch.model import CapturedLaunch, Launchable
from splicer.run.arguments import argument_fields
from splicer.run.interface import Outcome
from splicer.support import limits
from splicer.support.errors import SpliceError
from splicer.support.files import read_bytes

RUN_FILE = ".splice-run"


@dataclass(frozen=True)
class RunArgument:
    offset: int
    kind: str  # buffer, surface or texture, as in a dump's names
    name: str


@dataclass(frozen=True)
class RunRecord:
    entry: str
    number: int | None  # of a captured launch
    arguments: list[RunArgument]
    assumptions: list[str]
    has_written: bool
    # If only some blocks ran: for each buffer and surface a bit for each byte, set where the run changed it.
    changed: dict[str, str] | None = None

    def changed_bytes(self, name: str, size: int) -> NDArray[np.bool_] | None:
        if self.changed is None:
            return None
        try:
            bits = zlib.decompressobj().decompress(b64decode(self.changed[name]), size // 8 + 1)
        except (ValueError, LookupError, TypeError, zlib.error):
            raise _damaged(Path(RUN_FILE)) from None
        return np.unpackbits(np.frombuffer(bits, np.uint8), count=size).view(np.bool_)

    def to_text(self) -> str:
        return json.dumps(asdict(self), indent=1) + "\n"


def record_run(
    kernel: Launchable, launch: Launch, outcome: Outcome, assumptions: list[str], *, is_partial: bool
) -> RunRecord:
    arguments = []
    for offset, field in argument_fields(kernel, launch).items():
        if isinstance(field, Pointer):
            arguments.append(RunArgument(offset, "buffer", field.buffer))
        elif not isinstance(field, Scalar):
            arguments.append(RunArgument(offset, "texture" if isinstance(field, Texture) else "surface", field.image))

    def differs(name: str) -> NDArray[np.bool_]:
        return np.asarray(contents(launch.memory[name]) != outcome.memory[name])

    writable = {argument.name for argument in arguments if argument.kind != "texture"}
    cheapest_first = sorted(writable, key=lambda name: (bool(launch.memory[name].fills), name))
    has_written = any(differs(name).any() for name in cheapest_first)
    changed = {name: _as_text(differs(name)) for name in cheapest_first} if is_partial else None
    number = launch.number if isinstance(launch, CapturedLaunch) else None
    return RunRecord(launch.entry, number, arguments, assumptions, has_written, changed)


def read_run_record(folder: Path) -> RunRecord | None:
    """None for a folder that has none, as those of earlier versions do not."""
    path = folder / RUN_FILE
    if not path.exists():
        return None
    try:
        fields = json.loads(read_bytes(path, limits.TEXT_BYTES))
        arguments = [RunArgument(int(item["offset"]), item["kind"], str(item["name"])) for item in fields["arguments"]]
        number = None if fields["number"] is None else int(fields["number"])
        assumptions = list(map(str, fields["assumptions"]))
        return RunRecord(str(fields["entry"]), number, arguments, assumptions, fields["has_written"], fields["changed"])
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
        raise _damaged(path) from None


def _as_text(bits: NDArray[np.bool_]) -> str:
    return b64encode(zlib.compress(np.packbits(bits).tobytes(), 1)).decode()


def _damaged(path: Path) -> SpliceError:
    return SpliceError(f"{path} is not as `splice run` wrote it", hint="run the launch again")
