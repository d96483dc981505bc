"""The files that a recipe rests on, which no output may replace."""

from contextlib import suppress
from pathlib import Path

from splicer.api.options import BuildOptions
from splicer.plan import Plan
from splicer.support import reads
from splicer.support.errors import SpliceError
from splicer.support.outputs import Inputs


def inputs_of(plan: Plan, options: BuildOptions) -> Inputs:
    return Inputs(plan.inputs, lambda: _included_files(plan, options))


def _included_files(plan: Plan, options: BuildOptions) -> set[Path]:
    """Only the preprocessor knows them. After a build it is all that runs, as the rest is in the cache."""
    from splicer.emit.sources import SourceOptions, body_source
    from splicer.link.bodies import compile_body
    from splicer.link.kernels import link_kernels

    with reads.recording() as record:
        for cut in plan.cuts:
            with suppress(SpliceError):  # a body that does not compile has still named its headers
                if cut.spec.source:
                    compile_body(body_source(cut, SourceOptions(options.gpu, options.accuracy)), options.gpu)
                elif cut.spec.template and cut.spec.include:
                    link_kernels(body_source(cut, SourceOptions(options.gpu)), options.gpu)
    return record.included
