"""Building a kernel with rewrites, and running both sides of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from splicer.api.build import BuildOptions, link_plan
from splicer.api.check import load_plan
from splicer.launch import Buffer, Launch, Pointer
from splicer.plan.rewrites import is_refused_upstream
from splicer.ptx import parse_module
from splicer.recipe.model import REWRITES
from splicer.run import Options, execute
from splicer.support.source import Source
from splicer.verify.sides import runnable
from tests.helpers import HEADER, write_recipe

REGISTERS = (
    ".reg .pred %p<8>; .reg .b16 %h<16>; .reg .b32 %r<300>; .reg .b64 %rd<16>; .reg .f32 %f<16>; .reg .f64 %fd<8>;"
)


def using(*rewrites):
    return "".join(f"[[rewrite]]\nuse = '{name}'\n" for name in rewrites or REWRITES)


def kernel(body, *, stride=64, before="", parameters=""):
    """Each thread has `stride` bytes of its own at %rd1, and its number in %r0."""
    return f"""{HEADER}{before}
.visible .entry k(.param .u64 data{parameters})
{{
{REGISTERS}
ld.param.u64 %rd1, [data];
mov.u32 %r0, %ctaid.x; mov.u32 %r298, %ntid.x; mov.u32 %r299, %tid.x;
mad.lo.u32 %r0, %r0, %r298, %r299;
mad.wide.u32 %rd1, %r0, {stride}, %rd1;
{body}
ret;
}}
"""


def planned(folder, ptx, *rewrites, cut="", entry="k"):
    return load_plan(write_recipe(folder, ptx, cut, entry=entry, more=using(*rewrites)))


def refused_forms(text):
    functions = parse_module(Source(text, "spliced.ptx")).functions.values()
    return {i.form.text for function in functions for i in function.body.instructions if is_refused_upstream(i)}


@dataclass
class Sides:
    plan: object
    target: str = "gfx1201"

    @cached_property
    def build(self):
        return link_plan(self.plan, BuildOptions(self.target))

    @cached_property
    def rewritten(self):
        return runnable(self.build)

    def run(self, launch):
        """What both sides leave in memory, which must be the same."""
        old, new = (
            execute(module, launch, Options(gpu=self.build.gpu)).memory
            for module in (self.plan.kernel.module, self.rewritten)
        )
        for name in old:
            np.testing.assert_array_equal(new[name], old[name], name)
        return new

    def run_rows(self, rows):
        """One thread for each row of an array, whose bytes are its own."""
        rows = np.ascontiguousarray(rows)
        block = min(len(rows), 256)
        buffers, params = {"data": Buffer.of(rows.tobytes())}, ({0: Pointer("data")},)
        launch = Launch("k", (len(rows) // block, 1, 1), (block, 1, 1), 0, buffers, params=params)
        return self.run(launch)["data"].view(rows.dtype).reshape(rows.shape)
