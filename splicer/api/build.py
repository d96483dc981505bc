"""`splice build`: a plan to spliced PTX, bitcode, a report and, where it can be made, a code object."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from splicer.analysis.uniformity import WARP_LANES
from splicer.api.check import describe_cut, load_plan, plan_to_build
from splicer.api.inputs import inputs_of
from splicer.api.options import BUILDS
from splicer.api.options import BuildOptions as BuildOptions
from splicer.emit.sources import BodySource, SourceOptions, body_sources
from splicer.emit.spliced import Spliced, splice_module
from splicer.install.builds import as_json, write_build
from splicer.install.manifest import fnv1a
from splicer.launch.capture import LaunchSource
from splicer.link.code_objects import finish, generate
from splicer.link.linked import Linked, link
from splicer.link.rocm import Libraries
from splicer.link.warnings import build_warnings
from splicer.link.zoc import linked_ir
from splicer.plan import Cut, Plan
from splicer.plan.exports import BLOCK_Z
from splicer.plan.traps import thread_bound
from splicer.run.rdna.cost import static_cycles
from splicer.support.errors import Diagnostic
from splicer.support.file_names import BITCODE_FILE, FINAL_LISTING_FILE, REPORT_FILE, SPLICED_FILE, code_object_name
from splicer.support.files import PathLike
from splicer.support.outputs import Inputs, sha256_of
from splicer.toolchain.codegen import MachineCode

NO_COST = dict.fromkeys([*MachineCode("").cost(), "cycles"])


def build(
    recipe: PathLike,
    output: PathLike | None = None,
    options: BuildOptions | None = None,
    *,
    entry: str | None = None,
    launch: LaunchSource | None = None,
) -> "Build":
    """Build a recipe into the folder `output`, by default build/RECIPE. `launch` gives the block's shape."""
    made = prepare(load_plan(recipe, entry=entry, launch=launch), options or BuildOptions())
    made.write(Path(output) if output else default_folder(made.plan))
    return made


def prepare(plan: Plan, options: BuildOptions) -> "Build":
    """A whole build, in memory."""
    return complete(link_plan(plan, options), options)


def link_plan(plan: Plan, options: BuildOptions) -> Linked:
    """The first half of a build, which is all that running it needs."""
    plan = plan_to_build(plan, options).require_safe()
    bodies = body_sources(plan, SourceOptions(options.gpu, options.accuracy, options.arithmetic, plan.zluda.is_named))
    spliced = splice_module(plan)
    return link(plan, spliced, bodies, options.gpu)


def complete(linked: Linked, options: BuildOptions) -> "Build":
    code = generate(linked)
    final = finish(linked, code, options.zluda_path if linked.plan.zluda.is_named else None)
    warnings = build_warnings(linked, code, final)
    return Build(linked, options, code.cuts, code.libraries, final.code_object, warnings, final.translated)


def default_folder(plan: Plan) -> Path:
    return BUILDS / plan.recipe.name


@dataclass(frozen=True, eq=False)
class Build:
    """Everything that a build makes. `write` puts it on disk."""

    linked: Linked
    options: BuildOptions
    machine_code: dict[str, MachineCode] = field(repr=False)
    libraries: Libraries = field(repr=False)
    code_object: bytes | None = field(repr=False)
    warnings: list[Diagnostic]
    translated: MachineCode | None = field(default=None, repr=False)  # the whole kernel, as it came through ZLUDA
    backups: list[Diagnostic] = field(default_factory=list)  # about its folder, and so no part of its report

    @property
    def plan(self) -> Plan:
        return self.linked.plan

    @property
    def spliced(self) -> Spliced:
        return self.linked.spliced

    @property
    def bodies(self) -> dict[str, BodySource]:
        return self.linked.bodies

    @property
    def bitcode(self) -> bytes:
        return self.linked.bitcode

    @property
    def is_strict(self) -> bool:
        return self.linked.is_strict

    @cached_property
    def zoc_ir(self) -> str | None:
        """What stock ZLUDA makes of the spliced PTX, if the options name it."""
        executable = self.options.zluda_path
        if executable is None or not self.options.is_zoc:
            return None
        return linked_ir(executable, self.spliced.text, self.options.gpu, self.plan.kernel.name)

    @property
    def outlined(self) -> list[str]:
        return self.linked.outlined

    @property
    def assumptions(self) -> list[str]:
        return self.linked.assumptions

    @property
    def inputs(self) -> Inputs:
        return inputs_of(self.plan, self.options)

    @property
    def files(self) -> dict[str, str | bytes]:
        """All but the report."""
        files: dict[str, str | bytes] = {SPLICED_FILE: self.spliced.text, BITCODE_FILE: self.bitcode}
        for body in self.bodies.values():
            files |= body.files
        for name, code in self.machine_code.items():
            files[f"{name}.s"] = code.assembly
        if self.translated:
            files[FINAL_LISTING_FILE] = self.translated.assembly
        if self.code_object:
            files[code_object_name(self.plan.kernel.name)] = self.code_object
        return files

    def write(self, folder: Path, inputs: Inputs | None = None) -> None:
        files = {**self.files, REPORT_FILE: as_json(self.to_json())}
        self.backups.extend(write_build(folder, files, self.plan.kernel.name, inputs or self.inputs))

    def to_json(self) -> dict[str, Any]:
        plan = self.plan
        waves = self.linked.exports.get(BLOCK_Z)
        return {
            "ok": True,
            "recipe": str(plan.recipe.path),
            "kernel": {**plan.origin.to_json(), **self._module_hashes},
            "target": self.options.gpu.name,
            "fp8": self.options.gpu.fp8,
            "accuracy": self.options.accuracy,
            "max_threads": WARP_LANES * waves if waves else thread_bound(plan),
            "block": plan.block and list(plan.block),
            "cuts": [self._describe(cut) for cut in plan.cuts],
            "final": self._cost(self.translated) if self.translated else None,
            "rewrites": [rewrite.to_json() for rewrite in plan.rewrites],
            "hsaco": code_object_name(plan.kernel.name) if self.code_object else None,
            "files": {name: sha256_of(content) for name, content in self.files.items()},
            "assumptions": self.assumptions,
            "warnings": [warning.to_json() for warning in self.warnings],
        }

    @cached_property
    def _module_hashes(self) -> dict[str, str]:
        """FNV-1a takes a Python loop over the module, and the report is asked for more than once."""
        return {"sha256": self.plan.kernel.module.sha256, "fnv1a": fnv1a(self.plan.kernel.module.data)}

    def _cost(self, code: MachineCode) -> dict[str, int]:
        return {**code.cost(), "cycles": static_cycles(code.mix, self.options.gpu.generation)}

    def _describe(self, cut: Cut) -> dict[str, object]:
        code = self.machine_code.get(cut.name)
        described = {
            **describe_cut(cut),
            "symbol": cut.signature.symbol,
            "words_in": cut.signature.words_in,
            "words_out": cut.signature.words_out,
            "lanes": self.bodies[cut.name].lanes if code else None,
            "arithmetic": self.bodies[cut.name].arithmetic if code else None,
            "prepared": bool(code and self.bodies[cut.name].prep),
            **(self._cost(code) if code else NO_COST),
        }
        if self.linked.is_served:
            described |= {"symbol": self.plan.kernel.name, "words_in": 0, "waves": self.linked.exports.get(BLOCK_Z)}
        return described
