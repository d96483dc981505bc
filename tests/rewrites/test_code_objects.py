"""Real AMD code from the helpers. The `zoc` here is a stand-in that compiles nothing, and says nothing about ZLUDA."""

import sys
from dataclasses import replace

import pytest

from splicer.api.build import BuildOptions, complete, link_plan, prepare
from splicer.emit.kernel import calling_kernel
from splicer.link import rocm_folder
from splicer.link.bodies import assemble
from splicer.support.gpus import Gpu
from splicer.toolchain.codegen import MachineCode, generate
from tests.helpers import write_recipe
from tests.rewrites.support import kernel, planned, using

STORE = "sust.p.2d.v4.b32.zero [%rd1, {%r0, %r0}], {%r0, %r0, %r0, %r0};"
IMAGES = f"""tex.base.2d.v4.f16.f32 {{%h0, %h1, %h2, %h3}}, [%rd1, {{%r0, %r0}}];
    sust.b.2d.v4.b16.zero [%rd1, {{%r0, %r0}}], {{%h0, %h1, %h2, %h3}}; {STORE}"""
CALLS_ROCM = """#include <splice/image.h>
extern "C" __attribute__((device)) int __ockl_lane_u32();
extern "C" __attribute__((device)) void body(const uint32_t *in, uint32_t *out) {
    splice::image::__ockl_image_store_2D((splice::image::Word *)(uint64_t)in[0], __ockl_lane_u32(), 0);
}
"""
LIBRARY = """define linkonce_odr i32 @__ockl_lane_u32() { ret i32 24680 }
define linkonce_odr void @__ockl_image_store_2D(ptr addrspace(4) %image, <2 x i32> %at, <4 x float> %texel) {
  call void @llvm.trap()
  ret void
}
"""
posix = pytest.mark.skipif(sys.platform == "win32", reason="the stand-in is a script with a #! line")

ZOC = """#!{python}
import pathlib, sys
assert sys.argv[1::2][:2] == ["--output-dir", "--arch"] and sys.argv[4] == "gfx1201"
ptx = pathlib.Path(sys.argv[-1])
if "lop3" in ptx.read_text():
    sys.exit("unrecognized statement lop3")
(pathlib.Path(sys.argv[2]) / ptx.with_suffix(".linked.ll").name).write_text({ir!r})
sys.exit("ld.lld: error: undefined hidden symbol")
"""
LINKED = """declare hidden void @splice_store_p_2d_v4_b32_zero([8 x i32])
declare void @__zluda_ptx_impl_unused()
define amdgpu_kernel void @k(ptr addrspace(4) byref([8 x i32]) %parameter) {
  %words = load [8 x i32], ptr addrspace(4) %parameter
  call void @splice_store_p_2d_v4_b32_zero([8 x i32] %words)
  ret void
}
"""


@pytest.fixture
def no_rocm(monkeypatch):
    for name in rocm_folder.VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(rocm_folder, "USUAL_PLACES", ())


@pytest.fixture
def library(no_rocm, tmp_path, monkeypatch):
    """A folder laid out as ROCm's. Its image store would trap."""
    path = tmp_path / "rocm [6]" / "amdgcn" / "bitcode" / "ockl.bc"
    path.parent.mkdir(parents=True)
    path.write_bytes(assemble(LIBRARY, Gpu()))
    monkeypatch.setenv("HIP_PATH", str(tmp_path / "rocm [6]"))
    return path


def whole(splice, folder, *options):
    return splice("build", write_recipe(folder, kernel(IMAGES), "whole = true"), "-o", "out", "--json", *options)


def with_zoc(splice, folder, ptx, ir=LINKED):
    zoc = folder / "zoc"
    zoc.write_text(ZOC.format(python=sys.executable, ir=ir))
    zoc.chmod(0o755)
    return splice(
        "build", write_recipe(folder, ptx, more=using("surface-stores", "e4m3")), "--zluda", zoc, "-o", "out", "--json"
    )


def calling_rocm(splice, folder):
    (folder / "body.hip").write_text(CALLS_ROCM)
    recipe = write_recipe(folder, kernel(STORE), "whole = true\nsource = 'body.hip'")
    return splice("build", recipe, "-o", "out", "--json")


@pytest.mark.parametrize("target", ["gfx1201", "gfx1100"])
def test_images_need_no_rocm(splice, tmp_path, no_rocm, target):
    built = whole(splice, tmp_path, "--target", target).json
    assert built["hsaco"] == "k.hsaco"
    assert "missing-library" not in [warning["code"] for warning in built["warnings"]]
    assembly = (tmp_path / "out" / "body.s").read_text()
    assert "image_sample" in assembly and "image_store" in assembly
    assert "__ockl" not in assembly and " d16" not in assembly  # d16 would round in the image unit, not to nearest


def test_another_of_rocms_functions_is_missed_by_name(splice, tmp_path, no_rocm):
    built = calling_rocm(splice, tmp_path)
    (warning,) = (warning for warning in built.json["warnings"] if warning["code"] == "missing-library")
    assert (built.code, built.json["hsaco"]) == (0, None)
    assert "needs `__ockl_lane_u32` from" in warning["message"] and "ROCM_PATH" in warning["hint"]
    assert (tmp_path / "out" / "extra.bc").exists() and not (tmp_path / "out" / "k.hsaco").exists()


def test_rocm_gives_all_but_the_image_functions(splice, tmp_path, library):
    assert calling_rocm(splice, tmp_path).json["hsaco"] == "k.hsaco"
    assembly = (tmp_path / "out" / "body.s").read_text()
    assert hex(24680) in assembly and "image_store" in assembly and "s_trap" not in assembly
    library.write_text("not bitcode")
    damaged = calling_rocm(splice, tmp_path)
    assert (damaged.code, "ockl.bc is not LLVM bitcode" in damaged.text) == (2, True)


@pytest.mark.parametrize("target", ["gfx1201", pytest.param("gfx1100", marks=pytest.mark.slow)])
def test_surface_stores_are_inlined_into_a_strict_fp_kernel(tmp_path, no_rocm, no_f64_helper, target):
    plan = planned(tmp_path, kernel(IMAGES + "add.rm.f64 %fd1, %fd0, %fd0; cvt.rn.satfinite.e4m3x2.f16x2 %h0, %r0;"))
    build = prepare(plan, BuildOptions(target))
    assert build.is_strict
    assert build.outlined == []
    for helper in plan.helpers:
        strict = calling_kernel(helper, 256, is_strict=True)
        code = generate(strict, [build.bitcode, *build.libraries.bitcodes], build.options.gpu)
        assert not code.cost()["mixed_fma"] and " d16" not in code.assembly


@posix
def test_zocs_output_is_finished_with_our_bitcode(splice, tmp_path, no_rocm):
    other = ".entry prepass() { .reg .b32 a; lop3.b32 a, 1, 2, 3, 4; ret; }"
    report = with_zoc(splice, tmp_path, kernel(STORE, before=other)).json
    assert report["hsaco"] == "k.hsaco"
    listing = (tmp_path / "out" / "spliced.ptx.s").read_text()
    assert report["final"]["instructions"] == MachineCode(listing).mix.total() > 50
    code = (tmp_path / "out" / "k.hsaco").read_bytes()
    assert code.startswith(b"\x7fELF") and b"k.kd" in code and b"splice_store" not in code
    assert code[8] == 3  # the ELF ABI version of code object 5


@posix
def test_a_strict_module_keeps_only_the_helpers_that_fail_there_as_calls(
    splice, tmp_path, no_rocm, no_f64_helper, monkeypatch
):
    def failing_kernel(cut, threads, *, is_strict=False, all_uniform=False, **others):
        if is_strict and all_uniform and cut.name.startswith("convert"):
            return "LLVM cannot compile this"
        return calling_kernel(cut, threads, is_strict=is_strict, all_uniform=all_uniform, **others)

    monkeypatch.setattr("splicer.link.kernels.calling_kernel", failing_kernel)
    call = "call [1 x i32] @splice_convert_e4m3x2_f16x2([1 x i32] %half) #0"
    use = f"%half = load [1 x i32], ptr addrspace(4) %parameter\n%codes = {call}\n"
    use += "store volatile [1 x i32] %codes, ptr null"
    ir = LINKED.replace(") {", ") #0 {").replace("%words)", f"%words) #0\n{use}")
    ir += "declare hidden [1 x i32] @splice_convert_e4m3x2_f16x2([1 x i32])\nattributes #0 = { strictfp }\n"
    text = STORE + "cvt.rn.satfinite.e4m3x2.f16x2 %h0, %r0; add.rz.f64 %fd0, %fd0, %fd0;"
    report = with_zoc(splice, tmp_path, kernel(text), ir).json
    assert report["hsaco"] == "k.hsaco"
    assert [w["message"].split("`")[1] for w in report["warnings"] if w["code"] == "outlined"] == [
        "convert_e4m3x2_f16x2"
    ]


@posix
@pytest.mark.parametrize(
    ("text", "ir", "complaint"),
    [
        ("lop3.b32 %r1, %r0, %r0, %r0, %r0;", LINKED, "still-refused"),
        ("", "; the entry was dropped", "kernel-dropped"),
        ("", LINKED.replace("ret void", "unreachable"), "kernel-folded"),
        ("", LINKED + "declare i32 @llvm.zluda.mma.x(i32)", "fork-intrinsic"),
        ("", LINKED.replace("ret void", "call void @__zluda_ptx_impl_unused()\nret void"), "missing-library"),
    ],
    ids=["refused", "dropped", "folded", "fork", "missing"],
)
def test_what_zoc_cannot_give_is_said(splice, tmp_path, no_rocm, text, ir, complaint):
    built = with_zoc(splice, tmp_path, kernel(STORE + text), ir)
    assert built.code in (1, 2) and complaint in built.text
    assert not (tmp_path / "out").exists()


@posix
def test_zoc_is_run_again_on_ptx_that_changed_after_linking(tmp_path, no_rocm):
    """An oracle adds its probes then, and a code object without them would write no records."""
    zoc = tmp_path / "zoc"
    zoc.write_text(
        ZOC.replace("({ir!r})", "({ir!r}.replace('ret void', ptx.read_text().split('MARK')[1]))").format(
            python=sys.executable, ir=LINKED
        )
    )
    zoc.chmod(0o755)
    plan = planned(tmp_path, kernel(STORE) + "/* MARK ret void MARK */\n", "surface-stores")
    options = BuildOptions(zluda=zoc)
    linked = link_plan(plan, options)
    text = linked.spliced.text.replace("MARK ret void", "MARK store volatile i32 7, ptr null ret void")
    changed = linked.with_spliced(replace(linked.spliced, text=text.replace("null ret", "null\nret")))
    assert complete(changed, options).code_object != complete(linked, options).code_object
