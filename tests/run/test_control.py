"""Divergence, calls, barriers, state spaces, watches and counts."""

import numpy as np
import pytest

from splicer.ptx import Label
from splicer.run import Fault, Options, Watch, execute
from tests.run.kernels import launch_of, module_of, run, words

ALL = 0xFFFFFFFF
LANES = range(32)


def test_lanes_reconverge_after_a_branch_and_after_a_loop():
    body = """and.b32 %r0, %t, 1; setp.eq.u32 %p0, %r0, 0; @%p0 bra even;
        activemask.b32 %r1; bra join;
        even: activemask.b32 %r1;
        join: mov.u32 %r2, 0;
        loop: add.u32 %r2, %r2, 1; setp.le.u32 %p1, %r2, %t; @%p1 bra loop;
        activemask.b32 %r3; st.global.b32 [mine], %r1; st.global.b32 [mine+128], %r2; st.global.b32 [mine+256], %r3;"""
    expected = [0x55555555, 0xAAAAAAAA] * 16 + [lane + 1 for lane in LANES] + [ALL] * 32
    assert words(run(body, data=np.zeros(96, "u4"))) == expected


def test_shuffles_on_both_sides_of_a_branch_meet():
    body = """setp.lt.u32 %p0, %t, 16; @%p0 bra low;
        add.u32 %r0, %t, 100; shfl.sync.bfly.b32 %r1, %r0, 16, 31, -1; st.global.b32 [mine], %r1; bra done;
        low: shfl.sync.bfly.b32 %r2, %t, 16, 31, -1; st.global.b32 [mine], %r2;
        done:"""
    assert words(run(body)) == [*range(116, 132), *range(16)]


def test_a_lock_passes_between_lanes_warps_and_blocks():
    body = """spin: atom.global.cas.b32 %r0, [base], 0, 1; setp.ne.u32 %p0, %r0, 0; @%p0 bra spin;
        ld.volatile.global.u32 %r1, [base+4]; add.u32 %r1, %r1, 1; st.volatile.global.u32 [base+4], %r1;
        atom.global.exch.b32 %r0, [base], 0;"""
    assert words(run(body, threads=64, blocks=2))[:2] == [0, 128]


def test_threads_that_have_returned_do_not_hold_up_a_barrier():
    body = """setp.ge.u32 %p0, %t, 40; @%p0 bra done;
        st.shared.b32 [cell], %t; bar.sync 0; mad.lo.s32 %r0, %t, -4, 156; ld.shared.b32 %r1, [%r0];
        st.global.b32 [mine], %r1;
        done:"""
    outcome = run(body, threads=96, checks=True)
    assert words(outcome) == [*range(39, -1, -1), *[0] * 56]
    assert not outcome.warnings


def test_a_named_barrier_orders_a_producer_before_its_consumer():
    body = """setp.lt.u32 %p0, %t, 32; @%p0 bra consume; setp.ge.u32 %p0, %t, 64; @%p0 ret;
        st.shared.b32 [cell], %t; bar.arrive 3, 64; ret;
        consume: bar.sync 3, 64; ld.shared.b32 %r0, [cell+128]; st.global.b32 [mine], %r0;"""
    outcome = run(body, threads=96, checks=True)
    assert words(outcome)[:32] == list(range(32, 64))
    assert not outcome.warnings


def test_an_indexed_branch_sends_each_lane_its_own_way():
    body = """rem.u32 %r0, %t, 3; ways: .branchtargets a, b, c; brx.idx %r0, ways;
        a: mov.u32 %r1, 10; bra done; b: mov.u32 %r1, 20; bra done; c: mov.u32 %r1, 30;
        done: activemask.b32 %r2; and.b32 %r1, %r1, %r2; st.global.b32 [mine], %r1;"""
    assert words(run(body)) == [10 * (lane % 3 + 1) for lane in LANES]


def test_a_guarded_call_with_an_early_return():
    function = """.func (.param .b32 r) f(.param .align 4 .b8 x[8]) { .reg .b32 a, b; .reg .pred p;
        ld.param.v2.b32 {a, b}, [x]; st.param.b32 [r], b; setp.lt.u32 p, a, 8; @p ret;
        st.param.b32 [r], a; ret; }"""
    body = """setp.lt.u32 %p0, %t, 20; mov.u32 %r0, 1;
        { .param .align 4 .b8 x[8]; .param .b32 r; st.param.b32 [x], %t; st.param.b16 [x+4], 7; st.param.b16 [x+6], 0;
          @%p0 call (r), f, (x); @%p0 ld.param.b32 %r0, [r]; } st.global.b32 [mine], %r0;"""
    assert words(run(body, function)) == [*[7] * 8, *range(8, 20), *[1] * 12]


FIBONACCI = """.func (.param .b32 r) fib(.param .b32 x) { .reg .b32 n, m, a, b; .reg .pred p;
    ld.param.b32 n, [x]; st.param.b32 [r], n; setp.lt.u32 p, n, 2; @p ret;
    { .param .b32 y, s; sub.u32 m, n, 1; st.param.b32 [y], m; call (s), fib, (y); ld.param.b32 a, [s]; }
    { .param .b32 y, s; sub.u32 m, n, 2; st.param.b32 [y], m; call (s), fib, (y); ld.param.b32 b, [s]; }
    add.u32 a, a, b; st.param.b32 [r], a; ret; }"""


def test_recursion_to_a_different_depth_in_each_lane():
    body = "rem.u32 %r0, %t, 8; call (%r1), fib, (%r0); st.global.b32 [mine], %r1;"
    outcome = run(body, FIBONACCI, blocks=2, checks=True)
    assert (words(outcome), outcome.warnings) == ([0, 1, 1, 2, 3, 5, 8, 13] * 8, [])
    with pytest.raises(Fault, match="too deeply"):
        run("call (%r1), fib, (100000);", FIBONACCI)


def test_a_call_through_a_table_of_functions():
    functions = (
        FIBONACCI
        + """.func (.param .b32 r) nine(.param .b32 x) { st.param.b32 [r], 9; ret; }
        .global .u64 table[2] = {fib, nine};"""
    )
    body = """and.b32 %r0, %t, 1; mov.u64 %rd0, table; mad.wide.u32 %rd0, %r0, 8, %rd0; ld.global.u64 %rd1, [%rd0];
        setp.eq.u32 %p0, %t, 2; @%p0 mov.u64 %rd1, nine;
        { .param .b32 y, s; st.param.b32 [y], 7; like: .callprototype (.param .b32 _) _ (.param .b32 _);
          call (s), %rd1, (y), like; ld.param.b32 %r1, [s]; } st.global.b32 [mine], %r1;"""
    assert words(run(body, functions))[:5] == [13, 9, 9, 9, 13]
    with pytest.raises(Fault, match="trapped"):
        run(body.replace("%rd1, nine", "%rd1, 0"), functions)


def test_one_generic_load_reaches_a_different_space_in_each_lane():
    before = ".const .b32 fixed[2] = {0, 33}; .global .b32 variable = 44; .global .u64 pointer = generic(variable);"
    body = """.local .align 4 .b32 depot[4]; st.local.b32 [depot+8], 11; st.shared.b32 [cell], 22;
        cvta.local.u64 %rd0, depot; add.u64 %rd0, %rd0, 8; rem.u32 %r0, %t, 4;
        setp.eq.u32 %p0, %r0, 1; cvt.u64.u32 %rd1, cell; @%p0 cvta.shared.u64 %rd0, %rd1;
        setp.eq.u32 %p0, %r0, 2; @%p0 cvta.const.u64 %rd0, fixed+4;
        setp.eq.u32 %p0, %r0, 3; @%p0 ldu.global.u64 %rd0, [pointer];
        ld.b32 %r1, [%rd0]; st.global.b32 [mine], %r1;"""
    assert words(run(body, before)) == [11, 22, 33, 44] * 8


def test_an_asynchronous_copy_fills_what_it_does_not_read_with_zeros():
    body = """st.shared.b32 [cell], -1; rem.u32 %r0, %t, 5; cp.async.ca.shared.global [cell], [mine], 4, %r0;
        cp.async.wait_all; ld.shared.b32 %r1, [cell]; st.global.b32 [mine], %r1;"""
    assert words(run(body, data=np.full(32, 0x44332211, "u4")))[:5] == [0, 0x11, 0x2211, 0x332211, 0x44332211]


def test_a_value_keeps_its_slot_through_a_loop_entered_in_the_middle():
    body = """mov.u32 %r0, 0; bra start;
        again: add.u32 %r5, %r0, 100; add.u32 %r6, %r5, %r5; add.u32 %r7, %r6, %r5; st.global.b32 [mine], %r7; bra use;
        start: mov.u32 %r1, 5; bra again;
        use: add.u32 %r0, %r0, %r1; add.u32 %r8, %r0, 1; add.u32 %r9, %r8, 1; setp.lt.u32 %p0, %r9, 20;
        @%p0 bra again;"""
    assert words(run(body)) == [3 * 115] * 32


def test_launches_share_buffers_and_module_variables():
    prepare = ".global .b32 kept; .visible .entry prep(.param .u64 data) { st.global.b32 [kept], 9; ret; }"
    module = module_of("ld.global.b32 %r0, [kept]; red.global.add.u32 [mine], %r0;", prepare)
    outcome = execute(module, launch_of(), before=[launch_of(entry="prep")], after=[launch_of()])
    assert words(outcome) == [18] * 32


def test_only_the_chosen_blocks_run():
    outcome = execute(module_of("st.global.b32 [mine], 1;"), launch_of(1, 5), Options(blocks=[3, 1]))
    assert words(outcome) == [0, 1, 0, 1, 0]


def test_watches_and_counts_follow_each_trip_of_a_loop():
    module = module_of("""mov.u32 %r0, 0; and.b32 %r1, %t, 1;
        loop: cvt.s64.s32 %rd0, %r0; sub.s32 %r0, %r0, 1; neg.s32 %r2, %r0; setp.le.s32 %p0, %r2, %r1;
        last: @%p0 bra loop;""")
    body = module.entry("k").body
    position = next(item.position for item in body.statements if isinstance(item, Label) and item.name == "last")
    named = {register.name: register for register in body.registers}
    watches = [Watch(position, (named["%rd0"], named["%p0"], named["%t"])), Watch(0, ())]
    outcome = execute(module, launch_of(64, 1200), Options(watches=watches, count_statements=True))
    looped, entered = outcome.visits
    assert (len(entered), len(looped)) == (2400, 4800)
    assert looped.block[:5].tolist() == [0, 0, 0, 0, 1]
    assert (looped.warp[:4].tolist(), looped.visit[:4].tolist()) == ([0, 0, 1, 1], [0, 1, 0, 1])
    assert (looped.mask[:2].tolist(), looped.sequence[:2].tolist()) == ([ALL, 0xAAAAAAAA], [1, 2])
    assert looped.values[-1, :, 30:].tolist() == [[0, (1 << 64) - 1], [0, 0], [0, 64 * 1200 - 1]]
    assert outcome.statement_counts["k"][position + 1] == 4800
    assert outcome.thread_instructions == 2400 * (32 * len(body.instructions) + 16 * 5)
