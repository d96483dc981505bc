"""One recipe built or verified for one target, as plain data that can be cached and passed between processes."""

import json
import os
import sys
import time
from base64 import b64decode, b64encode
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from splicer.api.options import BuildOptions
from splicer.install.builds import as_json, write_build
from splicer.launch import Launch
from splicer.link.rocm_folder import find_device_libraries
from splicer.recipe import KernelFile, read_recipe
from splicer.support import cache, reads
from splicer.support.errors import Diagnostic, Exit, SpliceError
from splicer.support.exhaustion import reporting_exhaustion
from splicer.support.file_names import REPORT_FILE, VERDICT_FILE
from splicer.support.files import encode
from splicer.support.outputs import Inputs
from splicer.toolchain.includes import searched_by_environment
from splicer.toolchain.zig import tool_versions

if TYPE_CHECKING:
    from splicer.api.shaders import VerifiedShader
    from splicer.api.verify import Verified, VerifyOptions
    from splicer.launch.capture import LaunchSource

_LIBRARIES = ("jinja2", "lark", "numpy")  # those that take part in a result

Message = tuple[str, str]  # a severity, and a diagnostic as text


@dataclass(frozen=True)
class BuildJob:
    """With `verify` the build is verified too. `launch` replaces the recipe's."""

    recipe: Path
    kernel: KernelFile
    folder: Path
    options: BuildOptions
    verify: "VerifyOptions | None" = None
    launch: "LaunchSource | None" = None
    html: Path | None = None

    def work(self) -> "Worked":
        return _verify(self) if self.verify else _build(self)


@dataclass(frozen=True)
class Done:
    """`result` is what `--json` prints, and `report` the build's if there is one. `read` names every input."""

    exit_code: int
    result: dict[str, Any]
    report: dict[str, Any] | None = None
    messages: list[Message] = field(default_factory=list)
    read: list[str] = field(default_factory=list)
    is_cached: bool = False
    seconds: float = 0.0
    cpu_seconds: float = 0.0  # of the work and its tools, when it was done
    backups: list[Diagnostic] = field(default_factory=list)  # of this run alone, so never cached

    @classmethod
    def failed(cls, error: SpliceError) -> "Done":
        return cls(error.exit_code, error.to_json(), messages=_messages("error", error.diagnostics))

    def with_backups(self, backups: list[Diagnostic]) -> "Done":
        if not backups:
            return self
        result = {**self.result, "warnings": [*self.result["warnings"], *(backup.to_json() for backup in backups)]}
        return replace(self, result=result, messages=[*self.messages, *_messages("warning", backups)], backups=backups)


@dataclass(frozen=True)
class Worked:
    """What a job's work leaves. `files` are those that it wrote to its folder, and `backups` those that it moved."""

    done: Done
    files: dict[str, str | bytes] = field(default_factory=dict)
    backups: list[Diagnostic] = field(default_factory=list)


def recall(job: BuildJob) -> Done | None:
    """Write the folder from the cache, if no file that the job read has changed. This parses no PTX."""
    started = time.monotonic()
    stored = _is_cacheable(job) and cache.load("jobs", _key(job))
    entry = json.loads(stored) if stored else None
    if entry is None or not reads.Reads(entry["hashes"], stamps=entry["stamps"]).are_unchanged():
        return None
    files = {name: b64decode(data) for name, data in entry["files"].items()}
    inputs = Inputs([Path(path) for path in entry["hashes"]])
    try:
        backups = write_build(job.folder, files, job.kernel.entry, inputs) if files else []
    except SpliceError:  # doing the work says why
        return None
    return replace(Done(**entry["done"]), is_cached=True, seconds=time.monotonic() - started).with_backups(backups)


def perform(job: BuildJob) -> Done:
    """Do the work. A failure is returned, not raised, and is not cached."""
    started = time.monotonic()
    cpu_before = _cpu_seconds()
    key = _key(job)
    with reads.recording() as record:
        try:
            with reporting_exhaustion():
                worked = job.work()
        except SpliceError as error:
            return replace(Done.failed(error), read=list(record.hashes), seconds=time.monotonic() - started)
    seconds = time.monotonic() - started
    done = replace(worked.done, read=list(record.hashes), seconds=seconds, cpu_seconds=_cpu_seconds() - cpu_before)
    if _is_cacheable(job) and record.are_unchanged():
        packed = {name: b64encode(encode(content)).decode() for name, content in worked.files.items()}
        entry = {"hashes": record.hashes, "stamps": record.stamps, "files": packed, "done": asdict(done)}
        cache.store("jobs", key, json.dumps(entry).encode())
    return done.with_backups(worked.backups)


def _cpu_seconds() -> float:
    times = os.times()
    return times.user + times.system + times.children_user + times.children_system


def _build(job: BuildJob) -> Worked:
    build = resolve_name("splicer.api.shaders:build_shader" if _is_shader(job) else "splicer.api.build:build")
    made = build(job.recipe, job.folder, job.options, entry=job.kernel.entry, launch=job.launch)
    if job.html:
        from splicer.api.report import write_report

        write_report(job.html, made)
    report = made.to_json()
    done = Done(Exit.DONE, report, report, _messages("warning", made.warnings))
    return Worked(done, {**made.files, REPORT_FILE: as_json(report)}, made.backups)


def _verify(job: BuildJob) -> Worked:
    from splicer.api.shaders import verify_shader
    from splicer.api.verify import verify_recipe

    verify = verify_shader if _is_shader(job) else verify_recipe
    verified = verify(job.recipe, job.folder, job.options, job.verify, launch=job.launch, entry=job.kernel.entry)
    if job.html:
        from splicer.api.report import write_report

        write_report(job.html, verified.build, verified.verdict)
    return as_worked(verified)


def as_worked(verified: "Verified | VerifiedShader") -> Worked:
    made = verified.build
    verdict = verified.verdict
    messages = _messages("warning", [*made.warnings, *verdict.warnings])
    messages += _messages("error", (difference.diagnostic for difference in verdict.differences))
    messages += _messages("note" if verdict.differences else "error", verdict.doubts)
    result = verified.to_json()
    report = made.to_json()
    files = {**made.files, VERDICT_FILE: as_json(result), REPORT_FILE: as_json(report)}
    return Worked(Done(verdict.exit_code, result, report, messages), files, made.backups)


def _is_shader(job: BuildJob) -> bool:
    template = read_recipe(job.recipe).template
    return template is not None and template.is_shader


def _is_cacheable(job: BuildJob) -> bool:
    """Neither ZLUDA's version nor a GPU's behaviour can be told from a file, and a page needs the parsed kernel."""
    is_on_disk = not isinstance(job.launch, Launch)
    uses_hardware = job.verify is not None and job.verify.uses_hardware
    return is_on_disk and not (job.options.zluda_path or job.html or uses_hardware)


def _key(job: BuildJob) -> str:
    """All that is not a file which the job reads. The working folder gives relative paths their meaning."""
    settings = repr(replace(job, folder=Path(), html=None))
    libraries = [f"{name} {version(name)}" for name in _LIBRARIES]
    tools = [cache.own_code(), tool_versions(), sys.version, *libraries, str(find_device_libraries())]
    return cache.digest(*tools, repr(searched_by_environment()), str(Path.cwd()), settings)


def _messages(severity: str, diagnostics: Iterable[Diagnostic]) -> list[Message]:
    return [(severity, diagnostic.render(severity)) for diagnostic in diagnostics]
