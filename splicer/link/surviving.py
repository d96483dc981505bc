"""Machine code for a splice that has none, because ZLUDA was not there to translate the PTX round its calls.

Our own lifter stands in for ZLUDA. It takes the spliced entry whole, with every lane in its place and each `mma`
gathered, and its calls go to the real `extra.bc`. The result is only ever run: it is no part of a build.
"""

from collections.abc import Iterator, Sequence
from math import prod

from splicer.analysis.kernel import Kernel
from splicer.analysis.ranges import Range
from splicer.analysis.uniformity import BlockShape
from splicer.emit.kernel import calling_kernel
from splicer.emit.sources import BodySource, SourceOptions, body_source
from splicer.link.bodies import link_modules, undefined_in
from splicer.link.linked import Linked
from splicer.link.rocm import libraries_for
from splicer.plan import Cut
from splicer.plan.cut import Facts
from splicer.plan.resolve import resolve_range
from splicer.plan.signature import SYMBOL_PREFIX
from splicer.plan.traps import thread_bound
from splicer.ptx import Edit, Module, parse_module
from splicer.ptx.edits import privately_edited
from splicer.recipe import CutSpec
from splicer.recipe.bodies import Generated
from splicer.support.errors import Refused
from splicer.support.file_names import SPLICED_FILE
from splicer.support.source import Source
from splicer.support.templates import render
from splicer.toolchain.clang import compile_hip
from splicer.toolchain.codegen import MachineCode, code_object
from splicer.translate.barrier_counts import setting_of
from splicer.translate.mbarriers import is_beyond_amd


def compile_surviving(linked: Linked, block: BlockShape, edits: Sequence[Edit] = ()) -> bytes:
    """The code object for blocks of this shape, after `edits` to the spliced PTX. Raises Refused, with the line."""
    entry = surviving_entry(linked, block, edits)
    return code_object(
        surviving_code(linked, entry, body_source(entry, SourceOptions(linked.gpu, is_for_zluda=True)), linked.bitcode),
        linked.gpu,
    )


def imitates_barriers(kernel: Kernel, block: BlockShape) -> bool:
    """Whether the kernel has barriers or bulk copies of which its machine code holds only an imitation."""
    whole = Range.whole(kernel)
    forms = set(whole.forms)
    for function in whole.functions:
        forms.update(instruction.form for instruction in function.body.instructions)
    return any(map(is_beyond_amd, forms)) or bool(setting_of(whole, block).partial_barriers)


def surviving_entry(linked: Linked, block: BlockShape, edits: Sequence[Edit] = ()) -> Cut:
    """The spliced entry as one cut, whose lines have the numbers of `spliced.ptx`."""
    externs = frozenset(body.signature.symbol for body in linked.bodies.values())
    source = Source(linked.spliced.text, SPLICED_FILE)
    module = parse_module(privately_edited(source, [*_empty_bodies(parse_module(source), externs), *edits]))
    kernel = Kernel(module.entry(linked.plan.kernel.name))
    resolved = resolve_range(kernel, None, None, None)
    name = "surviving_ptx"
    while name in linked.bodies or SYMBOL_PREFIX + name in module.functions:
        name += "_"
    spec = CutSpec(linked.plan.recipe.table, name, None, None, True, None, None, (), Generated(gathers=True))
    entry = Cut(spec, Facts(kernel, block), resolved.range, [], [], externs=externs, imitates=True)
    if problems := resolved.problems or entry.lifting_problems():
        raise Refused.because(problems)
    return entry


def surviving_code(linked: Linked, entry: Cut, source: BodySource, bodies: bytes) -> MachineCode:
    """What the code generator is given, with no assembly yet. `source` is the entry's, and calls into `bodies`."""
    gpu = linked.gpu
    ir = compile_hip(source.main, source.files, gpu, has_line_table=source.has_line_table)
    adapter = render("llvm/adapters.ll.j2", signatures=[source.signature], types={}, gpu=gpu, flushes_f32=False)
    externs = render("llvm/externs.ll.j2", signatures=[body.signature for body in linked.bodies.values()], gpu=gpu)
    lifted = link_modules(adapter, [ir, externs], gpu)
    symbols = [name for name in (*undefined_in(lifted), *undefined_in(bodies)) if name not in entry.externs]
    libraries = libraries_for(symbols, gpu)
    if libraries.missing:
        raise Refused.because([libraries.explain("the splice cannot become machine code")])
    threads = max(thread_bound(linked.plan), prod(entry.facts.shape or ()))
    return MachineCode("", calling_kernel(entry, threads), (lifted, bodies, *libraries.bitcodes))


def _empty_bodies(module: Module, externs: frozenset[str]) -> Iterator[Edit]:
    """The analyses take a call only to a defined function. The printer puts the real call in the body's place."""
    for name in externs & module.functions.keys():
        span = module.functions[name].span
        prototype = span.text.removeprefix(".extern").removesuffix(";")
        yield Edit(span.start, span.end, f"{prototype} {{ ret; }}")
