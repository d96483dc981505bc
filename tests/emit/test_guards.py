"""Each guard against a trap in ZLUDA's translation fires where it should, and only there."""

import re
from dataclasses import dataclass

import pytest

from tests.helpers import HEADER, assemble, write_recipe

KERNEL = """.visible .entry k(.param .u64 p) {bounds}
{{
.reg .pred %p; .reg .b32 %r<8>; .reg .f32 %f; .reg .b64 %rd<3>; .shared .align 4 .b8 SM[256];
ld.param.u64 %rd0, [p]; ld.global.u32 %r0, [%rd0]; ld.global.f32 %f, [%rd0+4]; {before}
add.u32 %r1, %r0, 1; {inside}
st.global.u32 [%rd0], %r1; {after}
ret;
}}
"""
FORM = 'extern "C" __attribute__((device)) void body(const uint32_t *in, uint32_t *out)'
LDS = "(__attribute__((address_space(3))) volatile uint32_t *)(uintptr_t)"


@dataclass
class Built:
    report: dict
    ptx: str

    @property
    def warnings(self):
        return [warning["code"] for warning in self.report["warnings"]]

    @property
    def zeroed(self):
        return re.findall(r"mov\.b\d+ (%\w+), 0;", self.ptx)


@pytest.fixture
def build(splice, tmp_path):
    def run(*, body="out[0] = in[0] + 1;", cut="source = 'body.hip'", block=None, kernel="", **parts):
        parts = {"bounds": ".maxntid 64", "before": "", "inside": "", "after": "", **parts}
        (tmp_path / "body.hip").write_text(f"{FORM} {{ {body} }}")
        (tmp_path / "launch.toml").write_text(f"entry = 'k'\ngrid = [1, 1, 1]\nblock = {block}\n[[params]]\n")
        launch = "launch.toml" if block else None
        recipe = write_recipe(tmp_path, HEADER + KERNEL.format(**parts), f"lines = [8, 8]\n{cut}", launch=launch)
        recipe.write_text(recipe.read_text().replace("[kernel]", f"[kernel]\n{kernel}"))
        ran = splice("build", recipe, "-o", "out", "--json")
        assert ran.code == 0, ran.text
        assemble(tmp_path / "out" / "spliced.ptx")
        return Built(ran.json, (tmp_path / "out" / "spliced.ptx").read_text())

    return run


def test_a_plain_kernel_gets_only_the_denormal_pin(build):
    built = build()
    assert (built.warnings, built.zeroed, built.ptx.count(".maxntid")) == ([], [], 1)
    assert "add.rn.f16x2" in built.ptx
    assert "add.rn.f32" in built.ptx
    assert "add.rn" not in build(cut="body = 'ptx'").ptx


@pytest.mark.parametrize(
    ("after", "zeroed"),
    [
        ("setp.eq.u32 %p, %r5, 0; @%p bra DONE; st.global.u32 [%rd0+8], 1; DONE:", ["%r5"]),
        ("setp.eq.u32 %p, %r5, 0; @%p st.global.u32 [%rd0+8], 1;", ["%r5"]),
        ("add.u64 %rd1, %rd2, 4; st.global.u32 [%rd1], 1;", ["%rd2"]),
        ("{ .reg .b64 %inner; st.global.u32 [%inner], 1; }", ["%inner"]),
        ("st.global.u32 [%rd0+8], %r5;", []),
    ],
)
def test_a_never_written_register_that_steers_is_zeroed(build, after, zeroed):
    built = build(after=after)
    assert (built.zeroed, built.warnings) == (zeroed, ["never-written"] * len(zeroed))


def test_a_live_in_that_is_unset_on_one_path_is_zeroed(build):
    built = build(before="setp.eq.u32 %p, %r0, 0; @%p mov.u32 %r2, 7;", inside="add.u32 %r1, %r1, %r2;")
    assert built.zeroed == ["%r2"]
    assert built.ptx.index("mov.b32 %r2, 0;") < built.ptx.index("mov.u32 %r2, 7;")


def test_strict_fp_is_named_only_while_its_cause_survives(build):
    directed = "add.rz.f32 %f, %f, %f; st.global.f32 [%rd0+4], %f;"
    built = build(after=directed)
    assert (built.warnings, built.report["warnings"][0]["line"]) == (["strict-fp"], 9)
    assert build(inside=directed).warnings == []
    assert build(inside=directed, cut="body = 'ptx'").warnings == ["strict-fp"]
    assert build(after="cvt.rzi.s32.f32 %r3, %f;").warnings == []


@pytest.mark.parametrize(
    ("given", "added", "threads", "warnings"),
    [
        ({}, [], 256, ["no-launch-bounds"]),
        ({"kernel": "max_threads = 128"}, ["128"], 128, []),
        ({"block": [32, 4, 4]}, ["512"], 512, []),
        ({"block": [32, 1, 1]}, [], 256, []),
    ],
)
def test_missing_launch_bounds_are_added_or_named(build, given, added, threads, warnings):
    built = build(bounds="", **given)
    assert re.findall(r"\.maxntid (\d+)", built.ptx) == added
    assert (built.report["max_threads"], built.warnings) == (threads, warnings)


def test_a_body_that_ignores_the_shared_arrays_address_is_named(build):
    inside = "st.shared.u32 [SM+8], %r0; ld.shared.u32 %r1, [SM+12];"
    exchange = "({0})[2] = in[0]; out[0] = ({0})[3];"
    kept = build(inside=inside, body=exchange.format(LDS + "in[SPLICE_IN_SM]"))
    assert (kept.warnings, kept.report["cuts"][0]["lds_bytes"]) == ([], 256)
    assert build(inside=inside, body=exchange.format(LDS + "16")).warnings == ["dropped-shared"]
