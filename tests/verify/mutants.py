"""Seeded mutants of generated bodies: one edit to the linked IR, or to one instruction of the code object."""

import re
import struct
from dataclasses import dataclass, replace

from splicer.link.bodies import assemble, disassemble
from splicer.run.rdna.code_object import parse_code_object
from splicer.run.rdna.decoder import decode
from splicer.run.rdna.lower import listing
from tests.helpers import HEADER

# A guarded edge, a loop, an exchange through shared memory, and stores.
SCALAR = (
    HEADER
    + """.visible .entry k(.param .u64 in, .param .u64 out, .param .u32 n) {
    .reg .pred %p<4>; .reg .b32 %r<12>; .reg .f32 %f<8>; .reg .b64 %rd<8>;
    .shared .align 4 .b8 TILE[256];
    ld.param.u64 %rd1, [in]; ld.param.u64 %rd2, [out]; ld.param.u32 %r4, [n];
    mov.u32 %r1, %tid.x; mov.u32 %r2, %ctaid.x; mad.lo.u32 %r3, %r2, 64, %r1;
    mad.wide.u32 %rd3, %r3, 8, %rd1; mad.wide.u32 %rd4, %r3, 8, %rd2;
    ld.global.v2.f32 {%f1, %f2}, [%rd3];
    mul.rn.f32 %f3, %f1, %f2;
    mov.u32 %r5, TILE; mad.lo.u32 %r6, %r1, 4, %r5;
    st.shared.f32 [%r6], %f3;
    bar.sync 0;
    xor.b32 %r7, %r1, 37; mad.lo.u32 %r8, %r7, 4, %r5;
    ld.shared.f32 %f4, [%r8];
    and.b32 %r9, %r1, 3;
AGAIN:
    fma.rn.f32 %f4, %f4, 0f3F400000, %f1;
    sub.u32 %r9, %r9, 1; setp.ge.s32 %p1, %r9, 0;
    @%p1 bra AGAIN;
    shfl.sync.bfly.b32 %f5, %f4, 2, 31, -1;
    sub.rn.f32 %f5, %f5, %f2; max.f32 %f5, %f5, 0f00000000;
    setp.ge.u32 %p2, %r3, %r4;
    @%p2 bra DONE;
    st.global.v2.f32 [%rd4], {%f4, %f5};
DONE:
    ret;
}
"""
)
# Two f16 products with a ReLU between them.
MATRIX = (
    HEADER
    + """.visible .entry k(.param .u64 in, .param .u64 out, .param .u32 n) {
    .reg .b16 %h<8>; .reg .b32 %r<40>; .reg .b64 %rd<8>;
    ld.param.u64 %rd1, [in]; ld.param.u64 %rd2, [out];
    mov.u32 %r0, %tid.x; mov.u32 %r30, %ctaid.x; mad.lo.u32 %r0, %r30, 64, %r0;
    mad.wide.u32 %rd4, %r0, 48, %rd1; mad.wide.u32 %rd5, %r0, 16, %rd2;
    ld.global.v4.u32 {%r1, %r2, %r3, %r4}, [%rd4];
    ld.global.v4.u32 {%r5, %r6, %r7, %r8}, [%rd4+16];
    ld.global.v4.u32 {%r9, %r10, %r11, %r12}, [%rd4+32];
    mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {%r20, %r21}, {%r1, %r2, %r3, %r4}, {%r5, %r6}, {%r9, %r10};
    mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {%r22, %r23}, {%r1, %r2, %r3, %r4}, {%r7, %r8}, {%r11, %r12};
    mov.u32 %r31, 0; max.f16x2 %r20, %r20, %r31; max.f16x2 %r21, %r21, %r31;
    mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {%r24, %r25}, {%r20, %r21, %r22, %r23}, {%r7, %r8}, {%r9, %r10};
    mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {%r26, %r27}, {%r20, %r21, %r22, %r23}, {%r5, %r6}, {%r11, %r12};
    st.global.v4.u32 [%rd5], {%r24, %r25, %r26, %r27};
    ret;
}
"""
)
LAUNCH = """entry = "k"
grid = [3, 1, 1]
block = [64, 1, 1]
[buffers.in]
size = 9216
fill = {{ type = "{type}", std = 1.0, seed = 1 }}
[buffers.out]
size = 3072
[[params]]
0 = {{ buffer = "in" }}
[[params]]
0 = {{ buffer = "out" }}
[[params]]
0 = {{ u32 = 171 }}
"""

_S_NOP = 0xBF800000
# These only tune speed, or guard against hazards that the executor does not model.
_HINTS = ("s_delay_alu", "s_nop", "s_clause", "s_sendmsg", "s_code_end", "s_wait_alu", "s_waitcnt_depctr", "s_set_inst")
_SWAPS = {
    **{" add ": " sub ", " and ": " or ", " or ": " and ", " xor ": " or ", " shl ": " lshr ", " lshr ": " shl "},
    **{" fadd ": " fsub ", " fsub ": " fadd ", " fmul ": " fadd ", " zext ": " sext "},
    **{" eq ": " ne ", " ne ": " eq ", " ult ": " ule ", " ugt ": " uge ", " sgt ": " sge ", " slt ": " sle "},
}
_PROMISES = re.compile(r" (?:nuw|nsw|disjoint|nneg|exact)\b")


@dataclass(frozen=True)
class Mutant:
    level: str
    change: str
    subject: object


def of_bitcode(subject, random):
    """Every mutant of the linked IR, shuffled. The code object stays right, so only the bitcode's trials can tell."""
    linked = subject.linked
    lines = disassemble(linked.bitcode).split("\n")
    edits = [(index, edited) for index, line in enumerate(lines) for edited in _edits(line)]
    random.shuffle(edits)
    for index, edited in edits:
        text = "\n".join([*lines[:index], edited, *lines[index + 1 :]])
        mutated = replace(linked, bitcode=assemble(text, linked.gpu))
        change = f"{lines[index].strip()}  ->  {edited.strip() or 'deleted'}"
        yield Mutant("bitcode", change, replace(subject, linked=mutated))


def _edits(line):
    if not line.startswith("  ") or " asm " in line:
        return
    if line.startswith(("  store ", "  fence ")) or "s.barrier" in line:
        yield ""
    if "call " not in line:
        yield from (_PROMISES.sub("", line.replace(old, new, 1)) for old, new in _SWAPS.items() if old in line)
    if found := re.search(r"= (?:add|mul|and|or|xor|shl|lshr|icmp) [\w ]*i(?:32|64) %[\w.]+, (-?\d+)$", line):
        yield _PROMISES.sub("", f"{line[: found.start(1)]}{int(found[1]) + 1}")
    if found := re.search(
        r"= (?:select i1 %[\w.]+, \w+ |shufflevector <[^>]+> )(%[\w.]+), (?:<[^>]+>|\w+) (%[\w.]+)", line
    ):
        yield line[: found.start(1)] + found[2] + line[found.end(1) : found.start(2)] + found[1] + line[found.end(2) :]
    if found := re.search(r"= extractelement <[^>]+> %[\w.]+, i\d+ (\d+)$", line):
        yield f"{line[: found.start(1)]}{int(found[1]) ^ 1}"


def of_machine_code(subject, random):
    """Without end: an instruction is deleted, or has one bit flipped so that it reads as another of its length."""
    data = subject.code_object
    code = parse_code_object(data, "k.hsaco")
    kernel = code.entry("k")
    start = data.index(code.image[kernel.code.start : kernel.code.stop]) - kernel.code.start
    placed = [item for item in listing(code, kernel) if not item.instruction.name.startswith(_HINTS)]
    seen = set()
    while True:
        item = random.choice(placed)
        words = list(item.instruction.words)
        if random.random() < 0.25:
            words = [_S_NOP] * len(words)
            after = "deleted"
        else:
            words[random.randrange(len(words))] ^= 1 << random.randrange(32)
            flipped = decode(words, code.gpu.generation)
            after = str(flipped)
            if flipped.size != item.instruction.size or not flipped.sources or after == str(item.instruction):
                continue
        if (item.address, after) not in seen:
            seen.add((item.address, after))
            at = start + item.address
            mutated = data[:at] + struct.pack(f"<{len(words)}I", *words) + data[at + 4 * len(words) :]
            yield Mutant("machine", f"{item.instruction}  ->  {after}", replace(subject, code_object=mutated))
