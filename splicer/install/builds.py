"""A build's folder. `report.json` has the hash of every other file, so a mixture of two builds cannot pass for one."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from splicer.support import limits
from splicer.support.errors import Diagnostic, Refused, SpliceError
from splicer.support.file_names import (
    PROBE_FILE,
    REPORT_FILE,
    SHIPPED_FILES,
    STAGE_FILE,
    VERDICT_FILE,
    code_object_name,
)
from splicer.support.files import read_bytes
from splicer.support.gpus import TOO_MUCH_SHARED, Gpu
from splicer.support.locks import locked
from splicer.support.outputs import Inputs, sha256_of, write_outputs

_UNPROVEN = {
    "missing": "has no verdict",
    "stale": "has a verdict only for other files or settings",
    "inconclusive": "has an inconclusive verdict",
    "within-tolerance": "agrees with the original only within its recipe's tolerance",
}


@dataclass(frozen=True)
class FinishedBuild:
    """`verdict` is what `verify` said of it, or else missing or stale."""

    folder: Path
    entry: str
    module_hash: str
    is_sample: bool
    gpu: Gpu
    accuracy: bool
    code_object: bytes
    verdict: str
    warnings: list[Diagnostic]
    block: list[int] | None = None  # the only shape that it may be launched in


def as_json(value: Mapping[str, Any]) -> str:
    return json.dumps(value, indent=2) + "\n"


def write_build(folder: Path, files: Mapping[str, str | bytes], entry: str, inputs: Inputs) -> list[Diagnostic]:
    """The old report and code object go first and the new report comes last, so a folder with a report is whole."""
    ordered = {name: files[name] for name in sorted(files, key=lambda name: name == REPORT_FILE)}
    return write_outputs(folder, ordered, inputs, removing=[REPORT_FILE, code_object_name(entry)], listed=listed_files)


def listed_files(folder: Path) -> dict[str, str]:
    """For a build with no record beside it: the hashes in its report, and those of our JSON if it is in our form."""
    hashes: dict[str, str] = {}
    for name in (VERDICT_FILE, REPORT_FILE):
        with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
            # Read directly, as it is no input for the cache to note.
            value = json.loads((folder / name).read_bytes()) if (folder / name).is_file() else {}
            if all(key in value for key in ("recipe", "kernel", "target", "fp8")):
                hashes |= {**value["files"], name: sha256_of(as_json(value))}
    return hashes


def find_builds(path: Path) -> list[Path]:
    """The folder itself if it is a build, and otherwise those inside it."""
    if (path / REPORT_FILE).is_file():
        return [path]
    found = builds_inside(path)
    if not found:
        raise SpliceError(f"{path} holds no finished build", code="no-build", hint="give a folder of `splice build`'s")
    return found


def builds_inside(path: Path) -> list[Path]:
    """As a batch lays them out. Shaders and an oracle's probed builds are left out: they are installed when named."""
    inside = []
    for depth in (1, 2, 3):
        inside += [report.parent for report in path.glob("*/" * depth + REPORT_FILE)]
    return [
        folder for folder in sorted(inside) if not any((folder / name).exists() for name in (PROBE_FILE, STAGE_FILE))
    ]


def read_build(folder: Path) -> FinishedBuild:
    with locked(folder):
        try:
            return _read(folder, read_json(folder / REPORT_FILE))
        except (LookupError, TypeError, AttributeError):
            raise damaged(folder / REPORT_FILE) from None


def _read(folder: Path, report: dict[str, Any]) -> FinishedBuild:
    if "shader" in report:
        hint = "install it by itself, with `--weights`, and `--to` a model's folder"
        raise SpliceError(f"{folder} is the build of a Vulkan shader", code="is-shader", hint=hint)
    kernel = report["kernel"]
    recorded = report["files"]
    warnings = []
    name = code_object_name(kernel["entry"])
    has_code_object = Path(name).name == name and (folder / name).is_file()
    code_object = read_bytes(folder / name) if has_code_object else None
    verdict = verdict_on(folder, report, SHIPPED_FILES, code_object)
    _require_launchable(folder, report)
    if verdict not in ("missing", "stale"):  # it may be of another launch than the report
        _require_launchable(folder, read_json(folder / VERDICT_FILE))
    if code_object is None:
        hint = "build it with `--zluda`, or cut the whole entry"
        raise SpliceError(f"{folder} has no {name} to install", code="no-code-object", hint=hint)
    files = {file: read_bytes(folder / file) for file in SHIPPED_FILES} | {name: code_object}
    for file, data in files.items():
        if file not in recorded:
            message = f"{folder / file} was not made by this build, so nothing ties it to the rest"
            warnings.append(Diagnostic("foreign-code-object", message, hint="build with `--zluda`"))
        elif hashlib.sha256(data).hexdigest() != recorded[file]:
            raise Refused(f"{folder / file} has changed since it was built", code="changed-build", hint="build again")
    if verdict != "identical":
        warnings.append(unproven(folder, verdict))
        warnings += _mistranslations(report)
    elif name not in read_json(folder / VERDICT_FILE)["files"]:
        message = f"the verdict in {folder} is from a run without {name}, so it does not cover that machine code"
        hint = "run `splice verify` again, with a launch and the same options and folder"
        warnings.append(Diagnostic("unverified-code", message, hint=hint))
    gpu = Gpu.named(report["target"], report["fp8"])
    accuracy = bool(report["accuracy"])
    block = list(report["block"]) if report.get("block") else None
    return FinishedBuild(
        folder, kernel["entry"], kernel["fnv1a"], kernel["sample"], gpu, accuracy, files[name], verdict, warnings, block
    )


def _mistranslations(report: dict[str, Any]) -> list[Diagnostic]:
    """What the build said that ZLUDA gets wrong. With no verdict against it, that still stands."""
    found = (warning for warning in report.get("warnings", ()) if warning["code"] == "still-mistranslated")
    return [Diagnostic(warning["code"], warning["message"], hint=warning.get("hint")) for warning in found]


def _require_launchable(folder: Path, report_or_verdict: dict[str, Any]) -> None:
    for warning in report_or_verdict.get("warnings", ()):
        if warning["code"] == TOO_MUCH_SHARED:
            hint = "no gfx11 or gfx12 GPU can launch this; if the game's launch needs less, verify with that one"
            raise Refused(f"{folder}: {warning['message']}", code=TOO_MUCH_SHARED, hint=hint)


def unproven(folder: Path, verdict: str) -> Diagnostic:
    message = f"{folder} {_UNPROVEN[verdict]}, so it is not known to be identical"
    hint = None if verdict == "within-tolerance" else "run `splice verify` with the same options and folder"
    return Diagnostic("unverified", message, hint=hint)


def verdict_on(folder: Path, report: dict[str, Any], shipped: Sequence[str], code_object: bytes | None = None) -> str:
    """What `verify` said of the files `shipped`, or else missing or stale. Refuses a build that is different."""
    path = folder / VERDICT_FILE
    if not path.exists():
        return "missing"
    verdict = read_json(path)
    if verdict.get("verdict") not in ("identical", "different", *_UNPROVEN):
        raise damaged(path)
    built = [*(report["files"][name] for name in shipped), report["kernel"]["sha256"]]
    ran = [*(verdict.get("files", {}).get(name) for name in shipped), verdict.get("inputs", {}).get("original")]
    if _is_of_other_code(verdict, code_object_name(report["kernel"]["entry"]), code_object):
        return "stale"
    # A difference counts against the build unless its hashes show that it is about another.
    if verdict["verdict"] == "different" and all(seen in (None, made) for seen, made in zip(ran, built, strict=True)):
        hint = "fix the splice until `splice verify` says identical"
        raise Refused(f"{path} says that this build is different from the original", code="different", hint=hint)
    is_current = ran == built and all(verdict.get(key) == report[key] for key in ("target", "fp8", "accuracy"))
    is_of_its_block = report.get("block") in (None, verdict.get("block"))
    return str(verdict["verdict"]) if is_current and is_of_its_block else "stale"


def _is_of_other_code(verdict: dict[str, Any], name: str, code_object: bytes | None) -> bool:
    """Whether it ran another code object. A difference that the bitcode showed holds for all that is made from it."""
    ran = verdict.get("files", {}).get(name)
    is_in_bitcode = any(difference.get("level") != "machine" for difference in verdict.get("differences", ()))
    return ran is not None and code_object is not None and ran != sha256_of(code_object) and not is_in_bitcode


def read_json(path: Path) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(read_bytes(path, limits.TEXT_BYTES)), dict):
            return value
    raise damaged(path)


def damaged(path: Path) -> SpliceError:
    return SpliceError(f"{path} is damaged", code="damaged-build", hint="build and verify again")
