"""An oracle's two builds: the original and the splice, with the same probes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from splicer.api.build import Build, BuildOptions, complete, link_plan
from splicer.api.inputs import inputs_of
from splicer.emit.probes import entry_edits
from splicer.emit.spliced import splice_module
from splicer.link.linked import Linked
from splicer.oracle.payload import ProbePayload
from splicer.oracle.probe_file import SIDES, ProbeFile, read_probe_file
from splicer.plan import Plan
from splicer.plan.planner import with_rewrites
from splicer.plan.probes.stages import Stage
from splicer.plan.probing import Probing
from splicer.plan.traps import is_output_kernel
from splicer.recipe import RewriteSpec
from splicer.support.cache import digest
from splicer.support.errors import Diagnostic, SpliceError
from splicer.support.file_names import PAYLOAD_FILE, PROBE_FILE
from splicer.support.outputs import Inputs, sha256_of, write_outputs


@dataclass(frozen=True)
class ProbedPair:
    probing: Probing
    sides: tuple[Linked, Linked]
    probes: ProbeFile
    options: BuildOptions
    backups: list[Diagnostic] = field(default_factory=list)

    @cached_property
    def builds(self) -> tuple[Build, Build]:
        """A run needs no machine code, so it is made only for a pair that is kept."""
        original, spliced = self.sides
        return complete(original, self.options), complete(spliced, self.options)

    def write(self, folder: Path, payloads: Sequence[ProbePayload] = ()) -> None:
        """Each side gets a build's folder, with the description of the probes and what they wrote, if they ran."""
        for index, (side, build) in enumerate(zip(SIDES, self.builds, strict=True)):
            build.write(folder / side, self.inputs)
            self.backups.extend(build.backups)
            files: dict[str, str | bytes] = {PROBE_FILE: self.probes.text()}
            files |= {PAYLOAD_FILE: payloads[index].data.tobytes()} if payloads else {}
            # A payload left from an earlier run would pass for this one's.
            backups = write_outputs(folder / side, files, self.inputs, removing=[PAYLOAD_FILE], listed=_intact)
            self.backups.extend(backups)

    @property
    def inputs(self) -> Inputs:
        return inputs_of(self.sides[1].plan, self.options)


def _intact(folder: Path) -> dict[str, str]:
    """The probes' description has its own digest, so it is known as ours without a record."""
    try:
        return {PROBE_FILE: sha256_of(read_probe_file(folder).text())}
    except SpliceError:
        return {}


def build_pair(probing: Probing, options: BuildOptions) -> ProbedPair:
    plan = probing.plan
    gpu = options.gpu
    splice = _probed(probing, plan, probing.outside_bodies, options, "")
    # The original's id changes with the splice's, so that dumps from two oracles can never be mixed.
    original = _probed(probing, _unspliced(plan), probing.stages, options, str(splice[1]))
    settings = {"target": gpu.name, "fp8": gpu.fp8, "accuracy": options.accuracy, "module": plan.kernel.module.sha256}
    probes = ProbeFile(plan.kernel.name, probing.layout, probing.place, (original[1], splice[1]), settings)
    return ProbedPair(probing, (original[0], splice[0]), probes, options)


def _unspliced(plan: Plan) -> Plan:
    """Without its stores rewritten, an output kernel could not be served."""
    rewrites = [RewriteSpec(plan.recipe.table, "surface-stores", None)] if is_output_kernel(plan.kernel.name) else []
    recipe = replace(plan.recipe, cuts=(), rewrites=tuple(rewrites))
    return with_rewrites(Plan(recipe, plan.origin, plan.facts, plan.launch, zluda=plan.zluda))


def _probed(
    probing: Probing, plan: Plan, stages: Sequence[Stage], options: BuildOptions, salt: str
) -> tuple[Linked, int]:
    """A build and its id. The id is a hash of all the code, so it goes in last; only the entry holds it."""
    linked = link_plan(plan, options)
    has_clock = plan is not probing.plan
    plan = linked.plan
    unnamed = splice_module(plan, entry_edits(probing, stages, 0, has_clock=has_clock))
    build_id = int(digest(salt, unnamed.text, linked.bitcode, repr((options.gpu, options.accuracy)))[:8], 16) or 1
    named = splice_module(plan, entry_edits(probing, stages, build_id, has_clock=has_clock))
    return linked.with_spliced(named), build_id
