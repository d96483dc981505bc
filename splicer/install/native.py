"""Placing code objects in a native-kernel folder."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from splicer.install.builds import FinishedBuild, code_object_name
from splicer.install.manifest import MANIFEST_FILE, Manifest
from splicer.support.errors import Diagnostic, Refused, SpliceError
from splicer.support.files import read_bytes, remove_leftovers, write_files
from splicer.support.locks import locked

ACCURACY_MARKER = "d4r-accuracy.txt"


@dataclass
class _Change:
    """Everything that one install writes, by path inside the native folder."""

    root: Path
    withdrawn: dict[str, str] = field(default_factory=dict)  # manifests without the entries of what is replaced
    code_objects: dict[str, bytes] = field(default_factory=dict)
    listings: dict[str, str] = field(default_factory=dict)  # markers and manifests

    def present(self, name: str) -> bytes | None:
        return read_bytes(self.root / name) if (self.root / name).exists() else None


def place_of(build: FinishedBuild) -> str:
    return f"{_folder_of(build)}/{code_object_name(build.entry)}"


def place(builds: Sequence[FinishedBuild], root: Path) -> list[Diagnostic]:
    """All or none. At no moment does an entry of ours name a module that the code object beside it is not for."""
    change, warnings = _Change(root), list[Diagnostic]()
    with locked(root):
        for folder in dict.fromkeys(map(_folder_of, builds)):
            warnings += _plan_folder(change, folder, [build for build in builds if _folder_of(build) == folder])
            remove_leftovers(root / folder)
        write_files(root, [*change.withdrawn.items(), *change.code_objects.items(), *change.listings.items()])
    return warnings


def _folder_of(build: FinishedBuild) -> str:
    return "accuracy/" * build.accuracy + build.gpu.name + "-fp8" * build.gpu.native_fp8


def _plan_folder(change: _Change, folder: str, builds: list[FinishedBuild]) -> Iterator[Diagnostic]:
    listing, marker = f"{folder}/{MANIFEST_FILE}", f"{folder}/{ACCURACY_MARKER}"
    before = manifest = Manifest((change.present(listing) or b"").decode("utf-8", "surrogateescape"))
    others = {path.stem for path in (change.root / folder).glob("*.hsaco")} - {build.entry for build in builds}
    if builds[0].accuracy:
        if others and (change.present(marker) or b"").strip() != b"1":
            message = f"{change.root / folder} holds code objects, and no {ACCURACY_MARKER} says that they are accurate"
            raise Refused(message, code="not-accuracy-folder", hint="marking it would vouch for them; move them away")
        change.listings[marker] = "1\n"
    for build in builds:
        name = place_of(build)
        if change.code_objects.setdefault(name, build.code_object) != build.code_object:
            message = f"{build.folder} and another of the builds both belong at {change.root / name}"
            raise SpliceError(message, code="duplicate-kernel", hint="install one of them")
        if change.present(name) != build.code_object:
            manifest = manifest.without_ours(build.entry)
            yield from _replacement(change, build, before)
    if manifest != before:
        change.withdrawn[listing] = manifest.text
    for build in builds:
        manifest = manifest.with_entry(build.entry, build.module_hash)
    change.listings[listing] = manifest.text
    if others and not (change.root / listing).exists():
        message = f"{change.root / folder} had no {MANIFEST_FILE}; the new one leaves out {', '.join(sorted(others))}"
        yield Diagnostic("unlisted-kernels", message, hint="the runtime serves only listed kernels, so add their lines")


def _replacement(change: _Change, build: FinishedBuild, manifest: Manifest) -> Iterator[Diagnostic]:
    path, theirs = change.root / place_of(build), manifest.without_ours(build.entry).hashes(build.entry)
    unrelated = [module_hash for module_hash in theirs if module_hash != build.module_hash]
    if build.is_sample and (unrelated or (path.exists() and manifest.hashes(build.entry) != [build.module_hash])):
        message = f"{build.folder} was built from our sample kernel, and {path} is meant for another"
        raise Refused(message, code="sample-kernel", hint="run `splice extract` on your DLL, and build again")
    if unrelated:
        message = f"{MANIFEST_FILE} also serves {path} for {', '.join(unrelated)}, which it was not built from"
        yield Diagnostic("other-modules", message, hint="delete those lines unless the kernel is the same in them")
