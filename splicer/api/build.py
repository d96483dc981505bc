"""`splice build`: a plan to spliced PTX, bitcode, a report and, where it can be made, a code object."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from splicer.api.check import describe_cut, load_plan
from splicer.api.inputs import inputs_of
from splicer.api.options import BUILDS
from splicer.api.options import BuildOptions as BuildOptions
from splicer.emit.kernel import calling_kernel
from splicer.emit.sources import BodySource, body_sources
from splicer.emit.spliced import Spliced, splice_module
from splicer.emit.swin import WAVES
from splicer.install.builds import REPORT_FILE, as_json, code_object_name, write_build
from splicer.install.manifest import fnv1a
from splicer.link import d4r_emit, zoc
from splicer.link.bodies import link_bodies, undefined_in
from splicer.link.kernels import generate_kernels, link_kernels
from splicer.link.rocm import Libraries, libraries_for
from splicer.plan import Cut, Plan
from splicer.plan.exports import prep_name
from splicer.plan.shared_memory import launch_warnings
from splicer.plan.traps import strict_fp_causes, thread_bound
from splicer.support.errors import Diagnostic
from splicer.support.files import PathLike, encode
from splicer.support.gpus import TOO_MUCH_SHARED
from splicer.support.outputs import Inputs
from splicer.toolchain.codegen import MachineCode, code_object, generate
from splicer.toolchain.process import ToolError

_IMAGE_MODEL = "AMD's image unit converts and filters as modelled; none was measured"
_NO_COST = dict.fromkeys(MachineCode("").cost())


@dataclass(eq=False)
class Build:
    """Everything that a build makes. Each part is made on first use, and `write` puts all on disk."""

    plan: Plan
    options: BuildOptions
    spliced: Spliced
    bodies: dict[str, BodySource] = field(repr=False)
    backups: list[Diagnostic] = field(default_factory=list)  # about its folder, and so no part of its report

    @cached_property
    def zoc_ir(self) -> str | None:
        executable = self.options.zluda_path
        if executable is None or not zoc.is_zoc(executable):
            return None
        return zoc.linked_ir(executable, self.spliced.text, self.options.gpu, self.plan.kernel.name)

    @cached_property
    def is_strict(self) -> bool:
        return zoc.is_strict(self.zoc_ir, self.plan.kernel.name) if self.zoc_ir else bool(strict_fp_causes(self.plan))

    @cached_property
    def outlined(self) -> list[str]:
        """In a strict-FP module, LLVM's back end fails on some inlined float code. Such bodies stay calls."""
        if not self.is_strict:
            return []
        inlined, failing = link_bodies(list(self.bodies.values()), self.options.gpu), []
        for cut in (*self._native_cuts, *self.plan.helpers):
            try:
                self._generate(inlined, [cut])
                if cut in self.plan.helpers:  # any call may have uniform operands, and scalar code fails in other ways
                    self._generate(inlined, [cut], all_uniform=True)
            except ToolError:
                failing.append(cut.name)
        return failing

    @cached_property
    def bitcode(self) -> bytes:
        return link_bodies(list(self.bodies.values()), self.options.gpu, outline=self.outlined)

    @cached_property
    def machine_code(self) -> dict[str, MachineCode]:
        return self._generate(self.bitcode, self._native_cuts)

    @cached_property
    def libraries(self) -> Libraries:
        return libraries_for(undefined_in(self.bitcode), self.options.gpu)

    @cached_property
    def code_object(self) -> bytes | None:
        plan, gpu = self.plan, self.options.gpu
        if executable := self.options.zluda_path:
            settings = d4r_emit.settings(gpu, self.options.accuracy, thread_bound(plan))
            inlined = [body.signature.symbol for name, body in self.bodies.items() if name not in self.outlined]
            ptx, entry = self.spliced.text, plan.kernel.name
            if self.zoc_ir:
                return zoc.finish(self.zoc_ir, self.bitcode, gpu, entry, inlined)
            return d4r_emit.translate(executable, ptx, self.bitcode, gpu, settings, entry, inlined).code_object
        # Probes need the entry's PTX to start their records.
        whole = [self.machine_code[cut.name] for cut in self._native_cuts if cut.spec.whole and not cut.records]
        return code_object(whole[0], gpu) if whole and not self.libraries.missing else None

    @property
    def assumptions(self) -> list[str]:
        texts = [text for body in self.bodies.values() for text in body.assumptions]
        texts += [warning.message for warning in self.plan.warnings if warning.code == "sample-launch"]
        return list(dict.fromkeys([*texts, *([_IMAGE_MODEL] if b"__ockl_image_" in self.bitcode else [])]))

    @cached_property
    def warnings(self) -> list[Diagnostic]:
        notes = [note for body in self.bodies.values() for note in body.notes]
        return [*self.plan.warnings, *notes, *self._code_warnings(), *self._lds_warnings()]

    @cached_property
    def files(self) -> dict[str, str | bytes]:
        """All but the report."""
        files: dict[str, str | bytes] = {"spliced.ptx": self.spliced.text, "extra.bc": self.bitcode}
        for body in self.bodies.values():
            files |= body.files
        files |= {f"{name}.s": code.assembly for name, code in self.machine_code.items()}
        return files | ({self._code_object_name: self.code_object} if self.code_object else {})

    def to_json(self) -> dict[str, Any]:
        return {
            "ok": True,
            "recipe": str(self.plan.recipe.path),
            "kernel": {**self.plan.origin.to_json(), **self._module_hashes},
            "target": self.options.gpu.name,
            "fp8": self.options.gpu.fp8,
            "accuracy": self.options.accuracy,
            "max_threads": thread_bound(self.plan),
            "cuts": [self._describe(cut) for cut in self.plan.cuts],
            "rewrites": [rewrite.to_json() for rewrite in self.plan.rewrites],
            "hsaco": self._code_object_name if self.code_object else None,
            "files": {name: hashlib.sha256(encode(content)).hexdigest() for name, content in self.files.items()},
            "assumptions": self.assumptions,
            "warnings": [warning.to_json() for warning in self.warnings],
        }

    @property
    def inputs(self) -> Inputs:
        return inputs_of(self.plan, self.options)

    def write(self, folder: Path, inputs: Inputs | None = None) -> None:
        files = {**self.files, REPORT_FILE: as_json(self.to_json())}
        self.backups += write_build(folder, files, self.plan.kernel.name, inputs or self.inputs)

    @cached_property
    def _module_hashes(self) -> dict[str, str]:
        return {"sha256": self.plan.kernel.module.sha256, "fnv1a": fnv1a(self.plan.kernel.module.data)}

    @property
    def _code_object_name(self) -> str:
        return code_object_name(self.plan.kernel.name)

    @property
    def _native_cuts(self) -> list[Cut]:
        return [cut for cut in self.plan.cuts if cut.name in self.bodies]

    def _generate(self, bitcode: bytes, cuts: list[Cut], *, all_uniform: bool = False) -> dict[str, MachineCode]:
        threads, is_strict = thread_bound(self.plan), self.is_strict
        kernels = {cut.name: calling_kernel(cut, threads, is_strict=is_strict, all_uniform=all_uniform) for cut in cuts}
        linked = [bitcode, *libraries_for(undefined_in(bitcode), self.options.gpu).bitcodes] if cuts else []
        return {name: generate(kernel, linked, self.options.gpu) for name, kernel in kernels.items()}

    def _describe(self, cut: Cut) -> dict[str, object]:
        signature, code = cut.signature, self.machine_code.get(cut.name)
        return {
            **describe_cut(cut),
            "symbol": signature.symbol,
            "words_in": signature.words_in,
            "words_out": signature.words_out,
            "lanes": self.bodies[cut.name].lanes if code else None,
            **(code.cost() if code else _NO_COST),
        }

    def _lds_warnings(self) -> Iterator[Diagnostic]:
        """A template or a hand-written body has arrays of its own, which the plan cannot see."""
        launch = self.plan.launch
        if launch and not any(warning.code == TOO_MUCH_SHARED for warning in self.plan.warnings):
            static = max((code.cost()["lds_bytes"] for code in self.machine_code.values()), default=0)
            yield from launch_warnings(launch, static)

    def _code_warnings(self) -> Iterator[Diagnostic]:
        for name in self.outlined:
            message = f"`{name}` does not compile inside this strict-FP kernel, so it stays a call and may use scratch"
            yield Diagnostic("outlined", message, hint="remove the instructions that force strict-FP")
        if any(cut.spec.whole for cut in self._native_cuts) and not self.options.zluda_path and self.libraries.missing:
            yield self.libraries.explain(f"all is built but {self._code_object_name}")
        for cut in self._native_cuts:
            code = self.machine_code[cut.name]
            arrays = [v for v in cut.signature.environment if v.space == "shared" and v.size]
            if arrays and code.touches_lds and not code.cost()["lds_bytes"]:
                message = f"`{cut.name}` uses shared memory but not the address of `{arrays[0]}`, which ZLUDA may drop"
                yield Diagnostic("dropped-shared", message, cut.spec.table.span("source"), "start from that word")


class TemplateBuild(Build):
    """The bitcode defines the kernel itself. No PTX calls it, so ZLUDA has no part in the build."""

    @cached_property
    def outlined(self) -> list[str]:
        return []

    @cached_property
    def bitcode(self) -> bytes:
        return link_kernels(self.bodies[self._cut.name], self.options.gpu)

    @cached_property
    def code_object(self) -> bytes | None:
        return None if self.libraries.missing else code_object(self.machine_code[self._cut.name], self.options.gpu)

    def to_json(self) -> dict[str, Any]:
        return {**super().to_json(), "max_threads": 32 * WAVES}

    @property
    def _cut(self) -> Cut:
        return self.plan.cuts[0]

    def _generate(self, bitcode: bytes, cuts: list[Cut], *, all_uniform: bool = False) -> dict[str, MachineCode]:
        prep = prep_name(self.plan.kernel.name)
        return {cut.name: generate_kernels(bitcode, self.options.gpu, uncounted=prep) for cut in cuts}

    def _describe(self, cut: Cut) -> dict[str, object]:
        return {**super()._describe(cut), "symbol": self.plan.kernel.name, "words_in": 0, "waves": WAVES}

    def _code_warnings(self) -> Iterator[Diagnostic]:
        if self.libraries.missing:
            warning = self.libraries.explain(f"all is built but {self._code_object_name}")
            yield replace(warning, hint="install rocm-device-libs or the HIP SDK, and set ROCM_PATH or HIP_PATH")


def build(
    recipe: PathLike, output: PathLike | None = None, options: BuildOptions | None = None, *, entry: str | None = None
) -> Build:
    """Build a recipe into the folder `output`, by default build/RECIPE."""
    made = prepare(load_plan(recipe, entry=entry), options or BuildOptions())
    made.write(Path(output) if output else default_folder(made.plan))
    return made


def prepare(plan: Plan, options: BuildOptions) -> Build:
    plan.require_safe()
    bodies = body_sources(plan, options.gpu, accuracy=options.accuracy)
    kind = TemplateBuild if plan.recipe.template else Build
    return kind(plan, options, splice_module(plan), bodies)


def default_folder(plan: Plan) -> Path:
    return BUILDS / plan.recipe.name
