"""Placing code objects in a native-kernel folder."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from splicer.install.builds import FinishedBuild
from splicer.install.manifest import MANIFEST_FILE, NativeManifest
from splicer.install.sets import ACCURACY_MARKER, NativeFolder, choose_folders, read_manifest
from splicer.support.errors import Diagnostic, Refused, SpliceError
from splicer.support.file_names import CODE_OBJECT_SUFFIX, code_object_name
from splicer.support.files import Content, read_bytes
from splicer.support.gpus import Gpu
from splicer.support.locks import locked
from splicer.support.outputs import (
    RECORD_FILE,
    Inputs,
    is_record,
    read_record,
    replace_files,
    sha256_of,
    updated_record,
)

_SAMPLE_HINT = "run `splice extract` on your DLL, and build again"


@dataclass
class _Change:
    """Everything that one install writes, in this order."""

    withdrawn: dict[Path, str] = field(default_factory=dict)  # manifests without the entries of what is replaced
    code_objects: dict[Path, bytes] = field(default_factory=dict)
    listings: dict[Path, str] = field(default_factory=dict)  # markers, manifests and records

    @property
    def steps(self) -> list[tuple[Path, Content]]:
        return [*self.withdrawn.items(), *self.code_objects.items(), *self.listings.items()]


def place(builds: Sequence[FinishedBuild], root: Path) -> tuple[list[Path], list[Diagnostic]]:
    """Each build's file, and warnings.

    All or none. At no moment does an entry of ours name a module that the code object beside it is not for.
    """
    change = _Change()
    with locked(root):
        native = NativeFolder.read(root)
        placed = list(zip(builds, choose_folders(builds, native, root), strict=True))
        warnings = list(_about_modes(placed, native, root))
        by_real_path: dict[str, tuple[Path, list[FinishedBuild]]] = {}  # one target's folder may link to another's
        for build, folder in placed:
            by_real_path.setdefault(os.path.realpath(root / folder), (folder, []))[1].append(build)
        for folder, members in by_real_path.values():
            _add_code_objects(change, root / folder, members)
            if any(build.accuracy for build in members) and not native[folder].is_accurate:
                _add_marker(change, root / folder, members)
            if native.is_served_unlisted(folder):
                warnings += _add_unlisted(change, root / folder, members)
            else:
                warnings += _add_entries(change, root / folder, members)
        warnings += replace_files(change.steps, _is_ours, Inputs())
    return [_path_of(build, root / folder) for build, folder in placed], warnings


def _path_of(build: FinishedBuild, folder: Path) -> Path:
    return folder / code_object_name(build.entry)


def _is_ours(path: Path, digest: str) -> bool:
    if path.name == MANIFEST_FILE or is_record(path):  # each is carried over, with other people's lines
        return True
    manifest = read_manifest(path.parent) or NativeManifest("")
    return digest in (manifest.digest_of(path.name), read_record(path.parent).get(path.name))


def _others(folder: Path, builds: Sequence[FinishedBuild]) -> set[str]:
    return {path.stem for path in folder.glob(f"*{CODE_OBJECT_SUFFIX}")} - {build.entry for build in builds}


def _add_code_objects(change: _Change, folder: Path, builds: Sequence[FinishedBuild]) -> None:
    for build in builds:
        path = _path_of(build, folder)
        if change.code_objects.setdefault(path, build.code_object) != build.code_object:
            message = f"{build.folder} and another of the builds both belong at {path}"
            raise SpliceError(message, code="duplicate-kernel", hint="install one of them")


def _add_marker(change: _Change, folder: Path, builds: Sequence[FinishedBuild]) -> None:
    if _others(folder, builds):
        message = f"{folder} holds code objects, and no {ACCURACY_MARKER} says that they are accurate"
        raise Refused(message, code="not-accuracy-folder", hint="marking it would vouch for them; move them away")
    change.listings[folder / ACCURACY_MARKER] = "1\n"


def _add_unlisted(change: _Change, folder: Path, builds: Sequence[FinishedBuild]) -> Iterator[Diagnostic]:
    for build in builds:
        if build.is_sample:
            message = f"{build.folder} was built from our sample kernel, and {folder} would serve it for the real one"
            raise Refused(message, code="sample-kernel", hint=_SAMPLE_HINT)
    written = {code_object_name(build.entry): build.code_object for build in builds}
    change.listings[folder / RECORD_FILE] = updated_record(folder, written)
    message = f"{folder} has no {MANIFEST_FILE}, so its kernels are served for any module that has their names"
    yield Diagnostic("no-manifest", message, hint="none was made, because it would switch off those that it left out")


def _add_entries(change: _Change, folder: Path, builds: Sequence[FinishedBuild]) -> Iterator[Diagnostic]:
    listing = folder / MANIFEST_FILE
    before = manifest = read_manifest(folder) or NativeManifest("")
    for build in builds:
        path = _path_of(build, folder)
        if not path.is_file() or read_bytes(path) != build.code_object:
            manifest = manifest.without_ours(build.entry)
            yield from _replacement(path, build, before)
    if manifest != before:
        change.withdrawn[listing] = manifest.text
    for build in builds:
        manifest = manifest.with_entry(build.entry, build.module_hash)
        manifest = manifest.with_digest(code_object_name(build.entry), sha256_of(build.code_object))
    change.listings[listing] = manifest.text
    if not listing.exists() and (others := _others(folder, builds)):
        message = f"{folder} had no {MANIFEST_FILE}; the new one leaves out {', '.join(sorted(others))}"
        yield Diagnostic("unlisted-kernels", message, hint="the runtime serves only listed kernels, so add their lines")


def _replacement(path: Path, build: FinishedBuild, manifest: NativeManifest) -> Iterator[Diagnostic]:
    theirs = manifest.without_ours(build.entry).hashes(build.entry)
    unrelated = [module_hash for module_hash in theirs if module_hash != build.module_hash]
    if build.is_sample and (unrelated or (path.exists() and manifest.hashes(build.entry) != [build.module_hash])):
        message = f"{build.folder} was built from our sample kernel, and {path} is meant for another"
        raise Refused(message, code="sample-kernel", hint=_SAMPLE_HINT)
    if unrelated:
        message = f"{MANIFEST_FILE} also serves {path} for {', '.join(unrelated)}, which it was not built from"
        yield Diagnostic("other-modules", message, hint="delete those lines unless the kernel is the same in them")


def _about_modes(
    placed: Sequence[tuple[FinishedBuild, Path]], native: NativeFolder, root: Path
) -> Iterator[Diagnostic]:
    after = native.holding(placed)
    for build, folder in placed:
        own = native.own_folder(build.gpu, build.accuracy)
        by_default = after.served_folder(Gpu.named(build.gpu.name), build.accuracy)
        if folder != own:
            message = f"{build.entry} joins the set that is served, {root / folder}, which {root / own} would hide"
            hint = "that set is served whether native FP8 is on or off"
            yield Diagnostic("joined-set", message, hint=hint if build.gpu.generation == 12 else None)
        elif by_default and build.entry not in after[by_default].objects:
            message = f"with native FP8 on, d4r serves {root / by_default}, which has no {build.entry}"
            yield Diagnostic("other-set", message, hint="install a build with `--fp8 native` too")
