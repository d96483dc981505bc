"""`new --draft-launch`, held to launches that are known to be right; and parameters from a file."""

import struct
import tomllib

import pytest

from splicer.launch import Scalar, read_launch
from tests.helpers import CASES, HEADER, ROOT, SAMPLES, cases
from tests.wheels import CUBLASLT


def drafted(splice, tmp_path, ptx, *flags):
    if isinstance(ptx, str):
        (tmp_path / "kernel.ptx").write_text(HEADER + ptx)
        ptx = "kernel.ptx"
    ran = splice("new", ptx, "--draft-launch", "--body", "ptx", *flags, "-o", "r.toml", "--json")
    assert ran.code == 0, ran.text
    return ran.json


def kinds(launch):
    """Of each field that is no number, by parameter and offset."""
    found = {}
    for index, fields in enumerate(launch.params):
        found |= {(index, offset): type(item) for offset, item in fields.items() if not isinstance(item, Scalar)}
    return found


def assert_agrees(splice, tmp_path, ptx, known):
    real = read_launch(known)
    drafted(splice, tmp_path, ptx, "--entry", real.entry)
    draft = read_launch(tmp_path / "r.launch.toml")
    assert len(draft.params) == len(real.params)
    return kinds(draft), kinds(real)


@pytest.mark.slow
@pytest.mark.parametrize("case", cases("networks", "families", "images"))
def test_a_cases_pointers_and_handles_are_found(splice, tmp_path, case):
    found, real = assert_agrees(splice, tmp_path, case / "kernel.ptx", case / "launch.toml")
    assert found == real


@pytest.mark.slow
@pytest.mark.parametrize("layer", ["enc1", "dec0", "dec4"])
def test_a_layers_packed_struct_is_found_field_for_field(splice, tmp_path, layer):
    known = ROOT / "recipes" / f"{layer}.launch.toml"
    found, real = assert_agrees(splice, tmp_path, SAMPLES / f"{layer}.ptx", known)
    assert found == real
    assert list(read_launch(tmp_path / "r.launch.toml").params[0]) == list(read_launch(known).params[0])


@pytest.mark.wheels
def test_cublaslts_struct_has_all_that_a_real_launch_sets(splice, tmp_path):
    known = CASES / "cublaslt" / "tile-32x64" / "launch.toml"
    found, real = assert_agrees(splice, tmp_path, CUBLASLT.module(286), known)
    assert real.items() <= found.items()
    (draft,) = read_launch(tmp_path / "r.launch.toml").params
    (fields,) = read_launch(known).params
    assert all(type(draft[offset]) is type(item) for offset, item in fields.items())


@pytest.mark.slow
def test_a_simple_kernels_draft_verifies_as_it_is(splice, tmp_path):
    ran = splice("new", SAMPLES / "mlp.ptx", "--draft-launch", "-o", "r.toml")
    assert "r.launch.toml holds guesses to complete: the grid; the block;" in ran.err
    assert tomllib.loads((tmp_path / "r.launch.toml").read_text())["buffers"]["in1"]["fill"]["type"] == "e4m3"
    assert splice("verify", "r.toml", "--json").json["verdict"] == "identical"


ODD = """
.func put(.param .b64 place) { .reg .b64 %a; ld.param.u64 %a, [place]; st.u32 [%a], 1; ret; }
.entry k(.param .align 8 .b8 p[64], .param .u32 unused, .param .align 4 .b8 table[16]) .reqntid 64 {
.reg .b16 %h; .reg .b32 %r<9>; .reg .b64 %rd<16>; .reg .pred %p;
mov.b64 %rd0, p; add.s64 %rd0, %rd0, 32;
ld.param.v2.u64 {%rd1, %rd2}, [%rd0+-32];
add.s64 %rd3, %rd1, %rd2; ld.global.u32 %r1, [%rd3]; ld.global.u32 %r2, [%rd1];
ld.param.u32 %r3, [p+20]; ld.param.u32 %r4, [p+24]; mov.b64 %rd4, {%r3, %r4};
ld.param.u64 %rd5, [p+32]; mul.lo.s64 %rd6, %rd5, 4; add.s64 %rd7, %rd4, %rd6;
ld.param.v2.b32 {%r5, %r6}, [p+40]; mul.f32 %r1, %r1, %r5;
ld.param.u8 %h, [p+48]; setp.eq.u16 %p, %h, 0; @%p st.global.u32 [%rd7], %r1;
ld.param.u64 %rd8, [p+56];
{ .param .b64 a; st.param.b64 [a], %rd8; call put, (a); }
mov.b64 %rd9, table; and.b32 %r8, %r2, 3; mad.wide.u32 %rd9, %r8, 4, %rd9; ld.param.u32 %r7, [%rd9];
ret;
}
"""


def test_fields_are_found_however_they_are_read(splice, tmp_path):
    result = drafted(splice, tmp_path, ODD)
    fields = [(field["offset"], field["size"], field["kind"]) for field in result["draft"]["fields"]]
    assert fields == [
        (0, 8, "pointer"),
        (8, 8, "number"),  # only ever added to the first
        (20, 8, "pointer"),  # not aligned, so read in halves
        (32, 8, "number"),
        (40, 4, "number"),  # the word beside it is loaded, and never used
        (48, 1, "number"),
        (56, 8, "pointer"),  # used by a callee
    ]
    text = (tmp_path / "r.launch.toml").read_text()
    assert "40 = { f32 = 1.0 }" in text
    assert "4 bytes, never read" in text
    assert "Line 17 indexes it" in text
    assert "the block" not in result["draft"]["guesses"]
    assert splice("run", "kernel.ptx", "--launch", "r.launch.toml", "-o", "out").code == 0


def test_a_completed_draft_is_not_lost(splice, tmp_path):
    drafted(splice, tmp_path, ODD)
    (tmp_path / "r.launch.toml").write_text("# mine\n")
    drafted(splice, tmp_path, ODD)
    assert (tmp_path / "r.launch.toml.bak").read_text() == "# mine\n"
    assert splice("new", "kernel.ptx", "--draft-launch", "--launch", "r.launch.toml", "-o", "s.toml").code == 2


COPY = """.entry k(.param .align 8 .b8 p[24]) { .reg .b32 %r<3>; .reg .b64 %rd;
ld.param.u32 %r1, [p]; ld.param.u64 %rd, [p+8]; ld.param.u32 %r2, [p+20]; st.global.v2.u32 [%rd], {%r1, %r2}; ret; }
"""
PACKED = struct.pack("<IIQII", 7, 0, 0x7F1234560000, 0, 9)


def run_from_file(splice, tmp_path, data, more=""):
    (tmp_path / "kernel.ptx").write_text(HEADER + COPY)
    (tmp_path / "p.bin").write_bytes(data)
    launch = "entry = 'k'\ngrid = [1]\nblock = [1]\nbuffers.out.size = 8\n"
    (tmp_path / "l.toml").write_text(f"{launch}[[params]]\nfile = 'p.bin'\n8 = {{ buffer = 'out' }}\n{more}")
    return splice("run", "kernel.ptx", "--launch", "l.toml", "-o", "out")


@pytest.mark.parametrize(("more", "words"), [("", (7, 9)), ("20 = { u32 = 5 }", (7, 5))])
def test_fields_lie_over_a_parameters_file(splice, tmp_path, more, words):
    assert run_from_file(splice, tmp_path, PACKED, more).code == 0
    assert struct.unpack("<II", (tmp_path / "out" / "out.bin").read_bytes()) == words


@pytest.mark.parametrize("data", [b"", PACKED[:20], PACKED * 2])
def test_a_parameters_file_has_its_size(splice, tmp_path, data):
    ran = run_from_file(splice, tmp_path, data)
    assert ran.code == 2
    assert f"p.bin holds {len(data)} bytes, and `p` has 24" in ran.err
    assert "l.toml:6" in ran.err
