"""Barriers of every kind, bulk copies and their neighbours: against an H100, with planted faults, and across a cut."""

import json
import re

import numpy as np
import pytest

from splicer.launch import read_launch
from splicer.ptx import parse_module
from splicer.run import Fault, Options, execute
from splicer.support.source import Source
from tests.helpers import DATA, assemble, write_recipe
from tests.run.hardware.teamwork import DYNAMIC_SHARED, INPUT, KERNELS, THREADS, WORDS, digest

RECORDED = json.loads((DATA / "h100" / "teamwork.json").read_text())
LAUNCH = f"""entry = "k"
grid = [1, 1, 1]
block = [{THREADS}, 1, 1]
shared = {DYNAMIC_SHARED}
buffers.in.file = "in.bin"
buffers.out.size = {INPUT.nbytes}
params = [{{ 0 = {{ buffer = "in" }} }}, {{ 0 = {{ buffer = "out" }} }}]
"""
CUT = [name for name, text in KERNELS.items() if "// cut" in text]
IMITATED = ("phases", "counts", "bytes", "copies", "bulk-load", "bulk-store", "producer")
slow = pytest.mark.slow


@pytest.fixture
def launch(tmp_path):
    INPUT.tofile(tmp_path / "in.bin")
    (tmp_path / "launch.toml").write_text(LAUNCH)
    return tmp_path / "launch.toml"


def run(text, launch, **options):
    return execute(parse_module(Source(text, "k.ptx")), read_launch(launch), Options(checks=True, **options))


def changed(name, old, new):
    text, count = re.subn(old, new, KERNELS[name], flags=re.MULTILINE)
    assert count
    return text


def cut_lines(text):
    lines = text.splitlines()
    return [lines.index("// cut") + 2, lines.index("// end")]


def recipe(folder, text, launch=None, cut=None):
    return write_recipe(folder, text, cut or f"lines = {cut_lines(text)}", launch=launch)


@pytest.mark.parametrize("is_backwards", [False, True])
@pytest.mark.parametrize("name", KERNELS)
def test_kernel_gives_the_bytes_of_an_h100_and_no_warning(launch, name, is_backwards):
    outcome = run(KERNELS[name], launch, numerics="hopper", is_backwards=is_backwards)
    words = outcome.memory["out"].view("<u4").reshape(THREADS, WORDS).copy()
    if name == "wide":  # ptxas 13.0 drops a `.param .b128`, so the H100 stored zeros for what the call returns
        low, high = INPUT.view("<u8").reshape(THREADS, -1)[:, :2].T
        is_turned = INPUT[::WORDS] >> 31 == 1
        for _ in range(3):
            low, high = np.where(is_turned, high, low), np.where(is_turned, low + high, high)
        np.testing.assert_array_equal(words.view("<u8")[:, 2:].T, [high, low])
        words[:, 4:] = 0
    assert digest(words.tobytes()) == RECORDED[name]
    assert not outcome.warnings


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("phases", r"\[gate\], 96", "[gate], 97", "deadlock.* `gate` still lacks 1 of its arrivals"),
        ("phases", r"@first mbarrier.init.shared.b64 \[gate\], 96;", "", "no mbarrier at byte 0 of shared `gate`"),
        ("counts", r"\[gate\], 3;", "[gate], 6;", "cannot count 6 more arrivals"),
        ("bulk-load", r"\[gate\], 1024", "[gate], 1040", "deadlock.* still expects 16 bytes"),
        ("bulk-load", r"\[gate\], 1024", "[gate], 992", "deadlock.* got 32 bytes more"),
        ("bulk-load", ", 768,", ", 760,", "760 bytes is not one of a multiple of 16"),
        ("bulk-load", r"\[base\+1024\]", "[base+2560]", "out of bounds"),
        ("producer", r"^bar.arrive.*// emptied", "", "not all threads reach this barrier"),
        ("producer", r"bar.sync 1, 96", "bar.sync 1, 64", "cannot be for 64 threads"),
        ("producer", r"^bar.arrive.*// emptied", "bar.arrive 2, 96; bar.arrive 2, 96;", "comes to barrier 2 again"),
    ],
)
def test_a_broken_protocol_is_a_fault(launch, name, old, new, message):
    with pytest.raises(Fault, match=message):
        run(changed(name, old, new), launch)


@pytest.mark.parametrize(
    ("name", "old", "new", "rival"),
    [
        ("phases", r"^.*// filled", "bar.warp.sync -1;", "warp"),
        ("phases", r"mbarrier.arrive.shared.b64", "mbarrier.arrive.relaxed.cta.shared.b64", "warp"),
        ("phases", r"^.*// initialised", "", "warp"),
        ("bulk-load", r"^.*// filled", "bar.sync 0;", "a bulk copy"),
        ("bulk-store", r"read 1;", "read 2;", "a bulk copy"),
        ("producer", r"(st.shared.*// stored)\n(.*// filled)", r"\2\n\1", "warp"),
    ],
)
def test_what_nothing_orders_is_a_race(launch, name, old, new, rival):
    text = changed(name, old, new)
    if "filled" in old and name == "phases":
        text = text.replace(", %r30, 3;", ", %r30, 1;")
    assert any(f"races with {rival}" in finding.diagnostic.message for finding in run(text, launch).warnings)


def test_a_long_wait_for_a_busy_warp_is_no_deadlock(launch):
    work = "setp.ne.u32 %p3, warp, 0; @%p3 bra IDLE; BUSY: nanosleep.u32 1; add.u32 %r32, %r32, 1;"
    work += " setp.lt.u32 %p3, %r32, 70000; @%p3 bra BUSY; IDLE:"
    outcome = run(changed("phases", "^mov.u32 %r30, 0;", f"mov.u32 %r30, 0; mov.u32 %r32, 0; {work}"), launch)
    assert outcome.warp_instructions > 4 * 70000
    assert not outcome.warnings


@pytest.mark.parametrize(
    ("name", "target"),
    [
        *(pytest.param(name, "gfx1201", marks=slow) for name in CUT),
        *(pytest.param(name, "gfx1100", marks=slow) for name in ("producer", "elections", "contention")),
    ],
)
def test_a_cut_verifies_as_machine_code(splice, tmp_path, launch, name, target):
    ran = splice("verify", recipe(tmp_path, KERNELS[name], launch), "--target", target, "--json")
    assert (ran.json["verdict"], ran.json["level"]) == ("identical", "machine"), ran.text
    assert ("it imitates the mbarriers" in ran.out) == (name in IMITATED)


@slow
@pytest.mark.parametrize("name", ["wide", "callees"])
def test_ptxas_accepts_the_splice(splice, tmp_path, name):
    assert splice("build", recipe(tmp_path, KERNELS[name]), "-o", "built").code == 0
    assemble(tmp_path / "built" / "spliced.ptx", "sm_90")


@slow
def test_a_wrong_body_between_barriers_is_found(splice, tmp_path, launch):
    assert splice("lift", recipe(tmp_path, KERNELS["producer"], launch), "-o", "lifted").code == 0
    source = tmp_path / "lifted" / "body.hip"
    text, count = re.subn(r"(load<SHARED, u32>\(\w+), 0\)", r"\1 ^ 4, 0)", source.read_text(), count=1)
    assert count
    source.write_text(text)
    assert splice("verify", tmp_path / "lifted" / "recipe.toml", "--json").json["verdict"] == "different"


# Each arm waits for the other, which a warp can and a wave cannot.
_ARMS = """@first mbarrier.init.shared.b64 [gate], 1; @first mbarrier.init.shared.b64 [back], 95; bar.sync 0;
@first bra LEADER;
mbarrier.arrive.shared.b64 _, [back];
FOLLOW: mbarrier.test_wait.parity.shared.b64 %p1, [gate], 0; @!%p1 bra FOLLOW;
bra JOINED;
LEADER: mbarrier.test_wait.parity.shared.b64 %p1, [back], 0; @!%p1 bra LEADER;
mbarrier.arrive.shared.b64 _, [gate];
JOINED:
// cut
add.u32 %r10, %r1, %r2;"""


@slow
def test_an_imitation_that_hangs_leaves_the_verdict_to_the_bitcode(splice, tmp_path, launch):
    text = changed("all-or-one", r"(?s)^// cut.*(?=\n// end)", _ARMS)
    ran = splice("verify", recipe(tmp_path, text, launch), "--json")
    assert (ran.json["verdict"], ran.json["level"]) == ("identical", "bitcode"), ran.text
    assert "did not finish" in ran.out


@pytest.mark.parametrize(
    ("name", "reason"),
    [("phases", "no barrier objects"), ("bulk-store", "no bulk copies"), ("producer", "bar.arrive"), ("parts", "64")],
)
def test_what_amd_lacks_is_refused_with_a_range_that_passes(splice, tmp_path, launch, name, reason):
    ran = splice("check", recipe(tmp_path, KERNELS[name], launch, "whole = true"), "--json")
    problem = ran.json["problems"][0]
    assert reason in problem["message"]
    suggested = re.search(r"lines = \[\d+, \d+\]", problem["hint"])[0]
    checked = splice("check", recipe(tmp_path, KERNELS[name], launch, suggested))
    assert checked.code == 0, checked.text


@pytest.mark.parametrize(
    ("bound", "block", "is_taken"),
    [
        ("", "", False),
        (".maxntid 128", "", False),
        (".maxntid 96", "", True),
        (".reqntid 32, 3", "", True),
        ("", "block = [90, 1, 1]", True),
        ("", "block = [128, 1, 1]", False),
    ],
)
def test_a_counted_barrier_needs_a_block_that_is_known_to_be_its_count(splice, tmp_path, bound, block, is_taken):
    text = changed("all-or-one", r"bar.sync 5, %r30", "bar.sync 5, 96").replace("u64 out)", f"u64 out) {bound}")
    path = recipe(tmp_path, text)
    path.write_text(path.read_text().replace("[kernel]\n", f"[kernel]\n{block}\n"))
    problems = splice("check", path, "--json").json["problems"]
    assert (not problems) == is_taken
    assert all(("block = [x, y, z]" in problem["hint"]) == (not block) for problem in problems)


@slow
def test_a_wide_live_out_is_compared_without_a_launch(splice, tmp_path):
    lines = "mov.b128 %q0, {%r1, %r2, %r3, %r4};\n// cut\nmov.b128 {%rd1, %rd2}, %q0; sub.u64 %rd2, %rd2, %rd1;"
    lines += " mov.b128 %q1, {%rd1, %rd2};\n// end\nmov.b128 {%r10, %r11, %r12, %r13}, %q1;"
    path = recipe(tmp_path, changed("all-or-one", r"(?s)^// cut.*// end", lines))
    verdict = splice("verify", path, "--json").json
    assert (verdict["verdict"], verdict["level"]) == ("identical", "machine")
    assert splice("lift", path, "-o", "lifted").code == 0
    source = tmp_path / "lifted" / "body.hip"
    source.write_text(source.read_text().replace(" - ", " + "))
    (difference,) = splice("verify", tmp_path / "lifted" / "recipe.toml", "--json").json["differences"]
    assert difference["register"] == "%q1.hi"


@slow
def test_the_oracle_sees_a_stage_of_128_bits(splice, tmp_path, launch):
    text = KERNELS["wide"]
    line = next(number for number, each in enumerate(text.splitlines(), 1) if "st.shared.b128" in each)
    path = recipe(tmp_path, text, launch)
    path.write_text(path.read_text() + f"[[stage]]\nname = 'turned'\nline = {line}\nregisters = ['%q0']\n")
    ran = splice("oracle", path)
    assert ran.code == 0, ran.text
    assert "turned" in ran.text
