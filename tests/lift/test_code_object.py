"""A whole entry's code object, as a reader that shares no code with ours sees it."""

import re
import shutil
import subprocess

import pytest

from tests.helpers import HEADER, write_recipe

READERS = ["llvm-readobj", *(f"llvm-readobj-{version}" for version in range(30, 13, -1))]
KERNEL = """
.extern .shared .align 16 .b8 dynamic[];
.visible .entry k(.param .u8 a, .param .u64 out, .param .u16 b, .param .align 16 .b8 c[20], .param .f32 d,
                  .param .u8 unread, .param .f64 e)
.maxntid 64, 2, 1
{
.reg .b32 %r<10>;
.reg .b64 %rd<3>;
.shared .align 4 .b8 fixed[520];
ld.param.u8 %r1, [a]; ld.param.u16 %r2, [b]; ld.param.u32 %r3, [c+16]; ld.param.b32 %r4, [d];
ld.param.u64 %rd1, [out]; ld.param.b64 %rd2, [e];
mov.u32 %r0, %tid.x; mov.u32 %r5, fixed; mov.u32 %r6, dynamic; mov.u32 %r7, %ntid.x;
mad.lo.u32 %r5, %r0, 8, %r5; mad.lo.u32 %r6, %r0, 8, %r6;
st.shared.u32 [%r5], %r1; st.shared.u32 [%r6], %r2;
bar.sync 0;
ld.shared.u32 %r1, [%r5+8]; ld.shared.u32 %r2, [%r6+8];
st.global.v4.u32 [%rd1], {%r1, %r2, %r3, %r4}; st.global.u64 [%rd1+16], %rd2; st.global.u32 [%rd1+24], %r7;
ret;
}
"""
# Each parameter's offset and size, by PTX's rule: in order, each at its own alignment.
LAYOUT = [(0, 1), (8, 8), (16, 2), (32, 20), (52, 4), (56, 1), (64, 8)]


@pytest.mark.parametrize("target", ["gfx1201", "gfx1100"])
def test_its_metadata_has_the_entrys_name_parameters_and_shared_memory(splice, tmp_path, target):
    reader = next(filter(None, map(shutil.which, READERS)), None) or pytest.skip("needs llvm-readobj")
    ran = splice("build", write_recipe(tmp_path, HEADER + KERNEL, "whole = true"), "--target", target, "-o", "out")
    assert ran.code == 0, ran.text
    command = [reader, "--file-headers", "--dyn-symbols", "--notes", tmp_path / "out" / "k.hsaco"]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout

    def values(key):
        return re.findall(rf"^[\s-]*{re.escape(key)}:\s+(\S+)", text, re.MULTILINE)

    assert (values("Machine"), values("Type")[0]) == (["EM_AMDGPU"], "SharedObject")
    assert {"k", "k.kd"} <= set(values("Name"))
    assert (values(".symbol"), values("amdhsa.target")) == (["k.kd"], [f"amdgcn-amd-amdhsa--{target}"])
    arguments = zip(values(".value_kind"), map(int, values(".offset")), map(int, values(".size")), strict=True)
    kinds = {(offset, size): kind for kind, offset, size in arguments}
    assert [place for place, kind in kinds.items() if kind == "by_value"] == LAYOUT
    assert (kinds[72, 4], kinds[84, 2]) == ("hidden_block_count_x", "hidden_group_size_x")  # where warp.h reads them
    assert values(".kernarg_segment_align") == ["16"]
    # The dynamic array starts where the fixed part ends, so that is padded to its alignment.
    assert values(".group_segment_fixed_size") == ["528"]
    assert (values(".wavefront_size"), values(".max_flat_workgroup_size")) == (["32"], ["128"])
    assert values(".private_segment_fixed_size") == ["0"]
