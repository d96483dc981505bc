"""The launches that a folder holds, by entry: those of a d4r capture, or else its launch files."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from splicer.launch.capture_folder import (
    REPLAY_NAME,
    TO_CAPTURE_LAUNCHES,
    CaptureFolder,
    replay_folders,
)
from splicer.launch.capture_manifest import read_manifest
from splicer.launch.model import NOT_CAPTURED, CapturedLaunch, Field, HasEntries, Launch
from splicer.launch.reader import read_launch
from splicer.launch.replay import Replay, read_replay
from splicer.support.errors import Diagnostic, SpliceError, some_of
from splicer.support.files import PathLike, list_folder
from splicer.support.tables import read_table


@dataclass(frozen=True)
class ListedLaunch:
    """`path`, a launch's folder or a launch file, serves wherever a launch is wanted. `capture` is None for a file."""

    entry: str
    path: Path
    capture: CaptureFolder | None = None

    @property
    def problem(self) -> Diagnostic | None:
        """Why it cannot serve, with how to do better as the hint. Whether it fits a kernel, only `load` can tell."""
        return self._read.diagnostic if isinstance(self._read, SpliceError) else None

    @property
    def outline(self) -> Launch:
        """Its grid, block and memory, for which no kernel is needed. A captured one has no `params` yet."""
        read = self._usable()
        return read.launch if isinstance(read, Replay) else read

    def first_parameter_field(self, offset: int) -> Field | None:
        read = self._usable()
        if isinstance(read, Replay):
            return read.fields.get(offset)
        return read.params[0].get(offset) if read.params else None

    def load(self, module: HasEntries) -> Launch:
        if self.problem and self.capture:
            module.entry(self.entry)  # that it is another kernel's launch matters more than its damage
        read = self._usable()
        if isinstance(read, Replay):
            return read.launch_of(module.entry(self.entry, named_at=read.launch.spans["entry"]))
        return read

    def _usable(self) -> Replay | Launch:
        if isinstance(self._read, SpliceError):
            raise SpliceError.because(self._read.diagnostics)
        return self._read

    @cached_property
    def _read(self) -> Replay | Launch | SpliceError:
        try:
            return read_replay(self.path, self.capture) if self.capture else read_launch(self.path)
        except SpliceError as error:
            return error


@dataclass
class Catalogue:
    """Each entry's launches are in the order in which they ran, or of their files' names."""

    folder: Path
    by_entry: dict[str, list[ListedLaunch]] = field(default_factory=dict)
    unreadable: list[Diagnostic] = field(default_factory=list)  # of what is too damaged to name its entry

    def load(self, module: HasEntries, entry: str | None = None) -> Launch:
        """The launch of `entry`, or of the module's only entry that has any. Its assumptions tell how it was chosen."""
        first = next(iter(self.by_entry.values()))[0]
        if first.path == self.folder:  # one launch was named, which like a file may serve a variant of its kernel
            return first.load(module)
        chosen = self.choose(entry or self._only_entry(module))
        launch = chosen.load(module)
        if not (remarks := tuple(self._remarks_on(chosen))):
            return launch
        captured = CapturedLaunch(**vars(launch))
        return replace(captured, assumptions=remarks + captured.assumptions)

    def choose(self, entry: str) -> ListedLaunch:
        """The last that can serve, as a run's first frame has no history and skips the code for it.

        If none can, it raises the last one's problem.
        """
        launches = self.by_entry.get(entry)
        if not launches:
            raise self.lacks(f"`{entry}`")
        problems = []
        for launch in reversed(launches):
            if launch.problem is None:
                return launch
            problems.append(launch.problem)
        raise SpliceError.because(problems[:1])

    def lacks(self, wanted: str) -> SpliceError:
        """The error for a kernel of which there is no launch."""
        is_capture = any(launches[0].capture for launches in self.by_entry.values())
        if not is_capture:
            hint = f"add a launch file for it, or {TO_CAPTURE_LAUNCHES}"
        else:
            hint = f"{TO_CAPTURE_LAUNCHES}, with no D4R_CUDA_REPLAY_DUMP_FILTER, in a preset that runs it"
            hint += "; d4r captures only launches whose arguments are one packed block"
        message = f"{self.folder} has no launch of {wanted}; it has {some_of(self.by_entry)}"
        error = SpliceError(message, code=NOT_CAPTURED, hint=hint)
        error.diagnostics += self.unreadable
        return error

    def add(self, launch: ListedLaunch) -> None:
        self.by_entry.setdefault(launch.entry, []).append(launch)

    def _only_entry(self, module: HasEntries) -> str:
        entries = []
        for entry in self.by_entry:
            with suppress(SpliceError):
                entries.append(module.entry(entry).name)
        if not entries:
            raise self.lacks("any entry of this module")
        if len(entries) > 1:
            message = f"{self.folder} has launches of {len(entries)} entries of this module"
            raise SpliceError(message, code="ambiguous-entry", hint=f"give --entry; choose from {some_of(entries)}")
        return entries[0]

    def _remarks_on(self, chosen: ListedLaunch) -> Iterator[str]:
        launches = self.by_entry[chosen.entry]
        if len(launches) > 1:
            yield f"{chosen.path.name} stands for the entry's {len(launches)} launches in {self.folder}"
        for later in launches[launches.index(chosen) + 1 :]:
            if later.problem:
                yield f"{later.path.name} is not needed; it cannot serve, as {later.problem.message}"


def find_launches(folder: PathLike, images: PathLike | None = None) -> Catalogue:
    """`folder` is a capture, its `replay/`, one launch of it, a launch file or a folder of them. `images` is a dump.

    Only names are read. A launch is examined when it is asked for, and its data when it runs.
    """
    catalogue = Catalogue(Path(folder))
    if catalogue.folder.is_file():
        _add_file(catalogue, catalogue.folder)
    elif replays := replay_folders(catalogue.folder):
        capture = CaptureFolder.around(replays[0], None if images is None else Path(images))
        for replay in replays:
            _add_replay(catalogue, replay, capture)
    else:
        for path in list_folder(catalogue.folder):
            if path.suffix.lower() == ".toml":
                _add_file(catalogue, path)
    if not catalogue.by_entry:
        if catalogue.unreadable:
            raise SpliceError.because(catalogue.unreadable)
        message = f"{folder} is no capture: it has no replay-* folder with a manifest.txt, and no launch file"
        raise SpliceError(message, code="bad-capture", hint=f"give a launch file, or {TO_CAPTURE_LAUNCHES}")
    return catalogue


def _add_replay(catalogue: Catalogue, replay: Path, capture: CaptureFolder) -> None:
    try:
        catalogue.add(ListedLaunch(read_manifest(replay).kernel, replay, capture))
    except SpliceError as error:
        if named := REPLAY_NAME.fullmatch(replay.resolve().name):
            catalogue.add(ListedLaunch(named["kernel"], replay, capture))
        else:
            catalogue.unreadable.append(error.diagnostic)


def _add_file(catalogue: Catalogue, path: Path) -> None:
    """Recipes may lie among the launch files. They name their entry inside a table."""
    try:
        entry = read_table(path).optional("entry", str)
    except SpliceError as error:
        catalogue.unreadable.append(error.diagnostic)
        return
    if entry is not None:
        catalogue.add(ListedLaunch(entry, path))
