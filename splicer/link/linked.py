"""The two files that ship, spliced PTX and bitcode, with what they were made from."""

from dataclasses import dataclass, field, replace

from splicer.emit.sources import BodySource
from splicer.emit.spliced import Spliced
from splicer.link.bodies import link_bodies
from splicer.link.kernels import generate_callers, link_kernels
from splicer.plan import Cut, Plan
from splicer.plan.kernel_modes import KernelModes
from splicer.plan.traps import thread_bound
from splicer.support.arithmetic import ARITHMETICS, EXACT
from splicer.support.gpus import Gpu
from splicer.toolchain.process import ToolError

_IMAGE_MODEL = "AMD's image unit converts and filters as modelled; none was measured"


@dataclass(frozen=True, eq=False)
class Linked:
    """What is verified. `bodies` has, by name, each native cut's source and each helper's."""

    plan: Plan
    spliced: Spliced
    bodies: dict[str, BodySource] = field(repr=False)
    bitcode: bytes = field(repr=False)
    gpu: Gpu
    is_strict: bool = False  # ZLUDA compiles the module as strict-FP
    outlined: list[str] = field(default_factory=list)  # the bodies that must therefore stay calls

    @property
    def native_cuts(self) -> list[Cut]:
        return [cut for cut in self.plan.cuts if cut.name in self.bodies]

    @property
    def kernels(self) -> list[str]:
        """Those that the bitcode defines for itself."""
        return [name for body in self.bodies.values() for name in body.kernels]

    @property
    def buffers(self) -> list[str]:
        """The globals through which those kernels pass data."""
        return [name for body in self.bodies.values() for name in body.buffers]

    @property
    def exports(self) -> dict[str, int]:
        """What the code object tells the runtime about its launch."""
        exports: dict[str, int] = {}
        for body in self.bodies.values():
            exports |= body.exports
        return exports

    @property
    def arithmetic(self) -> str:
        """The loosest of any body."""
        return max((body.arithmetic or EXACT for body in self.bodies.values()), key=ARITHMETICS.index, default=EXACT)

    @property
    def flushes_f32(self) -> bool:
        return any(body.flushes_f32 for body in self.bodies.values())

    @property
    def is_served(self) -> bool:
        """Whether the bitcode has the entry itself, launched as its exports say. ZLUDA then has no part in it."""
        return self.plan.kernel.name in self.kernels

    @property
    def is_translated(self) -> bool:
        """Whether it takes the named ZLUDA to make its code object."""
        return self.plan.zluda.is_named and not self.is_served

    @property
    def assumptions(self) -> list[str]:
        texts: list[str] = []
        for body in self.bodies.values():
            texts += body.assumptions
        texts += [warning.message for warning in self.plan.warnings if warning.code == "sample-launch"]
        if b"__ockl_image_" in self.bitcode:
            texts.append(_IMAGE_MODEL)
        if subnormals := KernelModes(self.plan).subnormals():
            texts.append(subnormals)
        return list(dict.fromkeys(texts))

    def with_spliced(self, spliced: Spliced) -> "Linked":
        """The same bodies under other PTX."""
        return replace(self, spliced=spliced)


def link(plan: Plan, spliced: Spliced, bodies: dict[str, BodySource], gpu: Gpu) -> Linked:
    sources = list(bodies.values())
    if any(plan.kernel.name in source.kernels for source in sources):
        (source,) = sources  # it replaces the whole entry, so no other cut is left
        return Linked(plan, spliced, bodies, link_kernels(source, gpu), gpu)

    is_strict = bool(KernelModes(plan).strict_causes())
    bitcode = link_bodies(sources, gpu)
    outlined = _failing_when_strict(plan, bitcode, gpu) if is_strict else []
    if outlined:
        bitcode = link_bodies(sources, gpu, outline=outlined)
    return Linked(plan, spliced, bodies, bitcode, gpu, is_strict, outlined)


def _failing_when_strict(plan: Plan, bitcode: bytes, gpu: Gpu) -> list[str]:
    """In a strict-FP module, LLVM's back end fails on some inlined float code. Such bodies stay calls."""
    threads = thread_bound(plan)
    native = [cut for cut in (*plan.cuts, *plan.helpers) if cut.spec.body.is_native]
    failing = []
    for cut in native:
        try:
            generate_callers([cut], bitcode, gpu, threads, is_strict=True)
            if cut in plan.helpers:  # any call may have uniform operands, and scalar code fails in other ways
                generate_callers([cut], bitcode, gpu, threads, is_strict=True, all_uniform=True)
        except ToolError:
            failing.append(cut.name)
    return failing
