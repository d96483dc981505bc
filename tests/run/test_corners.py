"""The corners of PTX. Both sides of `verify` would misread one alike, so each is held to a GPU's record first."""

import json

import numpy as np
import pytest

from splicer.launch import read_launch
from splicer.ptx import read_module
from splicer.run import Options, execute
from tests.helpers import CASES, DATA, assemble, case_recipe, cases, read_case, write_recipe
from tests.run.hardware import spellings
from tests.run.test_cases import assert_as_recorded

CORNERS = cases("corners")
UNCUT = ("space-",)  # a body cannot ask of every space
QUICK = ("jump-table", "tex-null", "index-words")
RECORDED = json.loads((DATA / "h100" / "spellings.json").read_text())  # on an H200
LAUNCH = f"""entry = "k"
grid = [1, 1, 1]
block = [{spellings.THREADS}, 1, 1]
shared = {spellings.DYNAMIC_SHARED}
buffers.out.size = {4 * spellings.THREADS * spellings.WORDS}
params = [{{ 0 = {{ buffer = "out" }} }}, {{ 0 = {{ u64 = 0 }} }}]
"""


def mostly_slow(names):
    return [pytest.param(name, marks=() if name in QUICK else pytest.mark.slow) for name in names]


def write_kernel(folder, text):
    (folder / "kernel.ptx").write_text(text)
    (folder / "launch.toml").write_text(LAUNCH)
    return folder / "kernel.ptx", folder / "launch.toml"


def spelling_recipe(folder, text, lines, body):
    ptx, launch = write_kernel(folder, text)
    return write_recipe(folder, ptx, f"lines = {list(lines)}\nbody = '{body}'", launch=launch)


def assert_identical(ran):
    assert ran.code == 0, ran.text
    assert "identical: compared" in ran.text


@pytest.mark.parametrize("folder", CORNERS)
def test_corner_gives_the_bytes_of_an_h100(folder):
    assert_as_recorded(folder, folder / "kernel.ptx", Options(numerics="hopper"))


@pytest.mark.parametrize("target", ["gfx1201", pytest.param("gfx1100", marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", mostly_slow(case.id for case in CORNERS))
def test_corner_is_lifted_or_refused_by_line(splice, tmp_path, name, target):
    case = CASES / "corners" / name
    recipe = case_recipe(tmp_path, case)
    if read_case(case).get("may_refuse") and (checked := splice("check", recipe)).code:
        assert "kernel.ptx:" in checked.text
    else:
        assert_identical(splice("verify", recipe, "--target", target))


@pytest.mark.parametrize("numerics", ["hopper", "amd"])
@pytest.mark.parametrize("name", spellings.SPELLINGS)
def test_spelling_gives_the_words_of_a_gpu(tmp_path, name, numerics):
    ptx, launch = write_kernel(tmp_path, spellings.kernel_of(name))
    outcome = execute(read_module(ptx), read_launch(launch), Options(numerics=numerics))
    assert outcome.memory["out"].view(np.uint32).tolist() == RECORDED[name]


@pytest.mark.parametrize("body", ["auto", "ptx"])
@pytest.mark.parametrize("name", mostly_slow(name for name in spellings.SPELLINGS if not name.startswith(UNCUT)))
def test_spelling_can_be_cut(splice, tmp_path, name, body):
    recipe = spelling_recipe(tmp_path, spellings.kernel_of(name), [spellings.LINE] * 2, body)
    assert_identical(splice("verify", recipe))
    assert splice("build", recipe, "-o", "built").code == 0
    assemble(next((tmp_path / "built").rglob("spliced.ptx")))


INDEXED = """.local .u32 l[4]; .shared .u32 s[4]; st.u32 l[%r1], 5; st.u32 s[%r1], 6; neg.s32 %r2, %r1;
ld.local.u32 %r10, l[%r1]; ld.shared.u32 %r11, s[%r1]; ld.u32 %r12, s[%r1]; ld.u32 %r13, g[%r1];
ld.const.u32 %r14, t[%r2+3];"""


@pytest.mark.parametrize("body", [pytest.param("auto", marks=pytest.mark.slow), "ptx"])
def test_an_indexed_array_says_its_space_to_a_generic_access(splice, tmp_path, body):
    text = spellings.kernel_round(INDEXED, ".global .u32 g[4] = {1, 2, 3, 4}; .const .u32 t[4] = {7, 8, 9, 10};")
    recipe = spelling_recipe(tmp_path, text, (spellings.LINE, spellings.LINE + 2), body)
    outcome = execute(read_module(tmp_path / "kernel.ptx"), read_launch(tmp_path / "launch.toml"))
    words = outcome.memory["out"].view(np.uint32).reshape(spellings.THREADS, -1)
    assert words[:, :5].tolist() == [[5, 6, 6, 1 + thread, 10 - thread] for thread in range(spellings.THREADS)]
    assert_identical(splice("verify", recipe))
    assert splice("build", recipe, "-o", "built").code == 0
    assemble(next((tmp_path / "built").rglob("spliced.ptx")))


JUMPS = """ways: .branchtargets L<2>, LAST, L0;
setp.ne.u32 %p1, %r1, 3;
@%p1 brx.idx %r1, ways;
L0: add.u32 %r10, %r10, %r1;
L1: add.u32 %r11, %r10, %r1;
LAST:"""


@pytest.mark.parametrize("body", [pytest.param("auto", marks=pytest.mark.slow), "ptx"])
@pytest.mark.parametrize("last", [4, 5], ids=["label-outside", "label-inside"])
@pytest.mark.parametrize("first", [0, 1], ids=["table-inside", "table-outside"])
def test_jump_table_may_lead_to_the_end_of_a_cut(splice, tmp_path, first, last, body):
    lines = (spellings.LINE + first, spellings.LINE + last)
    recipe = spelling_recipe(tmp_path, spellings.kernel_round(JUMPS), lines, body)
    assert_identical(splice("verify", recipe))
    assert splice("build", recipe, "-o", "built").code == 0
    assemble(next((tmp_path / "built").rglob("spliced.ptx")))
