"""Libraries of very small matrix kernels, and folders of launches for them."""

from pathlib import Path

from tests.extract.containers import dll, entry, fatbin
from tests.helpers import HEADER
from tests.lift.kernels import TILE

UNLIFTABLE = "frobnicate.b32 %r20, %r1;"
_KERNEL = """
.visible .entry {name}(.param .u64 in, .param .u64 weights, .param .u64 out)
{{
.reg .b32 %r<40>;
.reg .b64 %rd<10>;
ld.param.u64 %rd0, [in];
ld.param.u64 %rd1, [weights];
ld.param.u64 %rd2, [out];
mov.u32 %r0, %tid.x;
mov.u32 %r30, %ctaid.x;
mad.lo.u32 %r31, %r30, 64, %r0;
mul.wide.u32 %rd3, %r31, 16;
mul.wide.u32 %rd4, %r0, 16;
add.s64 %rd0, %rd0, %rd3;
add.s64 %rd1, %rd1, %rd4;
add.s64 %rd2, %rd2, %rd3;
ld.global.v4.u32 {{%r1, %r2, %r3, %r4}}, [%rd0];
ld.global.v4.u32 {{%r5, %r6, %r7, %r8}}, [%rd1];
mov.b32 %r20, 0; mov.b32 %r21, 0; mov.b32 %r22, 0; mov.b32 %r23, 0;
{work}
st.global.v4.u32 [%rd2], {{%r20, %r21, %r22, %r23}};
ret;
}}
"""


def module(name, work=TILE, *, target="sm_89", functions=""):
    return HEADER.replace("sm_89", target) + functions + _KERNEL.format(name=name, work=work)


def write_library(*modules):
    Path("net.dll").write_bytes(dll(fatbin(*(entry(text.encode(), "lz4") for text in modules))))


def write_launch(name, *, file=None, blocks=300, threads=32, std=1):
    """In the folder `cap`. The grid is large enough that one build settles whether to prepare its weights."""
    Path("cap").mkdir(exist_ok=True)
    Path("cap", f"{file or name}.toml").write_text(
        f"entry = '{name}'\ngrid = [{blocks}, 1, 1]\nblock = [{threads}, 1, 1]\n"
        f"[buffers.in]\nsize = {1024 * blocks}\nfill = {{type = 'e4m3', seed = 1, std = {std}}}\n"
        f"[buffers.weights]\nsize = 1024\nfill = {{type = 'e4m3', seed = 2, std = {std}}}\n"
        f"[buffers.out]\nsize = {1024 * blocks}\n"
        "[[params]]\n0 = {buffer = 'in'}\n[[params]]\n0 = {buffer = 'weights'}\n[[params]]\n0 = {buffer = 'out'}\n"
    )


def write_own_recipe(name, cut="whole = true", *, file=None, kernel=""):
    Path("recipes").mkdir(exist_ok=True)
    path = Path("recipes", f"{file or name}.toml")
    path.write_text(f"format = 1\n[kernel]\nentry = '{name}'\n{kernel}\n[[cut]]\nname = 'body'\n{cut}\n")
    return path


def by_entry(ran):
    return {kernel["entry"]: kernel for kernel in ran.json["kernels"]}


def codes(holder):
    return [warning["code"] for warning in holder["warnings"]]


def served():
    """The manifest's names, and those of the code objects beside it."""
    folder = Path("kernels", "gfx1201-fp8")
    lines = (folder / "d4r-kernels.txt").read_text().splitlines()
    listed = sorted(line.split()[0] for line in lines if not line.startswith("#"))
    assert set(listed) == {path.stem for path in folder.glob("*.hsaco")}
    return listed
