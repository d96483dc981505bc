"""Installing the kernels that passed, each whatever becomes of the others."""

import os
from collections.abc import Sequence
from pathlib import Path

from splicer.api.install import install_finished
from splicer.api.port.results import Ported, PortedKernel
from splicer.install.builds import FinishedBuild, read_build
from splicer.install.withdraw import ServedObject, served_objects, withdraw, withdraw_from_module
from splicer.support.errors import Diagnostic, Refused, SpliceError
from splicer.support.outputs import sha256_of


def install_passed(ported: Ported, to: Path) -> None:
    entries = [kernel.found.entry for kernel in ported.kernels]
    earlier = dict(served_objects(to, ported.options.gpu, ported.options.accuracy, entries))
    chosen = _one_for_each_file(ported.kernels)
    if chosen and _install(ported, chosen, to):
        for kernel in chosen:  # an install is all or none, and one kernel may be to blame
            kernel.obstacle = _install(ported, [kernel], to)
    replaced = {kernel.found.entry: kernel.code_sha256 for kernel in chosen if kernel.file}
    for kernel in ported.kernels:
        served = earlier.get(kernel.found.entry)
        if served and kernel.file:
            _tell_of_displaced(kernel, served, chosen)
        elif served and kernel.found.entry not in replaced:
            _settle_earlier(kernel, served, to, is_shared=False)
        elif served and replaced[kernel.found.entry] == served.sha256:
            _settle_earlier(kernel, served, to, is_shared=True)


def _one_for_each_file(kernels: Sequence[PortedKernel]) -> list[PortedKernel]:
    """d4r has one file for a name. Modules whose code objects are equal share it, each under its own hash."""
    passed = [kernel for kernel in kernels if kernel.has_passed]
    owners: dict[str, PortedKernel] = {}
    for kernel in sorted(passed, key=_claim):
        owner = owners.setdefault(os.path.normcase(kernel.report["hsaco"]), kernel)
        if owner.code_sha256 != kernel.code_sha256:
            message = f"d4r has one file for this name, and it went to the entry in {owner.found.file}"
            hint = f"if the game loads this module, put a copy of {kernel.recipe} in ./recipes"
            kernel.obstacle = Diagnostic("duplicate-kernel", message, hint=hint)
    return [kernel for kernel in passed if kernel.obstacle is None]


def _claim(kernel: PortedKernel) -> tuple[bool, bool, tuple[bool, int]]:
    """A recipe that the user pinned to a module says which one they mean."""
    written = kernel.written
    is_pinned = written is not None and written.sha256 == kernel.found.sha256
    return not is_pinned, written is None or written.is_kept, kernel.found.preference


def _install(ported: Ported, kernels: Sequence[PortedKernel], to: Path) -> Diagnostic | None:
    """What stood in the way, if anything did."""
    try:
        installed = install_finished([_verified_build(ported, kernel) for kernel in kernels], to)
    except SpliceError as error:
        return error.diagnostic
    for kernel, file in zip(kernels, installed.files, strict=True):
        kernel.file = file
    # Each kernel's row tells its verdict already.
    ported.warnings += [warning for warning in installed.warnings if warning.code != "unverified"]
    return None


def _verified_build(ported: Ported, kernel: PortedKernel) -> FinishedBuild:
    """Minutes may have passed since its job ended, and a port with other options writes to the same folder."""
    assert kernel.job is not None
    build = read_build(kernel.job.folder)
    found = sha256_of(build.code_object), build.module_hash, build.gpu, build.accuracy, build.verdict
    options = ported.options
    if found != (kernel.code_sha256, kernel.report["kernel"]["fnv1a"], options.gpu, options.accuracy, kernel.verdict):
        message = f"another command replaced {build.folder} after it was verified"
        raise Refused(message, code="changed-build", hint="port again; give ports that run at once each its own `-o`")
    return build


def _tell_of_displaced(kernel: PortedKernel, served: ServedObject, chosen: Sequence[PortedKernel]) -> None:
    hashes = {other.report["kernel"]["fnv1a"] for other in chosen if other.file == kernel.file}
    if served.sha256 != kernel.code_sha256 and set(served.module_hashes) - hashes:
        message = f"{served.path} was for another module with this entry, which is no longer served"
        hint = "d4r has one file for a name, so port last the binary that the game uses"
        kernel.warnings.append(Diagnostic("displaced", message, hint=hint))


def _settle_earlier(kernel: PortedKernel, served: ServedObject, to: Path, *, is_shared: bool) -> None:
    """Code that has now been seen to differ goes. Other code keeps the verdict that it was installed on.

    With `is_shared`, the same file has just passed for another module.
    """
    if kernel.report and not served.is_served_for(kernel.report["kernel"]["fnv1a"]):
        return
    if served.sha256 in kernel.result.get("differing_code", ()):
        try:
            if is_shared:
                withdraw_from_module(to, kernel.found.entry, served, kernel.report["kernel"]["fnv1a"])
            else:
                withdraw(to, kernel.found.entry, served)
        except SpliceError as error:
            message = f"{served.path} differs, and is still served: {error.diagnostic.message}"
            kernel.warnings.append(Diagnostic("still-served", message, hint="delete it"))
        else:
            fate = "is no longer served for this module" if is_shared else "has been removed"
            message = f"{served.path}, which was installed earlier, is this same code, and {fate}"
            kernel.warnings.append(Diagnostic("withdrawn", message))
    elif not is_shared:
        message = f"{served.path}, which was installed earlier, stays; this run did not verify that file"
        kernel.warnings.append(Diagnostic("still-served", message, hint="delete it to have ZLUDA translate the entry"))
