"""Past a limit or out of memory there is one message, and a grid is compared in parts with the same result."""

import sys

import pytest

from splicer.launch import Launch
from splicer.ptx import parse_module
from splicer.run.served import served_launches
from splicer.support import limits
from splicer.support.errors import SpliceError
from splicer.support.exhaustion import OutOfMemory
from splicer.support.source import Source
from splicer.toolchain.process import call_in_child
from splicer.verify import together
from tests.helpers import HEADER, splice_process
from tests.verify.kernels import SCALE, SCALE_BODY, plant

ENDLESS = f"AGAIN:\n{SCALE}setp.lt.u32 %p1, %r1, 99;\n@%p1 bra AGAIN;"
LOOP = f"mov.u32 %r9, 0;\nAGAIN:\n{SCALE}add.u32 %r9, %r9, 1;\nsetp.lt.u32 %p1, %r9, %r4;\n@%p1 bra AGAIN;"
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on the address space")


def capped(*arguments):
    import resource

    return splice_process(*arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (900 << 20,) * 2))


def test_parts_do_not_change_the_verdict(splice, tmp_path, monkeypatch):
    """Block 0 goes wrong at its third call, and block 2 at its first, which is named."""
    code = LOOP.replace("// scale>", "add.u32 %r5, %r9, 1;\n// scale>\nst.global.u32 [%rd4+4], %r5;")
    body = SCALE_BODY + "OUT(r5) = IN(r9) + 1 + (THREAD == 3 && IN(r9) == 2) + (THREAD == 170);"
    recipe = plant(tmp_path, code, scale=body)
    whole = splice("verify", recipe, "--html", "whole.html", "--json").json  # a page keeps it from the cache
    monkeypatch.setattr(together, "PART_BYTES", 1)
    assert splice("verify", recipe, "--html", "parts.html", "--json").json == whole
    first = whole["first_difference"]
    assert [first[key] for key in ("block", "warp", "lane", "call", "count")] == [2, 1, 10, 0, 5]
    assert whole["register_bytes"] == 3 * 64 * 4 * 8
    chosen = splice("verify", recipe, "--blocks", "0,2", "--html", "chosen.html", "--json").json
    assert chosen["first_difference"] == first


def test_a_later_fault_of_the_original_outweighs_the_splices(splice, tmp_path, monkeypatch):
    monkeypatch.setattr(together, "PART_BYTES", 1)
    recipe = plant(tmp_path, SCALE, out=1528, scale=SCALE_BODY + "if (THREAD == 0) __builtin_trap();")
    assert [problem["code"] for problem in splice("verify", recipe, "--json").json["problems"]] == ["original-faults"]


def test_an_endless_loop_round_a_cut(splice, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "LOG_BYTES", limits.Limit("", limits.MIB))
    ran = splice("verify", plant(tmp_path, ENDLESS, scale="ptx"), "--json")
    assert (ran.code, [problem["code"] for problem in ran.json["problems"]]) == (3, ["limit"])


@pytest.mark.parametrize("launch", [True, False])
def test_a_parameter_of_ten_gigabytes(splice, tmp_path, launch):
    recipe, ptx = plant(tmp_path, SCALE, launch=launch, scale="ptx"), tmp_path / "kernel.ptx"
    ptx.write_text(ptx.read_text().replace(".param .u32 n", ".param .align 4 .b8 n[10000000000]"))
    ran = splice("verify", recipe, "--json")
    assert (ran.code, ran.json["error"]["code"], ran.json["error"]["line"]) == (2, "limit", 4)


def test_a_child_process_that_runs_out():
    with pytest.raises(OutOfMemory, match="in LLVM"):
        call_in_child("LLVM", "", bytearray, 1 << 60)


@on_linux
def test_under_a_cap_a_batch_goes_on_past_a_buffer_that_does_not_fit(tmp_path):
    recipes = []
    for name, size in (("big", 3_000_000_000), ("small", 1536)):
        (tmp_path / name).mkdir()
        recipes.append(plant(tmp_path / name, SCALE, out=size, scale="ptx"))
    ran = capped("verify", *recipes, "-o", tmp_path / "out", "--json")
    big, small = ran.json["results"]
    assert (big["error"]["code"], small["status"], ran.code) == ("out-of-memory", "identical", 2)
    assert "Traceback" not in ran.err


@on_linux
@pytest.mark.slow
def test_under_a_cap_an_endless_loop_reaches_its_limit(tmp_path):
    ran = capped("verify", plant(tmp_path, ENDLESS, scale="ptx"), "-o", tmp_path / "out", "--json")
    assert (ran.code, ran.json["problems"][0]["code"], ran.err) == (3, "limit", "")


def test_a_message_quotes_the_users_line_without_our_label(splice, tmp_path):
    """Each cut's end gets a label: one before the faulty store in the file, and one after it on its line."""
    store = "st.global.f32 [%rd4+4096], %f3;"
    code = f"// <a\nmul.rn.f32 %f3, %f1, %f2;\n// a>\n// <b\nneg.f32 %f3, %f3; {store}\n// b>"
    ran = splice("verify", plant(tmp_path, code, a="ptx", b="ptx"))
    assert f" | neg.f32 %f3, %f3; {store}\n    | {' ' * 18}{'^' * len(store)}\n" in ran.text


@pytest.mark.parametrize(("command", "body"), [("verify", "ptx"), ("build", "auto")])
@pytest.mark.parametrize(("space", "size"), [("const", 100_000_000), ("global", 5_000_000_000)])
def test_a_variable_past_its_limit(splice, tmp_path, command, body, space, size):
    code = f"// <a\nld.{space}.u32 %r5, [BIG];\n// a>\nst.global.u32 [%rd4], %r5;"
    recipe = plant(tmp_path, code, a=body)
    ptx = tmp_path / "kernel.ptx"
    ptx.write_text(ptx.read_text().replace(".visible", f".{space} .align 4 .b8 BIG[{size}]; .visible"))
    ran = splice(command, recipe, "--json")
    assert (ran.code, ran.json["error"]["code"], ran.json["error"]["line"]) == (2, "limit", 4)


@pytest.mark.parametrize(("name", "value"), [("d4r_prep_blocks", 1 << 25), ("d4r_block_z", 33)])
def test_a_served_kernel_that_exports_too_large_a_launch(name, value):
    exported = f".global .u32 {name} = {value};\n.entry k() {{ ret; }}\n"
    prep = ".entry k_prep() { ret; }" if name == "d4r_prep_blocks" else ""
    with pytest.raises(SpliceError, match=f"{name}: .* the limit is"):
        served_launches(parse_module(Source(HEADER + exported + prep)), Launch("k", block=(32, 1, 1)))


def test_a_local_array_past_its_limit_does_not_reach_llvm(splice, tmp_path):
    code = ".local .b8 BIG[9000000000];\n// <a\nst.local.u8 [BIG], %r1;\n// a>\nld.local.u8 %r5, [BIG];"
    ran = splice("build", plant(tmp_path, code, a="auto"), "--json")
    assert (ran.code, ran.json["error"]["code"]) == (2, "limit")
