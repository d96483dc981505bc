"""Comparing paired files byte for byte, a piece at a time, since a few frames take gigabytes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from splicer.numerics.formats import FORMATS
from splicer.oracle.dump_pairs import Pairing
from splicer.support import limits
from splicer.support.errors import Diagnostic, SpliceError
from splicer.verify.bit_patterns import contrast, hexadecimal, ulps_apart
from splicer.verify.verdict import DIFFERENT, IDENTICAL, Difference, Verdict

MISSING = "missing"
DAMAGED = "damaged"
_PIECE = 8 * limits.MIB


@dataclass(frozen=True)
class FileComparison:
    name: str
    paths: tuple[Path | None, Path | None]
    status: str
    differing: int = 0  # bytes
    offset: int | None = None

    def to_json(self) -> dict[str, object]:
        paths = [path and str(path) for path in self.paths]
        return {
            "name": self.name,
            "paths": paths,
            "status": self.status,
            "differing": self.differing,
            "offset": self.offset,
        }


def compare_files(verdict: Verdict, pairing: Pairing, skipped: range = range(0)) -> FileComparison:
    """Bytes in `skipped` are left out: probes wrote them."""
    name = pairing.name
    first, second = pairing.paths
    if first is None or second is None:
        message = f"{first or second} has no counterpart in the {'second' if first else 'first'} dump"
        verdict.doubts.append(Diagnostic("missing-file", message, hint="dump the same launches in both runs"))
        return FileComparison(name, pairing.paths, MISSING)
    sizes = _size(first), _size(second)
    if sizes[0] != sizes[1]:
        message = f"{first} has {sizes[0]:,} bytes, but {second} has {sizes[1]:,}"
        verdict.differences.append(Difference("length", message, buffer=name, offset=min(sizes)))
        return FileComparison(name, pairing.paths, DIFFERENT, abs(sizes[0] - sizes[1]), min(sizes))
    if pairing.damage:
        verdict.doubts.append(Diagnostic("damaged-file", pairing.damage, hint="dump the launch again"))
        return FileComparison(name, pairing.paths, DAMAGED)

    count = 0
    offset = None
    for start, length in _pieces(sizes[0], skipped):
        differs = read_part(first, start, length) != read_part(second, start, length)
        verdict.memory_bytes += length
        count += int(np.count_nonzero(differs))
        offset = start + int(differs.argmax()) if count and offset is None else offset
    if offset is not None:
        element = element_at(pairing, offset)
        values = [read_part(path, element.start, len(element)) for path in (first, second)]
        verdict.differences.append(difference_in(pairing, values, offset, count))
    return FileComparison(name, pairing.paths, DIFFERENT if count else IDENTICAL, count, offset)


def read_part(path: Path, start: int, length: int) -> NDArray[np.uint8]:
    """Fewer bytes, if the file ends first."""
    size = _size(path)
    try:
        with path.open("rb") as file:
            file.seek(min(start, size))
            return np.frombuffer(file.read(min(length, size)), np.uint8)
    except OSError as error:
        raise SpliceError(f"cannot read {path}: {error.strerror}", code="unreadable", hint="check the path") from None


def _size(path: Path) -> int:
    size = path.stat().st_size
    limits.BUFFER_BYTES.check(size, of=str(path))
    return size


def _pieces(size: int, skipped: range) -> Iterator[tuple[int, int]]:
    for start, end in ((0, min(size, skipped.start)), (skipped.stop, size)):
        yield from ((at, min(_PIECE, end - at)) for at in range(start, end, _PIECE))


def element_at(pairing: Pairing, offset: int) -> range:
    """The bytes of the value that holds this one."""
    size = FORMATS[pairing.type].bits // 8 if pairing.type else 1
    start = offset - offset % size
    return range(start, start + size)


def difference_in(pairing: Pairing, values: Sequence[NDArray[np.uint8]], offset: int, count: int) -> Difference:
    """`values` are each side's bytes of the element at `offset`."""
    element = element_at(pairing, offset)
    start = element.start
    bits = 8 * len(element)
    expected, found = (int.from_bytes(value.tobytes(), "little") for value in values)
    return Difference(
        "memory",
        f"`{pairing.name}` holds {contrast(expected, found, bits, pairing.type)}, at byte {start:,}; "
        f"{count:,} bytes differ",
        buffer=pairing.name,
        offset=offset,
        expected=hexadecimal(expected, bits),
        found=hexadecimal(found, bits),
        ulps=ulps_apart(expected, found, bits, pairing.type),
        count=count,
    )
