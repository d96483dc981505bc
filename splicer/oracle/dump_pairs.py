"""Dumps on disk, ours and d4r's: which file is which, and where a payload lies in them."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, zip_longest
from pathlib import Path

from splicer.launch.dump_files import DumpFile, binary_files, dump_file, launches_in
from splicer.plan.probes.place import Place
from splicer.support.errors import SpliceError


@dataclass(frozen=True)
class Pairing:
    """What two dumps hold of one buffer or image. `launch` counts its kernel's launches, from 0."""

    name: str
    paths: tuple[Path | None, Path | None]
    launch: int = 0
    type: str | None = None  # of an image's floats
    damage: str | None = None


@dataclass(frozen=True)
class Dump:
    """A folder that `splice run` wrote, or one of d4r's, which has `launches`."""

    path: Path
    launches: dict[str, list[list[DumpFile]]]
    others: dict[str, Path]

    @classmethod
    def read(cls, folder: Path, kernel: str = "") -> "Dump":
        """`kernel` keeps only the launches of kernels with that in their names."""
        files = binary_files(folder)
        launches = {name: found for name, found in launches_in(files).items() if kernel in name}
        others = {path.stem: path for path, size in files.items() if not dump_file(path, size)}
        return cls(folder, launches, {} if kernel else others)

    @property
    def is_run(self) -> bool:
        return bool(self.others) and not self.launches

    def of_entry(self, entry: str) -> "Dump":
        return (
            Dump(self.path, {entry: self.launches[entry]}, {})
            if entry in self.launches
            else Dump(self.path, {}, self.others)
        )

    def payload_places(self, place: Place) -> list[tuple[Path, int] | None]:
        """For each launch, the file that holds the place, and where in it."""
        if not self.launches:
            return [(self.others[place.buffer], place.start) if place.buffer in self.others else None]
        return [_find_place(files, place) for files in chain.from_iterable(self.launches.values())]


def pair_files(first: Dump, second: Dump) -> list[Pairing]:
    """In the order of the launches. Their numbers shift between runs, so a kernel's nth launch meets its nth."""
    for dump, other in ((first, second), (second, first)):
        if dump.launches and other.is_run:
            message = f"{dump.path} is a launch dump and {other.path} is not, so their files cannot be paired"
            raise SpliceError(message, hint="compare two folders of one kind, or two files")
    timed = []
    for kernel in first.launches | second.launches:
        for index, sides in enumerate(zip_longest(first.launches.get(kernel, []), second.launches.get(kernel, []))):
            left, right = (files or [] for files in sides)
            timed += [((left or right)[0].launch, _pairing(index, *pair)) for pair in _pair_launch(left, right)]
    plain = (Pairing(name, (first.others.get(name), second.others.get(name))) for name in first.others | second.others)
    return [*(pairing for _, pairing in sorted(timed, key=lambda item: item[0])), *plain]


def float_type(file: DumpFile) -> str | None:
    return {16: "f16", 32: "f32"}.get(file.format)


def _pair_launch(left: list[DumpFile], right: list[DumpFile]) -> Iterator[tuple[DumpFile | None, DumpFile | None]]:
    """An allocation is dumped once, under the first argument that points into it, which need not be the same one."""
    partners: dict[DumpFile, DumpFile] = {}
    for key in (
        lambda file: (file.argument, file.kind, file.shape, file.format, file.size),
        lambda file: file.size if file.kind == "buffer" else file.path,
        lambda file: (file.argument, file.kind, file.shape, file.format),
    ):
        free: dict[object, list[DumpFile]] = {}
        taken = set(partners.values())
        for file in reversed(right):
            if file not in taken:
                free.setdefault(key(file), []).append(file)
        for file in left:
            if file not in partners and free.get(key(file)):
                partners[file] = free[key(file)].pop()
    yield from ((file, partners.get(file)) for file in left)
    taken = set(partners.values())
    yield from ((None, file) for file in right if file not in taken)


def _pairing(index: int, left: DumpFile | None, right: DumpFile | None) -> Pairing:
    files = [file for file in (left, right) if file]
    arguments = "/".join(dict.fromkeys(f"arg{file.argument:03}" for file in files))
    file = files[0]
    return Pairing(
        f"{file.kernel} #{index} {arguments} {file.kind}",
        (left.path if left else None, right.path if right else None),
        index,
        float_type(file),
        next((file.damage for file in files if file.damage), None),
    )


def _find_place(files: list[DumpFile], place: Place) -> tuple[Path, int] | None:
    """The name says how far its argument points into the file, and the launch how far the place is from there."""
    buffers = {file.argument: file for file in files if file.kind == "buffer"}
    for argument, offset in sorted(place.arguments, key=lambda item: item[1] != place.start - place.offset):
        if argument in buffers:
            start = buffers[argument].offset + place.start - offset
            return (buffers[argument].path, start) if start >= 0 else None
    return None
