"""Each fault, warning and refusal, planted on a line that ends in `// here`."""

import pytest

from splicer.run import Fault, Options, execute
from splicer.support.errors import Inconclusive, SpliceError
from tests.run.kernels import launch_of, marked, module_of, run, words

MMA = "mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%r0, %r1}, {%t, %t}, {%t}, {%t, %t};"
FAULTS = {
    "past a buffer": ("out-of-bounds", "ld.global.b32 %r0, [mine+4]; // here"),
    "before a buffer": ("out-of-bounds", "st.global.b32 [mine+-4], 0; // here"),
    "null": ("out-of-bounds", "mov.u64 %rd0, 0; ld.b32 %r0, [%rd0]; // here"),
    "past shared memory": ("out-of-bounds", "ld.shared.b32 %r0, [cell+1000]; // here"),
    "past local memory": ("out-of-bounds", ".local .b32 x[2]; st.local.b32 [x+8], 0; // here"),
    "past the parameters": ("out-of-bounds", "ld.param.b32 %r0, [data+8]; // here"),
    "shared as global": ("out-of-bounds", "cvta.shared.u64 %rd0, tile; ld.global.b32 %r0, [%rd0]; // here"),
    "store to a parameter": ("out-of-bounds", "cvta.param.u64 %rd0, data; st.b32 [%rd0], 0; // here"),
    "vector": ("misaligned", "ld.shared.v2.b32 {%r0, %r1}, [cell]; // here"),
    "two barriers": ("barrier", "shr.u32 %r0, %t, 5; bar.sync %r0; // here"),
    "too few": ("barrier", "setp.lt.u32 %p0, %t, 32; @%p0 ret;\nbar.sync 1, 96; // here"),
    "half a warp": ("barrier", "setp.lt.u32 %p0, %t, 16;\n@%p0 bar.sync 0; // here\nst.global.b32 [mine], 1;"),
    "endless": ("step-limit", "again: bra again; // here"),
    "trap": ("trap", "setp.eq.u32 %p0, %t, 40; @%p0 trap; // here"),
    "divergent mma": ("partial-warp", f"setp.lt.u32 %p0, %t, 16; @%p0 {MMA} // here"),
    "index": ("bad-branch", "ways: .branchtargets a; brx.idx %t, ways; // here\na:"),
    "handle": ("bad-handle", "sust.b.2d.b32.zero [base, {%t, %t}], {%t}; // here"),
}
STORE = "\nst.global.b32 [mine], %r1; // here"
WARNINGS = {
    "write, read": (
        "shared-race",
        "st.shared.b32 [cell], 1; xor.b32 %r0, cell, 128;\nld.shared.b32 %r1, [tile]; // here",
    ),
    "read, write": ("shared-race", "ld.shared.b32 %r1, [cell+128];\nst.shared.b32 [cell], 1; // here"),
    "write, write": ("shared-race", "st.shared.b32 [tile], %t; // here"),
    "register": ("unset-stored", "add.u32 %r1, %r0, 1;" + STORE),
    "some lanes": ("unset-stored", "setp.ne.u32 %p0, %t, 5; @%p0 mov.u32 %r1, 0;" + STORE),
    "shared byte": ("unset-stored", "st.shared.b16 [cell], 1; ld.shared.b32 %r1, [cell];" + STORE),
    "through local": ("unset-stored", ".local .b32 x; st.local.b32 [x], %r0; ld.local.b32 %r1, [x];" + STORE),
    "through a shuffle": ("unset-stored", "shfl.sync.bfly.b32 %r1, %r0, 1, 31, -1;" + STORE),
    "through an mma": ("unset-stored", MMA.replace("{%t},", "{%r9},") + STORE),
    "address": ("unset-address", "ld.shared.b32 %r1, [%r0]; // here"),
    "branch": ("unset-branch", "setp.eq.u32 %p0, %r0, 1;\n@%p0 bra done; // here\ndone:"),
}
HARMLESS = {
    "barrier": "st.shared.b32 [cell], 1; bar.sync 0; ld.shared.b32 %r1, [tile]; bar.sync 0; st.shared.b32 [cell], 2;",
    "same value": "st.shared.b32 [tile], 7;",
    "atomics": "red.shared.add.u32 [tile], 1;",
    "unset half": "mov.b32 %r0, {5, %h0}; st.global.b16 [mine], %r0; and.b32 %r1, %r0, 255;" + STORE,
    "not selected": "setp.lt.u32 %p0, %t, 999; selp.b32 %r1, %t, %r0, %p0;" + STORE,
    "parked in shared": "st.shared.b32 [cell], %r0;",
}


@pytest.mark.parametrize(("code", "body"), FAULTS.values(), ids=FAULTS)
def test_fault(code, body):
    with pytest.raises(Fault) as caught:
        run(body, threads=64, step_limit=10_000)
    assert caught.value.diagnostic.code == code
    assert marked(caught.value.diagnostic)


def test_a_fault_names_the_first_thread_and_the_buffer():
    with pytest.raises(Fault, match=r"byte 4,000 of `data`.*block \[15, 0, 0\], warp 1, lane 8"):
        run("st.global.b32 [mine], 1;", threads=64, blocks=400, data=bytearray(4000))


@pytest.mark.parametrize(("code", "body"), WARNINGS.values(), ids=WARNINGS)
def test_warning(code, body):
    found = [finding.diagnostic for finding in run(body, threads=64, blocks=3, checks=True).warnings]
    assert [(diagnostic.code, marked(diagnostic)) for diagnostic in found] == [(code, True)]
    assert not run(body, threads=64).warnings


@pytest.mark.parametrize("body", HARMLESS.values(), ids=HARMLESS)
def test_no_warning(body):
    assert not run(body, threads=64, blocks=3, checks=True).warnings


GLOBAL_RACES = {
    "two warps write": (64, 1, "st.global.b32 [base], %t; // here"),
    "two blocks write": (32, 2, "st.global.b8 [base+1], %t; // here"),
    "write, read": (32, 2, "st.global.b32 [mine], 1; bar.sync 0;\nld.global.b32 %r0, [base]; // here"),
    "read, write": (64, 1, "ld.global.b32 %r0, [base+128];\nst.global.b32 [mine], 1; // here"),
}
ORDERED = {
    "barrier": "st.global.b32 [mine], 1; bar.sync 0; ld.global.b32 %r0, [base]; bar.sync 0; st.global.b32 [mine], 2;",
    "same value": "st.global.b32 [base], 7;",
    "atomics": "red.global.add.u32 [base], 1;",
    "other bytes": "shr.u32 %r0, %t, 5; mad.wide.u32 %rd0, %r0, 1, base; st.global.b8 [%rd0], %t;",
}


@pytest.mark.parametrize(("threads", "blocks", "body"), GLOBAL_RACES.values(), ids=GLOBAL_RACES)
def test_a_race_in_global_memory(threads, blocks, body):
    (found,) = launched(body, threads, blocks, global_races=True).warnings
    assert (found.diagnostic.code, found.subject, marked(found.diagnostic)) == ("global-race", "data", True)
    assert found.races.sum() == 1


@pytest.mark.parametrize("body", ORDERED.values(), ids=ORDERED)
def test_no_race_in_global_memory(body):
    assert not launched(body, 64, 1, global_races=True).warnings


def test_the_last_warp_and_block_can_go_first():
    tickets = "atom.global.add.u32 %r0, [base], 1; st.global.b32 [mine+4], %r0;"
    outcome = run(tickets, threads=64, blocks=2, data=bytearray(4 * 129), is_backwards=True)
    assert words(outcome)[1::32] == [96, 64, 32, 0]


def launched(body, threads, blocks, **options):
    """On one core, so that the blocks come in order."""
    return execute(module_of(body), launch_of(threads, blocks), Options(threads=1, **options))


def test_what_is_unset_reads_as_zero_in_every_block():
    body = """.local .b32 x; ld.local.b32 %r1, [x]; ld.shared.b32 %r2, [cell]; lop3.b32 %r1, %r0, %r1, %r2, 0xfe;
        st.global.b32 [mine], %r1; mov.u32 %r0, 1; st.local.b32 [x], %r0; st.shared.b32 [cell], %r0;"""
    assert not any(words(run(body, blocks=8)))


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("frobnicate.b32", "frobnicate.b32 %r0, %r1;"),
        ("add.wibble.s32", "add.wibble.s32 %r0, %r1, %r2;"),
        ("%pm0", "mov.u32 %r0, %pm0;"),
        ("tex.3d", "tex.3d.v4.f32.s32 {%r0, %r1, %r2, %r3}, [base, {%t, %t, %t, %t}];"),
        ("elsewhere", "call elsewhere;"),
    ],
)
def test_what_cannot_be_run_is_refused_before_the_run(name, line):
    with pytest.raises(Inconclusive, match=name) as caught:
        run(f"trap;\n{line} // here", ".extern .func elsewhere();")
    assert marked(caught.value.diagnostic)


@pytest.mark.parametrize("line", ["add.s32 %r0, %r1;", "add.s64 %r0, %r1, %r2;", "ld.b32 %r0, %r1;", "mov.b32 5, %r0;"])
def test_malformed_operands_are_bad_input(line):
    with pytest.raises(SpliceError) as caught:
        run(f"{line} // here")
    assert caught.value.exit_code == 2
    assert marked(caught.value.diagnostic)
