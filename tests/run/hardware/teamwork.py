"""Kernels in which warps wait for each other, or use what one block or warp has. As a script, this records a GPU:

    python tests/run/hardware/teamwork.py tests/data/h100/teamwork.json

It needs CuPy and nothing of the product. The lines between `// cut` and `// end` are for tests to cut.
"""

import hashlib
import json
import sys
from pathlib import Path

import numpy as np

THREADS, WORDS, DYNAMIC_SHARED = 96, 8, 272
# Small whole numbers as pairs of halves, so that their products are exact on any GPU.
INPUT = (np.arange(2 * THREADS * WORDS) ** 3 // 7 % 9 - 4).astype("<f2").view("<u4")

# The lines write %r10 to %r17, and find the thread's inputs in %r1 to %r8. `cell` is the thread's word of `room`, and
# `across` that of a thread in another warp.
_FRAME = """.version 8.7
.target sm_90
.address_size 64
{before}
.visible .entry k(.param .u64 in, .param .u64 out)
{{
.reg .b32 %r<40>, t, warp, cell, across; .reg .b64 %rd<8>, base, from, to; .reg .pred %p<4>, first; .reg .b128 %q<4>;
.shared .align 16 .b8 room[3072]; .shared .align 8 .b64 gate, back;
ld.param.u64 base, [in]; ld.param.u64 to, [out]; mov.u32 t, %tid.x; shr.u32 warp, t, 5; setp.eq.u32 first, t, 0;
mad.wide.u32 from, t, 32, base; mad.wide.u32 to, t, 32, to; mov.u32 %r0, room; mad.lo.u32 cell, t, 4, %r0;
add.u32 across, t, 33; rem.u32 across, across, 96; mad.lo.u32 across, across, 4, %r0;
ld.global.v4.b32 {{%r1, %r2, %r3, %r4}}, [from]; ld.global.v4.b32 {{%r5, %r6, %r7, %r8}}, [from+16];
mov.b32 %r10, 0; mov.b32 %r11, 0; mov.b32 %r12, 0; mov.b32 %r13, 0;
mov.b32 %r14, 0; mov.b32 %r15, 0; mov.b32 %r16, 0; mov.b32 %r17, 0;
{lines}
st.global.v4.b32 [to], {{%r10, %r11, %r12, %r13}}; st.global.v4.b32 [to+16], {{%r14, %r15, %r16, %r17}};
ret;
}}
"""

_PRODUCT = """mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%r10, %r11, %r12, %r13}, {%r20, %r2, %r3, %r4},
    {%r5, %r20}, {%r10, %r11, %r12, %r13};"""


def _until(wait):
    return f"{{ AGAIN: {wait}; @!%p1 bra AGAIN; }}"


def _has_ended(parity, result):
    return f"mbarrier.test_wait.parity.shared.b64 %p1, [gate], {parity}; selp.u32 {result}, 1, 2, %p1;"


_PHASES = f"""@first mbarrier.init.shared.b64 [gate], 96; cvta.shared.u64 %rd2, back;
@first mbarrier.init.b64 [%rd2], 96;
bar.sync 0; // initialised
mov.u32 %r30, 0;
ROUND: st.shared.u32 [cell], %r1;
mbarrier.arrive.shared.b64 %rd1, [gate];
{_until("mbarrier.test_wait.shared.b64 %p1, [gate], %rd1")} // filled
// cut
ld.shared.u32 %r20, [across];
{_PRODUCT}
// end
mbarrier.arrive.release.cta.b64 _, [%rd2]; and.b32 %r31, %r30, 1; mov.b32 %r1, %r6; mov.b32 %r6, %r7;
{_until("mbarrier.try_wait.parity.b64 %p1, [%rd2], %r31, 1000")} // emptied
add.u32 %r30, %r30, 1; setp.lt.u32 %p2, %r30, 3; @%p2 bra ROUND;
bar.sync 0; @first mbarrier.inval.shared.b64 [gate];"""

_COUNTS = f"""@!first bra DONE;
mbarrier.init.shared.b64 [gate], 7; {_has_ended(1, "%r10")} {_has_ended(0, "%r11")}
mbarrier.arrive.noComplete.shared.b64 %rd1, [gate], 2; mbarrier.pending_count.b64 %r12, %rd1;
mbarrier.arrive_drop.noComplete.shared.b64 %rd1, [gate], 3; mbarrier.pending_count.b64 %r13, %rd1;
mbarrier.arrive_drop.shared.b64 _, [gate]; {_has_ended(0, "%r14")}
mbarrier.arrive.shared.b64 _, [gate]; {_has_ended(0, "%r15")}
mbarrier.arrive.shared.b64 _, [gate], 2; {_has_ended(1, "%r16")}
mbarrier.arrive.shared.b64 _, [gate]; {_has_ended(1, "%r17")}
DONE:
// cut
add.u32 %r17, %r17, %r1;
// end"""

_BYTES = f"""@!first bra DONE;
mbarrier.init.shared.b64 [gate], 2; mbarrier.expect_tx.relaxed.cta.shared.b64 [gate], 48;
mbarrier.arrive.expect_tx.shared.b64 _, [gate], 16; {_has_ended(0, "%r10")}
mbarrier.arrive.shared.b64 _, [gate]; {_has_ended(0, "%r11")}
mbarrier.complete_tx.relaxed.cta.shared.b64 [gate], 32; {_has_ended(0, "%r12")}
mbarrier.complete_tx.relaxed.cta.shared.b64 [gate], 32; {_has_ended(0, "%r13")}
mbarrier.complete_tx.relaxed.cta.shared.b64 [gate], 16; mbarrier.arrive.shared.b64 _, [gate]; {_has_ended(1, "%r14")}
mbarrier.arrive_drop.expect_tx.shared.b64 _, [gate], 16; {_has_ended(1, "%r15")}
mbarrier.arrive.shared.b64 _, [gate]; {_has_ended(0, "%r16")}
DONE:
// cut
add.u32 %r17, %r16, %r1;
// end"""

_COPIES = f"""@first mbarrier.init.shared.b64 [gate], 192;
bar.sync 0;
cp.async.ca.shared.global [cell], [from+4], 4; cp.async.mbarrier.arrive.noinc.shared.b64 [gate];
cp.async.ca.shared.global [cell+384], [from+8], 4; cp.async.mbarrier.arrive.shared.b64 [gate];
mbarrier.arrive.shared.b64 %rd1, [gate]; mov.u64 %rd2, %globaltimer;
{_until("mbarrier.try_wait.shared.b64 %p1, [gate], %rd1")}
mov.u64 %rd3, %globaltimer; setp.ge.u64 %p2, %rd3, %rd2; selp.u32 %r15, 1, 2, %p2;
// cut
ld.shared.u32 %r20, [across]; ld.shared.u32 %r14, [across+384];
{_PRODUCT}
// end"""

_BULK_LOAD = f"""@first mbarrier.init.shared.b64 [gate], 1; fence.mbarrier_init.release.cluster; fence.proxy.async;
bar.sync 0;
@!first bra ISSUED;
mbarrier.arrive.expect_tx.shared.b64 _, [gate], 1024;
cp.async.bulk.prefetch.L2.global [base], 1024;
cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [room], [base+64], 256, [gate];
cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes [room+256], [base+1024], 768, [gate];
ISSUED:
{_until("mbarrier.try_wait.parity.shared.b64 %p1, [gate], 0")} // filled
// cut
ld.shared.u32 %r20, [across]; ld.shared.u32 %r14, [cell+640];
{_PRODUCT}
// end"""

_BULK_STORE = """mad.lo.u32 %r30, t, 32, %r0; st.shared.v4.b32 [%r30], {%r1, %r2, %r3, %r4};
st.shared.v4.b32 [%r30+16], {%r5, %r6, %r7, %r8}; fence.proxy.async.shared::cta;
cp.async.bulk.global.shared::cta.bulk_group [to], [%r30+16], 16; cp.async.bulk.commit_group;
cp.async.bulk.global.shared::cta.bulk_group [to+16], [%r30], 16; cp.async.bulk.commit_group;
cp.async.bulk.wait_group.read 1; // read
st.shared.u32 [%r30+16], t;
cp.async.bulk.wait_group 0; fence.proxy.async.global;
// cut
ld.global.v4.b32 {%r14, %r15, %r16, %r17}, [to]; ld.global.v4.b32 {%r10, %r11, %r12, %r13}, [to+16];
// end"""


def _bulk_reduction(first, second):
    return f"""mad.lo.u32 %r30, t, 32, %r0; st.shared.v4.b32 [%r30], {{%r1, t, %r3, %r4}}; fence.proxy.async;
st.global.v4.b32 [to], {{%r5, 9, %r7, %r8}}; st.global.v4.b32 [to+16], {{%r8, 9, %r6, %r5}}; fence.proxy.async;
cp.reduce.async.bulk.global.shared::cta.bulk_group.{first} [to], [%r30], 16;
cp.reduce.async.bulk.global.shared::cta.bulk_group.{second} [to+16], [%r30], 16;
cp.async.bulk.commit_group; cp.async.bulk.wait_group 0; fence.proxy.async;
ld.global.v4.b32 {{%r10, %r11, %r12, %r13}}, [to]; ld.global.v4.b32 {{%r14, %r15, %r16, %r17}}, [to+16];"""


_PRODUCER = f"""and.b32 %r30, t, 31; mad.lo.u32 %r30, %r30, 4, %r0; mov.u32 %r31, 0; setp.eq.u32 %p2, warp, 2;
ROUND: @%p2 bra PRODUCE;
bar.sync 1, 96;
// cut
ld.shared.u32 %r20, [%r30];
{_PRODUCT}
// end
bar.arrive 2, 96; // emptied
bra NEXT;
PRODUCE: st.shared.u32 [%r30], %r1; // stored
bar.arrive 1, 96; // filled
mov.b32 %r1, %r6; mov.b32 %r6, %r7; barrier.sync 2, 96;
NEXT: add.u32 %r31, %r31, 1; setp.lt.u32 %p1, %r31, 3; @%p1 bra ROUND;"""

_PARTS = """setp.lt.s32 %p1, %r1, 0; setp.eq.u32 %p2, warp, 2; @%p2 bra DONE;
bar.red.popc.u32 %r10, 3, 64, %p1; bar.red.and.pred %p3, 3, 64, !%p2; selp.u32 %r11, 1, 2, %p3;
barrier.red.or.pred %p3, 4, 64, %p2; selp.u32 %r12, 1, 2, %p3;
DONE:"""

_ALL_OR_ONE = """// cut
setp.lt.s32 %p1, %r1, 0; st.shared.u32 [cell], %r2; mov.u32 %r30, %ntid.x; bar.sync 5, %r30;
ld.shared.u32 %r10, [across]; bar.red.popc.u32 %r11, 6, 96, %p1;
add.u32 %r31, warp, 7; bar.red.popc.u32 %r12, %r31, 32, %p1; bar.red.or.pred %p2, %r31, 32, first;
selp.u32 %r13, 1, 2, %p2;
// end"""

_IDS = """// cut
mov.u32 %r30, %warpid; mov.u32 %r10, %nwarpid; setp.lt.u32 %p1, %r30, %r10; selp.u32 %r11, 1, 2, %p1;
match.all.sync.b32 %r12, %r30, -1; mov.u32 %r13, %dynamic_smem_size;
mov.u32 %r30, %smid; mov.u32 %r31, %nsmid; setp.lt.u32 %p1, %r30, %r31; selp.u32 %r14, 1, 2, %p1;
// end
st.shared.u32 [cell], t; mov.u32 %r30, %clock; mov.u32 %r31, %clock; sub.u32 %r30, %r31, %r30;
setp.ge.s32 %p1, %r30, 0; selp.u32 %r15, 1, 2, %p1; ld.shared.u32 %r16, [cell];"""

_ELECTIONS = f"""// cut
elect.sync %r10|%p1, -1; selp.u32 %r14, 1, 2, %p1; mov.b32 %r20, %r1; mov.b32 %r10, 0;
{_PRODUCT}
setp.lt.s32 %p2, %r1, 0; vote.sync.ballot.b32 %r30, %p2, -1; @!%p2 bra DONE;
elect.sync %r15|%p1, %r30; selp.u32 %r16, 1, 2, %p1;
DONE: and.b32 %r31, t, 24; setp.eq.u32 %p3, %r31, 8; @%p3 elect.sync %r17|%p1, 0xff00;
// end"""

_WIDE = f"""ld.global.b128 %q0, [from]; mov.u32 %r30, 0; mov.b128 %q1, {{%r8, %r7, %r6, %r5}};
// cut
ROUND: mov.b128 {{%rd1, %rd2}}, %q0; add.u64 %rd1, %rd1, %rd2; setp.lt.s32 %p1, %r1, 0;
@%p1 mov.b128 %q0, {{%rd2, %rd1}};
add.u32 %r30, %r30, 1; setp.lt.u32 %p2, %r30, 3; @%p2 bra ROUND;
mad.lo.u32 %r31, t, 16, %r0; st.shared.b128 [%r31], %q1; ld.shared.u32 %r20, [%r31+4];
{_PRODUCT}
{{ .param .b128 given; .param .b128 taken; st.param.b128 [given], %q0; call (taken), turn, (given);
ld.param.b128 %q2, [taken]; }}
// end
mov.b128 {{%r14, %r15, %r16, %r17}}, %q2;"""
_TURN = """.func (.param .b128 result) turn(.param .b128 wide) { .reg .b128 q; .reg .b64 low, high;
ld.param.b128 q, [wide]; mov.b128 {low, high}, q; mov.b128 q, {high, low}; st.param.b128 [result], q; ret; }"""

# Every thread adds to one 128-bit sum, so a lost update would show.
_CONTENTION = """mov.b64 %rd1, 0; mov.b128 %q0, {%rd1, %rd1}; @first st.shared.b128 [room], %q0; bar.sync 0;
// cut
cvt.u64.u32 %rd3, %r1;
RETRY: mov.b128 {%rd1, %rd2}, %q0; add.u64 %rd4, %rd1, %rd3; add.u64 %rd5, %rd2, 1; mov.b128 %q1, {%rd4, %rd5};
atom.shared.cas.b128 %q0, [room], %q0, %q1; mov.b128 {%rd4, %rd5}, %q0; setp.ne.u64 %p1, %rd5, %rd2; @%p1 bra RETRY;
bar.sync 0; ld.shared.v4.b32 {%r10, %r11, %r12, %r13}, [room];
// end"""

_SWAP = """.func (.param .b32 result) swap(.param .b32 given) { .shared .align 4 .u32 room[96]; .reg .b32 a<3>;
mov.u32 a0, %tid.x; ld.param.b32 a1, [given]; ld.shared.u32 a2, room[a0]; st.shared.u32 room[a0], a1;
st.param.b32 [result], a2; ret; }
.func (.param .align 4 .b8 both[8]) pick(.param .align 4 .b8 four[16], .param .b32 at) { .reg .b32 a<3>; .reg .b64 d<3>;
ld.param.b32 a0, [at]; cvt.u64.u32 d0, a0; mov.b64 d1, four; add.u64 d1, d1, d0; ld.param.u32 a1, [d1];
st.local.u32 [d1], 77; cvta.local.u64 d1, d1; ld.u32 a0, [d1]; ld.param.u32 a2, [four+4]; add.u32 a2, a2, a0;
st.param.b32 [both], a1; st.param.b32 [both+4], a2; ret; }"""


def _swap(result, given):
    scope = "{{ .param .b32 a; .param .b32 b; st.param.b32 [a], {}; call (b), swap, (a); ld.param.b32 {}, [b]; }}"
    return scope.format(given, result)


_CALLEES = f"""st.shared.u32 [cell], %r8; {_swap("%r30", "%r1")}
// cut
{_swap("%r10", "%r2")} ld.shared.u32 %r12, [cell]; shl.b32 %r31, t, 3; and.b32 %r31, %r31, 8;
{{ .param .align 4 .b8 a[16]; .param .b32 b; .param .align 4 .b8 c[8]; st.param.b32 [a], %r1; st.param.b32 [a+4], %r2;
st.param.b32 [a+8], %r3; st.param.b32 [a+12], %r4; st.param.b32 [b], %r31; call (c), pick, (a, b);
ld.param.b32 %r13, [c]; ld.param.b32 %r14, [c+4]; }}
// end
{_swap("%r11", "%r3")}"""

KERNELS = {
    name: _FRAME.format(before=before, lines=lines)
    for name, before, lines in (
        ("phases", "", _PHASES),
        ("counts", "", _COUNTS),
        ("bytes", "", _BYTES),
        ("copies", "", _COPIES),
        ("bulk-load", "", _BULK_LOAD),
        ("bulk-store", "", _BULK_STORE),
        ("bulk-sums", "", _bulk_reduction("add.f32", "add.noftz.f16")),
        ("bulk-extremes", "", _bulk_reduction("max.s64", "min.bf16")),
        ("producer", "", _PRODUCER),
        ("parts", "", _PARTS),
        ("all-or-one", "", _ALL_OR_ONE),
        ("ids", "", _IDS),
        ("elections", "", _ELECTIONS),
        ("wide", _TURN, _WIDE),
        ("contention", "", _CONTENTION),
        ("callees", _SWAP, _CALLEES),
    )
}


def digest(data):
    return hashlib.sha256(data).hexdigest()[:16]


def on_gpu(text):
    import cupy

    out = cupy.zeros(THREADS * WORDS, "uint32")
    module = cupy.cuda.function.Module()
    module.load(text.encode())
    module.get_function("k")((1,), (THREADS,), (cupy.asarray(INPUT), out), shared_mem=DYNAMIC_SHARED)
    return out.get()


if __name__ == "__main__":
    digests = {name: digest(on_gpu(text).tobytes()) for name, text in KERNELS.items()}
    Path(sys.argv[1]).write_text(json.dumps(digests, indent=0) + "\n")
