"""`splice verify`: build a recipe, run the original and what ships on the same inputs, and compare."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from splicer import __version__
from splicer.api.build import Build, default_folder, prepare
from splicer.api.check import load_plan
from splicer.api.options import BuildOptions
from splicer.install.builds import as_json, listed_files
from splicer.launch import Launch
from splicer.launch.blocks import check_blocks
from splicer.launch.capture import LaunchSource
from splicer.launch.contents import contents
from splicer.plan import Plan
from splicer.ptx import Module
from splicer.run import CPU, DEVICES, Options, check_choices
from splicer.run.hip.device import card_for
from splicer.support.cache import digest
from splicer.support.errors import Diagnostic, SpliceError
from splicer.support.file_names import BITCODE_FILE, SPLICED_FILE, VERDICT_FILE, code_object_name
from splicer.support.files import PathLike, encode
from splicer.support.gpus import TOO_MUCH_SHARED, Gpu
from splicer.support.outputs import Inputs, sha256_of, told_on_failure, write_outputs
from splicer.verify.pipeline import verify
from splicer.verify.sides import Subject
from splicer.verify.verdict import Verdict


@dataclass(frozen=True)
class VerifyOptions:
    """`blocks` chooses which blocks run, numbered from 0 with x fastest."""

    numerics: str = "amd"
    device: str = CPU.name
    blocks: Sequence[int] | None = None

    @property
    def uses_hardware(self) -> bool:
        """An unknown device is left for `check` to refuse."""
        return self.device in DEVICES and DEVICES[self.device].is_hardware

    def check(self, launch: Launch | None, code: type = Module) -> None:
        """`code` is the kind that the device will be given."""
        check_choices(self.numerics, self.device)
        device = DEVICES[self.device]
        if code is not Module or not device.runs_machine_code:  # PTX becomes machine code on the way
            device.require_runner(code)
        if launch is None and (device.is_hardware or self.blocks is not None):
            raise SpliceError(
                "a GPU as `--device`, and `--blocks`, need a launch file", hint="give one with `--launch`"
            )
        if self.blocks is not None and not (device.can_choose_blocks or device.runs_machine_code):
            raise SpliceError("a GPU runs the whole grid", hint="leave out `--blocks`, or use `--device cpu`")
        if launch:
            check_blocks(self.blocks, launch)


@dataclass(frozen=True)
class Verified:
    build: Build
    options: VerifyOptions
    verdict: Verdict
    folder: Path

    def to_json(self) -> dict[str, Any]:
        plan = self.build.plan
        shipped = {SPLICED_FILE: encode(self.build.spliced.text), BITCODE_FILE: self.build.bitcode}
        if self.build.code_object and any(run.is_shipped for run in self.verdict.machine_runs):
            shipped[code_object_name(plan.kernel.name)] = self.build.code_object
        unlaunchable = [warning for warning in self.build.warnings if warning.code == TOO_MUCH_SHARED]
        return {
            **self.verdict.to_json(),
            "warnings": [warning.to_json() for warning in (*unlaunchable, *self.verdict.warnings)],
            **what_was_judged(plan, self.build.options.gpu, self.options, shipped),
            "accuracy": self.build.options.accuracy,
        }


def verify_recipe(
    recipe: PathLike,
    output: PathLike | None = None,
    build_options: BuildOptions | None = None,
    options: VerifyOptions | None = None,
    *,
    launch: LaunchSource | None = None,
    entry: str | None = None,
) -> Verified:
    """Build into `output` (build/RECIPE by default) and leave the verdict there. `launch` replaces the recipe's."""
    plan = load_plan(recipe, entry=entry, launch=launch)
    options = options or VerifyOptions()
    options.check(plan.launch)
    build_options = build_options or BuildOptions()
    if DEVICES[options.device].runs_machine_code:
        card_for(build_options.gpu)  # say at once if there is none
    build = prepare(plan, build_options)
    folder = Path(output) if output else default_folder(plan)
    build.write(folder)
    with told_on_failure(build.backups):
        verified = Verified(build, options, judge(build, options), folder)
        build.backups.extend(write_verdict(folder, verified.to_json(), build.inputs))
    return verified


def judge(build: Build, options: VerifyOptions) -> Verdict:
    """The verdict on a build, which need not be on disk."""
    subject = Subject(build.linked, build.options.accuracy, build.machine_code, build.code_object, build.warnings)
    return verify(subject, Options(options.numerics, options.device, blocks=options.blocks))


def what_was_judged(plan: Plan, gpu: Gpu, options: VerifyOptions, files: Mapping[str, bytes]) -> dict[str, Any]:
    """A verdict holds for these `files` and no others."""
    return {
        "recipe": str(plan.recipe.path),
        "kernel": plan.origin.to_json(),
        "launch": str(plan.launch.path) if plan.launch and plan.launch.path else None,
        "block": plan.block and list(plan.block),
        "target": gpu.name,
        "fp8": gpu.fp8,
        "numerics": options.numerics,
        "device": options.device,
        "blocks": None if options.blocks is None else list(options.blocks),
        "files": {name: sha256_of(data) for name, data in files.items()},
        "inputs": {"original": plan.kernel.module.sha256, "launch": plan.launch and launch_digest(plan.launch)},
        "version": __version__,
    }


def write_verdict(folder: Path, verdict: dict[str, Any], inputs: Inputs) -> list[Diagnostic]:
    """Returns a warning for each file that was in the way."""
    return write_outputs(folder, {VERDICT_FILE: as_json(verdict)}, inputs, listed=listed_files)


def launch_digest(launch: Launch) -> str:
    """Of what the kernel sees, and not of where the files are."""
    images = {name: replace(image, data=None, file=None, fills=()) for name, image in launch.images.items()}
    setup = repr((launch.entry, launch.grid, launch.block, launch.shared, launch.params, list(launch.buffers), images))
    return digest(setup, *(hashlib.sha256(contents(item).data).digest() for item in launch.memory.values()))
