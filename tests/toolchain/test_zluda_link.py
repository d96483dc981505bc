"""extra.bc linked into a kernel as ZLUDA writes one: its real IR where that is at hand, and always an imitation."""

import re
from dataclasses import dataclass, replace

import pytest

from splicer.emit.sources import BodySource
from splicer.link.bodies import link_bodies
from splicer.link.d4r_emit import check_optimised
from splicer.plan import Signature
from splicer.plan.signature import lay_out
from splicer.ptx import Register
from splicer.support.errors import Refused
from splicer.support.gpus import Gpu
from splicer.support.templates import render
from splicer.toolchain.codegen import generate
from splicer.toolchain.llvm_jobs import optimised_ir
from splicer.toolchain.process import isolated
from tests.helpers import OUTSIDE, needs_outside_data

GFX12, GFX11 = Gpu.named("gfx1201"), Gpu.named("gfx1100")
THREAD_ID = """define hidden i32 @__zluda_ptx_impl_sreg_tid(i8 %axis) alwaysinline {
  %x = call i32 @llvm.amdgcn.workitem.id.x()
  ret i32 %x
}"""
SHARED = "(__attribute__((address_space(3))) volatile unsigned *)(unsigned long)"


@dataclass(frozen=True)
class Kernel:
    """What one of ZLUDA's modules calls `f` with, and the settings that it gave the kernel."""

    words_in: int = 0
    words_out: int = 0
    scalars: tuple[int, ...] = ()  # widths of the arguments, if they are not one array
    denormals: str = "preserve-sign"
    shared: str = ""  # the argument, if the kernel has a shared array
    is_strict: bool = False

    def imitation(self):
        """Written for these tests: every value goes through a stack slot, and there is no triple or layout."""
        inputs, outputs = f"[{self.words_in} x i32]", f"[{self.words_out} x i32]" if self.words_out else "void"
        types = [f"i{bits}" for bits in self.scalars] or [inputs] * bool(self.words_in)
        strict = "strictfp" * self.is_strict
        lines = ["@SM = external addrspace(3) global [16384 x i8], align 16"] * bool(self.shared)
        lines += [f"declare hidden {outputs} @f({', '.join(types)})", "declare i32 @llvm.amdgcn.workitem.id.x()"]
        lines += ["define amdgpu_kernel void @k(ptr addrspace(4) byref(i64) %parameter) #0 {"]
        lines += [f"%slot{index} = alloca {name}, addrspace(5)" for index, name in enumerate(types)]
        lines += ["%base = load ptr addrspace(1), ptr addrspace(4) %parameter"]
        lines += [f"%x = call i32 @llvm.amdgcn.workitem.id.x() {strict}"]
        lines += ["%own = getelementptr [2048 x i8], ptr addrspace(1) %base, i32 %x"]
        for index, name in enumerate(types):
            lines += [f"%loaded{index} = load {name}, ptr addrspace(1) %own"]
            lines += [f"store {name} {self.shared or f'%loaded{index}'}, ptr addrspace(5) %slot{index}"]
            lines += [f"%argument{index} = load {name}, ptr addrspace(5) %slot{index}"]
        call = f"call {outputs} @f({', '.join(f'{name} %argument{i}' for i, name in enumerate(types))}) {strict}"
        lines += [f"%out = {call}", f"store {outputs} %out, ptr addrspace(1) %own"] if self.words_out else [call]
        mode = f'"denormal-fp-math"="{self.denormals}" "amdgpu-flat-work-group-size"="1,256"'
        return "\n".join([*lines, "ret void", "}", f"attributes #0 = {{ {strict} {mode} }}"])


KERNELS = {
    "f_array_one_word": Kernel(1, 1),
    "f_arrays": Kernel(4, 3),
    "f_array_mixed": Kernel(6, 6),
    "h_array_128": Kernel(128, 128),
    "no_arguments_return": Kernel(0, 2),
    "no_arguments_bare": Kernel(),
    "kparam_mov": Kernel(scalars=(64,)),
    "denorm_no_fp": Kernel(1, 1),
    "denorm_pinned": Kernel(1, 1, denormals="ieee"),
    "shared_offset": Kernel(scalars=(32,), shared="ptrtoint (ptr addrspace(3) @SM to i32)"),
    "shared_unreferenced": Kernel(scalars=(32,), shared="0"),
    "strictfp": Kernel(1, 1, is_strict=True),
}


def real_ir(name):
    ir = (OUTSIDE / "zluda-ir" / f"{name}.ll").read_text()
    ir = re.sub(r"declare hidden i32 @__zluda_ptx_impl_sreg_tid.*", THREAD_ID, ir)
    # Some of these modules pass one scalar each way, where a splice passes an array of one word.
    call = r"""\1.word = bitcast \2 \3 to i32
      \1.in = insertvalue [1 x i32] poison, i32 \1.word, 0
      \1.out = call [1 x i32] @f([1 x i32] \1.in)
      \1.result = extractvalue [1 x i32] \1.out, 0
      \1 = bitcast i32 \1.result to \2""".replace(r"\1.", "%call.")
    ir = re.sub(r"(%\d+) = call (i32|float) @f\(\w+ (%\d+)\)", call, ir)
    return re.sub(r"declare hidden (i32|float) @f\(\w+\)", "declare hidden [1 x i32] @f([1 x i32])", ir)


@pytest.fixture(params=["imitation", pytest.param("real", marks=needs_outside_data)])
def kernel_ir(request):
    return lambda name: real_ir(name) if request.param == "real" else KERNELS[name].imitation()


@pytest.fixture
def link(kernel_ir):
    def machine_code(name, statements, gpu=GFX12, outline=False):
        bitcode = bitcode_for(KERNELS[name], statements, gpu, outline)
        return generate(kernel_ir(name).replace("@f(", "@splice_body("), [bitcode], gpu)

    return machine_code


def bitcode_for(kernel, statements, gpu, outline=False):
    def slots(widths):
        return lay_out([Register(f"%r{i}", f"b{bits}", i, 0) for i, bits in enumerate(widths)], {})

    signature = Signature("body", slots(kernel.scalars or [32] * kernel.words_in), slots([32] * kernel.words_out))
    signature = replace(signature, is_scalar=bool(kernel.scalars))
    parameters = ", ".join(f"uint{bits}_t in" for bits in kernel.scalars) or "const uint32_t *in, uint32_t *out"
    files = {
        "body.h": render("hip/cut.h.j2", signature=signature, lines=(1, 1), stages=[]),
        "body.hip": f'#include <stdint.h>\nextern "C" __attribute__((device)) void body({parameters}) {{{statements}}}',
    }
    return link_bodies([BodySource(signature, "body.h", "body.hip", files)], gpu, outline=outline)


def optimised(code, gpu=GFX12):
    return isolated(optimised_ir, code.kernel_ir, code.bitcodes, gpu.name)


@pytest.mark.parametrize(
    ("name", "gpu"),
    [*((name, GFX12) for name in list(KERNELS)[:6]), ("h_array_128", GFX11)],
    ids=lambda value: getattr(value, "name", value),
)
def test_no_call_and_no_scratch_are_left(link, name, gpu):
    kernel = KERNELS[name]
    lane = "__builtin_amdgcn_workitem_id_x()"
    word = f"in[(i * 5 + 1) % {kernel.words_in}]" if kernel.words_in else f"{lane} + i"
    loop = f"for (int i = 0; i < {kernel.words_out}; ++i) out[i] = __builtin_amdgcn_ds_bpermute(~{lane}, {word});"
    cost = link(name, f'_Pragma("unroll") {loop}', gpu).cost()
    assert (cost["calls"], cost["scratch_bytes"]) == (0, 0)
    unused = {"f_array_mixed": 2, "no_arguments_return": 1}.get(name, 0)  # results that ZLUDA's kernel ignores
    assert kernel.words_out - unused <= cost["lds_permutes"] <= kernel.words_out


def test_the_parameter_block_is_read_in_place(link):
    code = link("kparam_mov", "**(unsigned **)(in + 8) = *(unsigned *)(in + 40);")
    assert (code.cost()["calls"], code.cost()["scratch_bytes"], code.count("global_store", "flat_store")) == (0, 0, 1)


def test_a_call_that_survives_is_refused(link):
    reverse = "for (int i = 0; i < 3; ++i) out[i] = __builtin_amdgcn_ds_bpermute(in[3], in[2 - i]);"
    check_optimised(optimised(link("f_arrays", reverse)), "k", ["splice_body"])
    outlined = link("f_arrays", reverse, outline=True)
    assert outlined.cost()["calls"] == 1
    with pytest.raises(Refused, match="call-survived"):
        check_optimised(optimised(outlined), "k", ["splice_body"])


SQUARE = "float x = __builtin_bit_cast(float, in[0]); out[0] = __builtin_bit_cast(uint32_t, x * x);"


@pytest.mark.parametrize(("name", "mode"), [("denorm_no_fp", "0"), ("denorm_pinned", "3")])
def test_the_body_takes_the_kernels_denormal_mode(link, name, mode):
    code = link(name, SQUARE)
    assert re.findall(r"\.amdhsa_float_denorm_mode_\w+ (\d)", code.assembly) == [mode, mode]
    assert (code.count("v_mul_f32", "s_mul_f32"), code.count("v_add_f", "v_pk_add", "s_add_f")) == (1, 0)


@pytest.mark.parametrize(("name", "size"), [("shared_offset", 16384), ("shared_unreferenced", 0)])
def test_shared_memory_is_kept_only_if_its_address_is_passed(link, name, size):
    code = link(name, f"*{SHARED}(in + 64) = 1;")
    assert (code.touches_lds, code.cost()["lds_bytes"]) == (True, size)


def test_float_code_inlines_into_a_strict_kernel(link):
    code = link("strictfp", SQUARE)
    assert (code.cost()["calls"], code.cost()["scratch_bytes"]) == (0, 0)
    assert "constrained.fmul" in optimised(code)


UNSET_BRANCH = """define amdgpu_kernel void @k(ptr addrspace(1) %out) {
  %register = alloca i32, align 4, addrspace(5)
  %value = load i32, ptr addrspace(5) %register, align 4
  %is_zero = icmp eq i32 %value, 0
  br i1 %is_zero, label %done, label %store
store:
  store i32 1, ptr addrspace(1) %out
  br label %done
done:
  ret void
}"""


@pytest.mark.parametrize("origin", ["imitation", pytest.param("real", marks=needs_outside_data)])
def test_a_kernel_folded_to_unreachable_is_refused_and_zeroing_cures_it(origin):
    ir = real_ir("undef_branch") if origin == "real" else UNSET_BRANCH
    with pytest.raises(Refused, match="kernel-folded"):
        check_optimised(isolated(optimised_ir, ir, [], GFX12.name), "k", [])
    zeroed = re.sub(r"(%\w+) = alloca i32.*", r"\g<0>\n store i32 0, ptr addrspace(5) \1", ir)
    check_optimised(isolated(optimised_ir, zeroed, [], GFX12.name), "k", [])
