"""`splice install`: builds to a folder that d4r's runtime serves."""

import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from splicer.extract.index import find_entries
from splicer.install.builds import FinishedBuild, builds_inside, find_builds, read_build
from splicer.install.manifest import fnv1a
from splicer.install.native import place
from splicer.recipe.lookup import named_ptx_folders
from splicer.support import cache
from splicer.support.errors import Diagnostic
from splicer.support.files import PathLike, read_bytes

_LONGEST_NAME = 127


@dataclass(frozen=True)
class Installed:
    folder: Path
    builds: list[FinishedBuild]
    warnings: list[Diagnostic]
    files: list[Path]  # where each build's code object went

    def to_json(self) -> dict[str, object]:
        kernels = [
            {
                "build": str(build.folder),
                "entry": build.entry,
                "file": str(file),
                "hash": build.module_hash,
                "sample": build.is_sample,
                "verdict": build.verdict,
                "block": build.block,
            }
            for build, file in zip(self.builds, self.files, strict=True)
        ]
        return {"ok": True, "kernels": kernels, "warnings": [warning.to_json() for warning in self.warnings]}


def install(builds: PathLike | Sequence[PathLike], to: PathLike) -> Installed:
    """Each of `builds` is a build's folder, or a folder of them. If any is refused, nothing is installed."""
    paths = [builds] if isinstance(builds, str | os.PathLike) else builds
    folders: dict[Path, None] = {}
    for path in paths:
        folders |= dict.fromkeys(find_builds(Path(path)))
    return install_finished([read_build(folder) for folder in folders], Path(to))


def install_finished(finished: list[FinishedBuild], to: Path) -> Installed:
    warnings: list[Diagnostic] = []
    for build in finished:
        warnings += build.warnings
        warnings += _will_not_be_served(build)
    files, about_places = place(finished, to)
    passed_over = _passed_over([build.folder for build in finished])
    return Installed(to, finished, [*warnings, *passed_over, *about_places], files)


def _passed_over(folders: Collection[Path]) -> Iterator[Diagnostic]:
    """A build for one target and a later batch for several share `build/RECIPE`, and the batch's may be the newer."""
    for folder in folders:
        if others := [str(inner) for inner in builds_inside(folder) if inner not in folders]:
            message = f"{folder} is itself a build, so those inside it were not installed: {', '.join(others)}"
            yield Diagnostic("builds-inside", message, hint="name them to install them")


def _will_not_be_served(build: FinishedBuild) -> Iterator[Diagnostic]:
    target = os.environ.get("D4R_GPU_ARCH")
    if target and build.gpu.name not in target.lower():
        message = f"{build.folder} is for {build.gpu.name}, but D4R_GPU_ARCH is {target}"
        yield Diagnostic("other-target", message, hint="the runtime reads only its own GPU's folder")
    if len(build.entry) > _LONGEST_NAME:
        message = f"the entry of {build.folder} has a name of {len(build.entry)} characters"
        yield Diagnostic("long-name", message, hint=f"the runtime skips a manifest's names of over {_LONGEST_NAME}")
    if build.is_sample:
        message = f"{build.folder} was built from our sample kernel, not NVIDIA's, so no game will load it"
        yield Diagnostic("sample-kernel", message, hint="run `splice extract` on your DLL, and build again")
    elif folders := named_ptx_folders().values():
        holders = [path for folder in folders for path, _ in find_entries(folder, build.entry)]
        if holders and all(_module_hash(path) != build.module_hash for path in holders):
            message = f"{build.folder} was built from other bytes than {holders[0]}"
            yield Diagnostic(
                "other-module", message, hint="the runtime serves it only for the module it was built from"
            )


def _module_hash(path: Path) -> str:
    """FNV-1a takes a Python loop over the module, which would be most of an unchanged install."""
    data = read_bytes(path)
    return cache.cached("fnv1a", cache.digest(data), lambda: fnv1a(data).encode()).decode()
