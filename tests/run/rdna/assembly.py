"""Small code objects from assembly, through clang's own assembler."""

import struct
from functools import cache

import numpy as np

from splicer.launch import Buffer, Launch, Pointer
from splicer.run import Options, execute, parse_code_object
from splicer.toolchain.zig import run_zig

WAIT = {
    "gfx1100": {"scalar": "s_waitcnt lgkmcnt({})", "lds": "s_waitcnt lgkmcnt({})", "load": "s_waitcnt vmcnt({})"},
    "gfx1201": {"scalar": "s_wait_kmcnt {}", "lds": "s_wait_dscnt {}", "load": "s_wait_loadcnt {}"},
}
BARRIER = {"gfx1100": "s_barrier", "gfx1201": "s_barrier_signal -1\ns_barrier_wait -1"}
GPUS = tuple(WAIT)
ROW = 16  # words for each thread in `data`

_KERNEL = """
.text
.globl {name}
.protected {name}
.p2align 8
.type {name},@function
{name}:
{code}
.size {name}, .-{name}
.rodata
.p2align 6
.amdhsa_kernel {name}
.amdhsa_next_free_vgpr 64
.amdhsa_next_free_sgpr 32
.amdhsa_wavefront_size32 1
.amdhsa_user_sgpr_kernarg_segment_ptr 1
.amdhsa_kernarg_size 16
.amdhsa_group_segment_fixed_size 1024
.amdhsa_private_segment_fixed_size 32
{directives}
.end_amdhsa_kernel
"""
_METADATA = """
  - {{.name: {name}, .symbol: {name}.kd, .kernarg_segment_size: 16, .kernarg_segment_align: 8, .wavefront_size: 32,
     .group_segment_fixed_size: 1024, .private_segment_fixed_size: 32, .sgpr_count: 32, .vgpr_count: 64,
     .max_flat_workgroup_size: 256, .args: [{{.offset: 0, .size: 16, .value_kind: by_value}}]}}"""


def with_waits(code, gpu):
    """`wait load 1` and `barrier` become the GPU's own."""
    lines = []
    for line in code.replace(";", "\n").splitlines():
        match line.split():
            case ["wait", kind, left]:
                line = WAIT[gpu][kind].format(left)
            case ["barrier"]:
                line = BARRIER[gpu]
        lines.append(line)
    return "\n".join(lines)


@cache
def assemble(gpu, code, directives="", rest="", prep=None):
    """The bytes of an object whose kernel `k` is `code` between a start and an end.

    The start puts the buffer's address in s[4:5], the next argument in s[6:7], the offset of the thread's row in v63,
    and its first eight words in v0 to v7. The end stores v8 to v15 after them.
    """
    start = """
        s_load_b128 s[4:7], s[0:1], 0; v_lshlrev_b32 v63, 6, v0; wait scalar 0
        global_load_b128 v[0:3], v63, s[4:5]; global_load_b128 v[4:7], v63, s[4:5] offset:16; wait load 0
    """ + "".join(f"v_mov_b32 v{number}, 0\n" for number in range(8, 16))
    end = (
        "global_store_b128 v63, v[8:11], s[4:5] offset:32; global_store_b128 v63, v[12:15], s[4:5] offset:48; s_endpgm"
    )
    kernels = {"k": f"{start}\n{code}\n{end}", **({"k_prep": prep} if prep else {})}
    text = ""
    metadata = ""
    for name, body in kernels.items():
        text += _KERNEL.format(name=name, code=with_waits(body, gpu), directives=directives)
        metadata += _METADATA.format(name=name)
    text += f"{with_waits(rest, gpu)}\n.amdgpu_metadata\n---\namdhsa.version: [1, 2]\n"
    text += f"amdhsa.target: amdgcn-amd-amdhsa--{gpu}\namdhsa.kernels:{metadata}\n...\n.end_amdgpu_metadata\n"
    arguments = ["-target", "amdgcn-amd-amdhsa", f"-mcpu={gpu}", "-c", "k.s", "-o", "k.o"]
    (unlinked,) = run_zig("clang", arguments, {"k.s": text}, ["k.o"])
    return run_zig("ld.lld", ["-shared", "k.o", "-o", "k.hsaco"], {"k.o": unlinked}, ["k.hsaco"])[0]


def launch_of(inputs=(), threads=32, second=None, **settings):
    """`inputs` are the first registers, each one word or one for each thread."""
    rows = np.zeros((threads, ROW), np.uint32)
    for number, words in enumerate(inputs):
        rows[:, number] = words
    fields = {0: Pointer("data"), **({8: second} if second else {})}
    return Launch("k", block=(threads, 1, 1), buffers={"data": Buffer.of(rows.tobytes())}, params=(fields,), **settings)


def run(gpu, code, inputs=(), threads=32, **parts):
    return execute(
        parse_code_object(assemble(gpu, code, **parts), "k.hsaco"), launch_of(inputs, threads), Options(checks=True)
    )


def results(outcome):
    """[register from v8, thread]"""
    return outcome.memory["data"].view(np.uint32).reshape(-1, ROW)[:, 8:].T


def bits(value):
    return struct.unpack("<I", struct.pack("<f", value))[0]
