"""Installing the kernels that passed, each whatever becomes of the others."""

import os
from collections.abc import Sequence
from pathlib import Path

from splicer.api.install import install
from splicer.api.port.results import Ported, PortedKernel
from splicer.install.withdraw import ServedObject, served_objects, withdraw
from splicer.support.errors import Diagnostic, SpliceError


def install_passed(ported: Ported, to: Path) -> None:
    entries = [kernel.found.entry for kernel in ported.kernels]
    earlier = dict(served_objects(to, ported.options.gpu, ported.options.accuracy, entries))
    chosen = _one_for_each_file(ported.kernels)
    if chosen and _install(ported, chosen, to):
        for kernel in chosen:  # an install is all or none, and one kernel may be to blame
            kernel.obstacle = _install(ported, [kernel], to)
    replaced = {kernel.found.entry for kernel in chosen if kernel.file}
    for kernel in ported.kernels:
        served = earlier.get(kernel.found.entry)
        if served and kernel.file:
            _tell_of_displaced(kernel, served, chosen)
        elif served and kernel.found.entry not in replaced:
            _settle_earlier(kernel, served, to)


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
        installed = install([kernel.job.folder for kernel in kernels if kernel.job], to)
    except SpliceError as error:
        return error.diagnostic
    for kernel, file in zip(kernels, installed.files, strict=True):
        kernel.file = file
    # Each kernel's row tells its verdict already.
    ported.warnings += [warning for warning in installed.warnings if warning.code != "unverified"]
    return None


def _tell_of_displaced(kernel: PortedKernel, served: ServedObject, chosen: Sequence[PortedKernel]) -> None:
    hashes = {other.report["kernel"]["fnv1a"] for other in chosen if other.file == kernel.file}
    if served.sha256 != kernel.code_sha256 and set(served.module_hashes) - hashes:
        message = f"{served.path} was for another module with this entry, which is no longer served"
        hint = "d4r has one file for a name, so port last the binary that the game uses"
        kernel.warnings.append(Diagnostic("displaced", message, hint=hint))


def _settle_earlier(kernel: PortedKernel, served: ServedObject, to: Path) -> None:
    """Code that has now been seen to differ goes. Other code keeps the verdict that it was installed on."""
    if kernel.report and not served.is_served_for(kernel.report["kernel"]["fnv1a"]):
        return
    if served.sha256 in kernel.result.get("differing_code", ()):
        try:
            withdraw(to, kernel.found.entry, served)
        except SpliceError as error:
            message = f"{served.path} differs, and is still served: {error.diagnostic.message}"
            kernel.warnings.append(Diagnostic("still-served", message, hint="delete it"))
        else:
            message = f"{served.path}, which was installed earlier, is this same code, and has been removed"
            kernel.warnings.append(Diagnostic("withdrawn", message))
    else:
        message = f"{served.path}, which was installed earlier, stays; this run did not verify that file"
        kernel.warnings.append(Diagnostic("still-served", message, hint="delete it to have ZLUDA translate the entry"))
