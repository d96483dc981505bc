"""What we installed earlier for an entry, and taking it out of service."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from splicer.install.manifest import MANIFEST_FILE, NativeManifest
from splicer.install.sets import NativeFolder, read_manifest
from splicer.support.errors import SpliceError
from splicer.support.file_names import code_object_name
from splicer.support.files import writing
from splicer.support.gpus import Gpu
from splicer.support.locks import locked
from splicer.support.outputs import Inputs, read_record, replace_files, sha256_of


@dataclass(frozen=True)
class ServedObject:
    """`module_hashes` is empty in a folder with no manifest, which serves it for any module."""

    path: Path
    sha256: str
    module_hashes: list[str]

    def is_served_for(self, module_hash: str) -> bool:
        return not self.module_hashes or module_hash in self.module_hashes


def served_objects(root: Path, gpu: Gpu, accuracy: bool, entries: list[str]) -> Iterator[tuple[str, ServedObject]]:
    """By entry, those of ours that this GPU is served."""
    folder = NativeFolder.read(root).served_folder(gpu, accuracy)
    if folder is None:
        return
    manifest = read_manifest(root / folder)
    record = read_record(root / folder)
    for entry in entries:
        path = root / folder / code_object_name(entry)
        if not path.is_file() or (manifest and not manifest.hashes(entry)):
            continue
        with writing(path):
            digest = sha256_of(path)
        if digest in (record.get(path.name), manifest and manifest.digest_of(path.name)):
            yield entry, ServedObject(path, digest, manifest.hashes(entry) if manifest else [])


def withdraw(root: Path, entry: str, served: ServedObject) -> None:
    """ZLUDA then translates the entry again. The manifest stays even if empty, so that no other set is uncovered."""
    folder = served.path.parent
    with locked(root):
        if manifest := read_manifest(folder):
            _write_manifest(folder, manifest.without_ours(entry))
        replace_files([], lambda path, digest: digest == served.sha256, Inputs(), removing=[served.path])


def withdraw_from_module(root: Path, entry: str, served: ServedObject, module_hash: str) -> None:
    """The file stays, for the other modules that it serves."""
    folder = served.path.parent
    with locked(root):
        manifest = read_manifest(folder)
        without = manifest and manifest.without_ours(entry, module_hash)
        if without is None or module_hash in without.hashes(entry):
            raise SpliceError(f"no line that splice wrote in {folder / MANIFEST_FILE} serves it for this module")
        _write_manifest(folder, without)


def _write_manifest(folder: Path, manifest: NativeManifest) -> None:
    replace_files([(folder / MANIFEST_FILE, manifest.text)], lambda *_: True, Inputs())
