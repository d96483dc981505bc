"""The forms of `wmma`, `mma` and `mma.sp`, as machine code, give the executor's bits, which are held to an H100's."""

import re

import pytest

from splicer.api.build import prepare
from splicer.api.check import load_plan
from splicer.api.options import BuildOptions
from splicer.run import Options, execute, parse_code_object
from tests.helpers import write_recipe
from tests.lift.fragment_kernels import launch_of, one_kernel
from tests.run.hardware import fragments
from tests.run.hardware.fragments import Case


def moves():
    """Those of shared memory bring long copies with them, and the GEMMs have them too."""
    return [case for index, case in enumerate(fragments.moves()) if ".shared" not in case.name or index % 51 == 1]


def products():
    """A product's layouts change nothing, as the record shows."""
    return [case for case in fragments.products() if ".row.col" in case.name]


def dense_products():
    """Two of the roundings of f64, and of the integers those whose signs differ."""
    left_out = re.compile(r"\.r[nzp]\.|([su][48])\.\1")
    return [case for case in fragments.dense_products() if not left_out.search(case.name)]


def sparse_products():
    """The two kinds differ only in what the metadata may hold."""
    return [case for case in fragments.sparse_products() if "ordered" not in case.name]


def whole_products():
    """Loaded, multiplied and stored, so that the loads fetch tile form. Every third is under a guard."""
    cases = []
    for case in fragments.products():
        line = next(line for line in case.lines if line.startswith("wmma"))
        modifiers = case.name.split(".")
        if case.version != "8.7" or {"satfinite", "rn", "rz", "rm", "rp", "u8", "u4"} & set(modifiers):
            continue
        layout_a, layout_b, shape = modifiers[modifiers.index("aligned") + 1 :][:3]
        types = modifiers[modifiers.index(shape) + 1 :]
        d, a, b, c = types if len(types) == 4 else (types[0], "f16", "f16", types[1])
        if c != d:
            continue
        of_d, of_a, of_b, of_c = ("{" + part.partition("}")[0] + "}" for part in line.split("{")[1:])
        guard = "@is_second " if len(cases) % 3 == 2 else ""
        lines = (
            f"wmma.load.a.sync.aligned.{layout_a}.{shape}.{a} {of_a}, [from+64], stride;",
            f"wmma.load.b.sync.aligned.{layout_b}.{shape}.global.{b} {of_b}, [from+1024];",
            f"wmma.load.c.sync.aligned.{layout_a}.{shape}.global.{c} {of_c}, [from+4096];",
            f"{guard}wmma.load.b.sync.aligned.{layout_b}.{shape}.global.{b} {of_b}, [from+2048];",
            line,
            f"{guard}wmma.store.d.sync.aligned.{layout_b}.{shape}.global.{d} [to], {of_d};",
        )
        cases.append(Case(case.name, lines, stride=max(48, 256 // fragments.bits(a))))
    return cases


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "body", "step"),
    [
        ("gfx1201", "auto", 5),
        pytest.param("gfx1201", "auto", 1, marks=pytest.mark.exhaustive),
        pytest.param("gfx1100", "auto", 1, marks=pytest.mark.exhaustive),
        pytest.param("gfx1201", "gather", 5, marks=pytest.mark.exhaustive),
    ],
)
@pytest.mark.parametrize("family", [moves, products, dense_products, sparse_products, whole_products])
def test_forms_equal_the_executor(tmp_path, family, target, body, step):
    cases = family()[::step]
    launch = launch_of(cases)
    plan = load_plan(write_recipe(tmp_path, one_kernel(cases), f"whole = true\nbody = '{body}'"), launch=launch)
    build = prepare(plan, BuildOptions(target))
    options = Options(gpu=build.linked.gpu)
    theirs, ours = (
        execute(code, launch, options).memory["out"].reshape(len(cases), -1)
        for code in (plan.kernel.module, parse_code_object(build.code_object, "k.hsaco"))
    )
    assert theirs.any(axis=1).all()
    assert [case.name for case, left, right in zip(cases, ours, theirs, strict=True) if (left != right).any()] == []
