"""Which one folder of kernels d4r's runtime serves, and so where a build can go without hiding another kernel."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from splicer.install.builds import FinishedBuild
from splicer.install.manifest import MANIFEST_FILE, NativeManifest
from splicer.support.errors import Refused
from splicer.support.file_names import CODE_OBJECT_SUFFIX
from splicer.support.files import read_bytes
from splicer.support.gpus import ELF_GPU_BYTE, GPU_NAMES, Gpu

ACCURACY_MARKER = "d4r-accuracy.txt"
_TOP = Path()
_ACCURACY = Path("accuracy")
_ANY_MODULE = "*"


@dataclass(frozen=True)
class KernelSet:
    """One folder. `listed` has its manifest's names and hashes, or is None if it has no manifest."""

    objects: frozenset[str] = frozenset()
    listed: frozenset[tuple[str, str]] | None = None
    is_accurate: bool = False

    @property
    def served(self) -> frozenset[tuple[str, str]]:
        return frozenset((name, _ANY_MODULE) for name in self.objects) if self.listed is None else self.listed


@dataclass(frozen=True)
class NativeFolder:
    """The sets, by their paths inside the folder. `has_targets` is whether any name at its top begins with gfx."""

    sets: Mapping[Path, KernelSet]
    has_targets: bool

    @classmethod
    def read(cls, root: Path) -> "NativeFolder":
        targets = list(root.glob("gfx*"))
        folders = [root, *targets, root / _ACCURACY, *(root / _ACCURACY).glob("gfx*")]
        return cls({folder.relative_to(root): _read_set(folder) for folder in folders}, bool(targets))

    def __getitem__(self, folder: Path) -> KernelSet:
        return self.sets.get(folder, KernelSet())

    def top(self, accuracy: bool) -> Path:
        return _ACCURACY if accuracy and not self[_TOP].is_accurate else _TOP

    def own_folder(self, gpu: Gpu, accuracy: bool) -> Path:
        return self.top(accuracy) / (f"{gpu.name}-fp8" if gpu.native_fp8 else gpu.name)

    def served_folder(self, gpu: Gpu, accuracy: bool) -> Path | None:
        """The first that has a manifest, or in accuracy mode a marker. Sets are never merged."""
        top = self.top(accuracy)
        for folder in (self.own_folder(gpu, accuracy), top / gpu.name, top):
            if self[folder].is_accurate if accuracy else self[folder].listed is not None:
                return folder
        return None if accuracy or self.has_targets else _TOP

    def is_served_unlisted(self, folder: Path) -> bool:
        """Whether its code objects are served by name alone, so that a new manifest would switch them off."""
        found = self[folder]
        is_served = found.is_accurate or (folder == _TOP and not self.has_targets)
        return is_served and found.listed is None and bool(found.objects)

    def holding(self, placed: Sequence[tuple[FinishedBuild, Path]]) -> "NativeFolder":
        """As it would be after an install."""
        sets = dict(self.sets)
        for build, folder in placed:
            found = sets.get(folder, KernelSet())
            if not self.is_served_unlisted(folder):
                found = replace(found, listed=(found.listed or frozenset()) | {(build.entry, build.module_hash)})
            sets[folder] = KernelSet(found.objects | {build.entry}, found.listed, found.is_accurate or build.accuracy)
        return NativeFolder(sets, self.has_targets or any(_is_target(folder) for _, folder in placed))


def choose_folders(builds: Sequence[FinishedBuild], native: NativeFolder, root: Path) -> list[Path]:
    """For each build, its target's own folder; or else the set that is served now, if that hides or displaces none."""
    own = [native.own_folder(build.gpu, build.accuracy) for build in builds]
    folders = list(own)
    for index, build in enumerate(builds):
        served = native.served_folder(build.gpu, build.accuracy)
        if served is None or not native[served].served:
            continue
        # d4r's Windows runtime reads only the top folder, so a flat set stays flat.
        is_flat = served == native.top(build.accuracy)
        if is_flat or served in _hidden(native, zip(builds, own, strict=True)):
            folders[index] = served
    placed = list(zip(builds, folders, strict=True))
    obstacles = (_obstacle(build, folder, placed, native, root) for build, folder in placed)
    obstacle = next(filter(None, obstacles), None)
    if obstacle is None and not _hidden(native, placed):
        return folders
    hidden = _hidden(native, zip(builds, own, strict=True))
    if not hidden:
        return own
    names = "; ".join(f"{', '.join(sorted(kernels))} in {root / folder}" for folder, kernels in hidden.items())
    message = f"d4r serves one folder, so a new one for these builds would hide {names}"
    raise Refused(
        f"{message}; and {obstacle}" if obstacle else message,
        code="hides-kernels",
        hint="give each target and FP8 mode a folder of its own, with a manifest and all of its kernels",
    )


def _hidden(before: NativeFolder, placed: Iterable[tuple[FinishedBuild, Path]]) -> dict[Path, set[str]]:
    """By folder, the kernels that some GPU in some mode is served now, and would not be afterwards."""
    after = before.holding(list(placed))
    hidden: dict[Path, set[str]] = {}
    for name, fp8, accuracy in product(GPU_NAMES, (None, "widened"), (False, True)):
        gpu = Gpu.named(name, fp8)
        old = before.served_folder(gpu, accuracy)
        if old is None:
            continue
        new = after.served_folder(gpu, accuracy)
        still_served = frozenset() if new is None else after[new].served
        if lost := before[old].served - still_served:
            hidden.setdefault(old, set()).update(kernel for kernel, _ in lost)
    return hidden


def _obstacle(
    build: FinishedBuild, folder: Path, placed: Sequence[tuple[FinishedBuild, Path]], native: NativeFolder, root: Path
) -> str | None:
    """Why a build cannot join a set that is not its own."""
    if folder == native.own_folder(build.gpu, build.accuracy):
        return None
    if native[folder].is_accurate and not build.accuracy:
        return f"{build.folder} cannot join an accuracy set, as it was built without --accuracy"
    for other, its_folder in placed:
        if its_folder != folder or other.gpu == build.gpu:
            continue
        if other.gpu.name != build.gpu.name or other.entry == build.entry:
            return f"{build.folder} and {other.folder} cannot both go into {root / folder}"
    if folder == native.top(build.accuracy):
        targets = {
            _target_of(read_bytes(root / folder / f"{name}{CODE_OBJECT_SUFFIX}")) for name in native[folder].objects
        }
        if targets - {None, _target_of(build.code_object)}:
            return f"{build.folder} cannot join them, as {root / folder} has code for another GPU than {build.gpu.name}"
    return None


def read_manifest(folder: Path) -> NativeManifest | None:
    path = folder / MANIFEST_FILE
    return NativeManifest(read_bytes(path).decode("utf-8", "surrogateescape")) if path.is_file() else None


def _read_set(folder: Path) -> KernelSet:
    manifest = read_manifest(folder)
    marker = folder / ACCURACY_MARKER
    return KernelSet(
        frozenset(path.stem for path in folder.glob(f"*{CODE_OBJECT_SUFFIX}") if path.is_file()),
        None if manifest is None else frozenset(manifest.entries),
        marker.is_file() and read_bytes(marker).splitlines()[:1] == [b"1"],
    )


def _is_target(folder: Path) -> bool:
    return folder.as_posix().startswith("gfx")


def _target_of(code_object: bytes) -> int | None:
    if not code_object.startswith(b"\x7fELF") or len(code_object) <= ELF_GPU_BYTE:
        return None
    return code_object[ELF_GPU_BYTE]
