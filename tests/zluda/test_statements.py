"""Nothing that stock ZLUDA refuses or mistranslates reaches it unnoticed."""

import numpy as np
import pytest

from splicer.emit.spliced import splice_module
from splicer.launch import read_launch
from splicer.link.bodies import undefined_symbols
from splicer.link.zoc import entry_alone, with_short_blocks
from splicer.ptx import parse_module
from splicer.support.gpus import Gpu
from splicer.toolchain.codegen import generate
from tests.helpers import CASES, DATA, HEADER, assemble, write_recipe
from tests.rewrites.support import Sides, kernel, planned, refused_forms, using
from tests.run.hardware.trials import kernel as probing_kernel
from tests.run.test_fragments import FAMILIES
from tests.zluda.support import all_probes, is_left_alone, needs_zoc, one_module, probe_kernel, translated

# The probes that zoc 8a7931b fails on, one to a line.
REFUSED = set((DATA / "zoc" / "refused.txt").read_text().splitlines())
BEFORE = ".global .align 16 .u32 table[4] = {3, 5, 7, 11};\n"
ODD_VARIABLES = """.visible .global .f32 scale[2] = {-0.375, -4e+2}; .const .u32 grid[2][2] = {{1, 2}, {3, 4}};
.global .u32 first = 1, second = 2 + 3; .global .s32 open[] = {-1, -2};
"""
START = """.shared .align 16 .b8 tile[2048];
    ld.global.v4.u32 {%r1, %r2, %r3, %r4}, [%rd1];
    mov.u32 %r9, tile; mad.lo.u32 %r9, %r299, 32, %r9; mov.b32 %r5, 0; mov.b32 %r6, 0; mov.b32 %r7, 0; mov.b32 %r8, 0;
    st.shared.v4.u32 [%r9], {%r1, %r2, %r3, %r4}; st.shared.v4.u32 [%r9+16], {%r4, %r3, %r2, %r1}; bar.warp.sync -1;
"""
COPIED = "cp.async.wait_all; ld.shared.v4.u32 {%r5, %r6, %r7, %r8}, [%r9+16];"
REWRITTEN = {
    "size in a register": f"rem.u32 %r10, %r0, 17; cp.async.ca.shared.global [%r9+16], [%rd1], 16, %r10; {COPIED}",
    "size of zero": f"cp.async.cg.shared.global.L2::128B [%r9+16], [%rd1], 16, 0; {COPIED}",
    "cache hints": "ld.global.nc.L1::no_allocate.L2::128B.u32 %r5, [%rd1+8];",
    "reduction": "red.global.add.u32 [%rd1+4], %r3; red.shared.max.u32 [tile+8], %r1;",
    "one matrix": "ldmatrix.sync.aligned.m8n8.x1.trans.shared.b16 {%r5}, [%r9+16];",
    "sink": "mov.b32 {_, %h1}, %r1; cvt.u32.u16 %r5, %h1;",
    "two predicates": "setp.lt.u32 %p3, %r3, %r4; setp.lt.and.s32 %p1|%p2, %r1, %r2, !%p3; selp.b32 %r5, 7, 9, %p2;",
    "special register": "mov.u32 %r5, %lanemask_gt;",
    "part of a warp": "and.b32 %r10, %r0, 16; shl.b32 %r10, 0xffff, %r10; setp.lt.u32 %p1, %r1, %r2;"
    "vote.sync.ballot.b32 %r5, %p1, %r10;",
    "binary": "add.u32 %r5, %r1, 0b101; add.u32 %r6, %r1, 010;",
    "negative floats": "mov.f32 %f1, -1.7e-3; mov.b32 %r5, %f1; mov.f64 %fd1, -2.25; mov.b64 {%r6, %r7}, %fd1;",
    "whole index": "mov.v4.u32 {%r5, %r6, %r7, %r8}, %tid;",
    "absolute address": "ld.shared.u32 %r5, [36];",
    "odd initializers": "ld.global.u32 %r5, scale[1]; ld.const.u32 %r6, [grid+12]; ld.global.u32 %r7, [second];"
    "ld.global.u32 %r8, [open+4];",
    "expression": "add.u32 %r6, %r1, 3 * 4 - 1;",
    "element": "ld.global.u32 %r7, table[2];",
    "halves": "mov.b32 {%h0, %h1}, %r1; set.nan.f16.f16 %h2, %h0, %h1; mov.b32 %r5, {%h2, %h2};",
    "guarded": "setp.lt.u32 %p1, %r1, %r2; @!%p1 bfind.u32 %r5, %r3;",
    "barrier": "bar.sync 0;",
    "flushed bfloat": "cvt.u16.u8 %h0, %r1; cvt.ftz.f32.bf16 %r5, %h0;",
    "wide mask": "and.b32 %r10, %r1, 63; bmsk.clamp.b32 %r5, %r10, 9;",
    "zero divisor": "and.b32 %r10, %r0, 3; div.u32 %r5, %r1, %r10;",
    "half to bfloat": "cvt.u16.u8 %h0, %r1; cvt.rn.bf16.f16 %h1, %h0; cvt.u32.u16 %r5, %h1;",
    "bfloat fma": "mov.b32 %r10, 0x3f883f88; mov.b32 %r11, 0x2b802b80; fma.rn.bf16x2 %r5, %r10, %r10, %r11;",
    "word to bfloat": "cvt.rn.bf16.u32 %h1, 0x40400001; cvt.u32.u16 %r5, %h1;",
    "pairs of integers": "add.u16x2 %r5, %r1, %r2;",
    "prefetch": "prefetch.global.L1 [%rd1]; prefetch.L2 [%rd1];",
    "two priorities": "createpolicy.fractional.L2::evict_last.L2::evict_unchanged.b64 %rd2, 0.5;",
    "short index": "mov.u16 %h1, %tid.x; cvt.u32.u16 %r5, %h1;",
    "name and offset": "mov.u32 %r10, tile+36; ld.shared.u32 %r5, [%r10];",
    "address of an element": "mov.u64 %rd2, table[3]; ld.global.u32 %r5, [%rd2];",
    "generic name and offset": "cvta.shared.u64 %rd2, tile+68; ld.u32 %r5, [%rd2];",
    "generic parameter": "cvta.param.u64 %rd2, data; ld.u64 %rd3, [%rd2]; ld.global.u32 %r5, [%rd3];",
    "vector register": ".reg .v2 .b32 both; ld.global.v2.b32 both, [%rd1]; add.u32 %r5, both.x, both.y;",
    "election": "elect.sync %r5|%p1, -1; selp.b32 %r6, 7, 9, %p1;",
    "wide words": ".reg .b128 wide; ld.global.b128 wide, [%rd1]; st.shared.b128 [%r9+16], wide; bar.sync 0;"
    "ld.shared.u32 %r5, [%r9+28];",
}
UNPROBED = """.shared .align 16 .b8 tile[16]; .local .align 4 .b8 own[4]; setp.eq.u32 %p1, %r0, 0;
    activemask.b32 %r2; bar.red.and.pred %p2, 0, %p1; bar.cta.red.or.pred %p3, 0, !%p2; selp.b32 %r3, %r2, 1, %p3;
    membar.cta; membar.gl; membar.sys; nanosleep.u32 %r0;
    createpolicy.fractional.L2::evict_last.b64 %rd2, 1.0; griddepcontrol.launch_dependents; griddepcontrol.wait;
    cvta.shared.u64 %rd3, tile; cvta.local.u64 %rd4, own; cvta.to.global.u64 %rd5, %rd1; st.u32 [%rd3], %r3;
    st.u32 [%rd4], %r3; st.global.u64 [%rd5+8], %rd2; cp.async.ca.shared.global [tile], [%rd1], 4;
    cp.async.commit_group; cp.async.wait_group 0; cp.async.wait_all; @%p3 trap; @%p1 exit;"""
# Operands whose exact result lies just past a tie between two bfloats, the nearer of these, and the even one.
ROUNDED_TWICE = {
    "fma.rn.bf16x2": ((0x3F883F88, 0x3F883F88, 0x2B802B80), 0x3F913F91, 0x3F903F90),
    "cvt.rn.bf16.u32": ((2**30 + 2**22 + 1,), 0x4E81, 0x4E80),
    "cvt.rn.bf16.s32": ((2**32 - 2**30 - 2**22 - 1,), 0xCE81, 0xCE80),
    "cvt.rn.bf16.u64": ((2**62 + 2**54 + 1,), 0x5E81, 0x5E80),
    "cvt.rn.bf16.s64": ((2**64 - 2**62 - 2**54 - 1,), 0xDE81, 0xDE80),
}


def around(statements):
    end = "st.global.v4.u32 [%rd1+16], {%r5, %r6, %r7, %r8};"
    return kernel(f"{START}{statements}\n{end}", stride=32, before=BEFORE + ODD_VARIABLES)


def all_rewritten():
    """Each case leaves its results in a sum."""
    summed = "xor.b32 %r20, %r20, %r5; mad.lo.u32 %r20, %r20, 3, %r6; mad.lo.u32 %r20, %r20, 5, %r7;"
    summed += "mad.lo.u32 %r20, %r20, 7, %r8; bar.warp.sync -1;\n"
    cases = "".join(f"{text}\n{summed}" for text in REWRITTEN.values())
    return around(f".reg .b32 run<2>, single;\nmov.b32 %r20, 0;\n{cases}mov.b32 %r5, %r20;")


def test_every_probe_that_zoc_fails_on_is_known():
    refused = [probe for probe in all_probes() if probe.text in REFUSED]
    assert len(refused) > 350
    assert [probe.text for probe in refused if is_left_alone(probe)] == []


@needs_zoc
def test_zoc_takes_every_probe_that_is_left_to_it(tmp_path):
    kernels = [probe_kernel([probe]) for probe in all_probes() if is_left_alone(probe)]
    assert len(kernels) > 700
    ir = translated(tmp_path, one_module(kernels), ".linked.ll")
    assert [name for name in undefined_symbols(ir) if name.startswith("__zluda_ptx_impl_")] == []


@needs_zoc
def test_zoc_links_what_is_left_to_it_and_has_no_probe(tmp_path):
    specials = [f"%{name}.{axis}" for name in ("tid", "ntid", "ctaid", "nctaid") for axis in "xyz"]
    specials += ["%laneid", "%lanemask_lt", "%lanemask_le", "%lanemask_ge"]
    reads = "".join(f"mov.u32 %r1, {name}; st.volatile.global.u32 [%rd1], %r1;" for name in specials)
    ptx = kernel(f"{reads}\n{UNPROBED}")
    assert not refused_forms(ptx)
    translated(tmp_path, ptx, ".asm")
    assert (tmp_path / "zoc" / "given.elf").exists()


@pytest.mark.parametrize("name", REWRITTEN)
def test_each_kind_is_rewritten(tmp_path, name):
    (rewrite,) = planned(tmp_path, around(REWRITTEN[name]), "upstream").rewrites
    assert rewrite.matches
    assert not rewrite.left


@pytest.mark.parametrize("family", FAMILIES)
def test_wmma_and_sparse_products_become_helpers(tmp_path, family):
    for case in list(family())[::31]:
        (rewrite,) = planned(tmp_path, case.text, "upstream").rewrites
        assert any(match.instruction.form.text in case.name for match in rewrite.matches)
        assert not rewrite.left


def test_a_number_in_a_fragment_keeps_its_width(tmp_path):
    sums = "{0d3FF0000000000001, 0d0000000000000000}"
    product = f"wmma.mma.sync.aligned.row.col.m8n8k4.f64.f64.f64.f64 {{%fd2, %fd3}}, {{%fd1}}, {{%fd1}}, {sums};"
    (rewrite,) = planned(tmp_path, kernel(f"ld.global.f64 %fd1, [%rd1]; {product}"), "upstream").rewrites
    (match,) = rewrite.matches
    assert [number.value for number in match.replacement.inputs[2:]] == [0x3FF0000000000001, 0]


@pytest.mark.slow
def test_the_rewritten_statements_give_the_same_results(tmp_path):
    sides = Sides(planned(tmp_path, all_rewritten(), "upstream"))
    text = sides.build.spliced.text
    assert not refused_forms(text)
    assert ".reg .b32 run<2>; .reg .b32 single;" in text
    (tmp_path / "spliced.ptx").write_text(text)
    assemble(tmp_path / "spliced.ptx", "sm_90")
    rows = np.random.default_rng(0).integers(0, 2**32, (32, 8), np.uint32)
    assert len(set(sides.run_rows(rows)[:, 4])) == 32


@pytest.mark.slow
def test_our_own_ptx_has_nothing_that_zoc_refuses(tmp_path):
    """For every probe, whatever replaces it is accepted, or else the probe is named."""
    probes = [probe for probe in all_probes() if not is_left_alone(probe)]
    for group in _by_inputs(probes):
        plan = planned(tmp_path, probing_kernel(group), "upstream")
        named = {w.span.text.split()[0] for w in plan.warnings if w.code in ("still-refused", "still-mistranslated")}
        assert refused_forms(splice_module(plan).text) == named


@needs_zoc
def test_zoc_takes_what_replaces_each_probe(tmp_path):
    kernels = 0
    for group in _by_inputs([probe for probe in all_probes() if not is_left_alone(probe)]):
        plan = planned(tmp_path, probing_kernel(group), "upstream")
        left = {left.instruction.form.text for rewrite in plan.rewrites for left in rewrite.left}
        taken = [probe for probe in group if not any(form in probe.text for form in left)]
        if taken:
            translated(tmp_path, splice_module(planned(tmp_path, probing_kernel(taken), "upstream")).text, ".linked.ll")
            kernels += 1
    assert kernels > 30


def _by_inputs(probes):
    groups = {}
    for probe in probes:
        groups.setdefault(probe.inputs, []).append(probe)
    return list(groups.values())


@pytest.mark.parametrize(
    ("statement", "code", "words"),
    [
        ("bar.sync 1, 64;", "still-mistranslated", "whatever the thread count"),
        ("tex.3d.v4.f32.s32 {%f0, %f1, %f2, %f3}, [%rd1, {%r0, %r0, %r0, %r0}];", "still-mistranslated", "samples"),
        ("mov.u32 %r1, data;", "still-refused", "`data`"),
        ("ld.const.u32 %r1, [%r0];", "still-refused", ".const"),
        ("mov.u32 %r1, %clock;", "still-refused", "%clock"),
        ("mbarrier.arrive.shared.b64 _, [%r0];", "still-refused", "no barrier objects"),
        ("cp.async.bulk.commit_group;", "still-refused", "no bulk copies"),
        (".reg .b128 wide; mov.b128 wide, {%rd1, %rd1};", "still-refused", "128-bit"),
        ("ld.global.u32 %r1, table[%r0];", "still-refused", "table[%r0]"),
    ],
)
def test_check_names_what_stays(splice, tmp_path, unused_zoc, statement, code, words):
    recipe = write_recipe(tmp_path, kernel(statement, before=BEFORE), more=using("e4m3"))
    assert splice("check", recipe, "--json").json["warnings"] == []
    (warning,) = splice("check", recipe, "--zluda", unused_zoc, "--json").json["warnings"]
    assert (warning["code"], warning["line"]) == (code, 13)
    assert words in warning["message"]


def test_an_exit_is_named_only_in_a_called_function(tmp_path):
    ptx = kernel("call leave; exit;", before=".func leave() { exit; }\n.func idle() { exit; }\n")
    (warning,) = planned(tmp_path, ptx, "upstream").warnings
    assert (warning.code, warning.span.start) == ("still-refused", ptx.index("exit;"))


@pytest.mark.parametrize(("name", "form"), [("tex", "tex.2d.v4.f32.s32"), ("cp", "cp.async.ca.shared.global")])
def test_zoc_implies_the_upstream_rewrite(splice, tmp_path, unused_zoc, name, form):
    recipe = write_recipe(tmp_path, DATA / "zoc" / f"{name}.ptx", more=using("e4m3"))
    assert len(splice("check", recipe, "--json").json["rewrites"]) == 1
    _, rewrite = splice("check", recipe, "--zluda", unused_zoc, "--json").json["rewrites"]
    assert (rewrite["use"], rewrite["implied"], rewrite["forms"]) == ("upstream", True, {form: 1})


def test_an_initializer_becomes_plain_numbers_only_if_it_is_not(tmp_path):
    text = splice_module(planned(tmp_path, around(""), "upstream")).text
    assert BEFORE in text
    assert ".visible .global .align 4 .f32 scale[2] = {0dBFD8000000000000, 0dC079000000000000};" in text
    assert ".const .align 4 .u32 grid[4] = {1, 2, 3, 4};" in text
    assert ".u32 first[1] = {1}; .global .align 4 .u32 second[1] = {5};" in text
    assert ".s32 open[2] = {-1, -2};" in text


@needs_zoc
@pytest.mark.parametrize("kind", ["corners", "cuts", "families", "images", "networks", "syntax"])
def test_zoc_takes_each_recorded_kernel_unless_check_names_a_statement(tmp_path, kind):
    taken = 0
    for path in sorted((CASES / kind).glob("*/kernel.ptx")):
        entry = read_launch(path.with_name("launch.toml")).entry
        plan = planned(tmp_path, path, "upstream", entry=entry)
        if not any(warning.code == "still-refused" for warning in plan.warnings):
            ir = translated(tmp_path, entry_alone(splice_module(plan).text, entry), ".linked.ll")
            assert [name for name in undefined_symbols(ir) if name.startswith("__zluda_ptx_impl_")] == []
            taken += 1
    assert taken >= 3


ODD_DIRECTIVES = """.version 8.4
.target sm_89, texmode_unified
.address_size 64
.pragma "nounroll";
.shared .align 8 .b32 s[4], t[4];
.func idle() { }
.func fail() { trap; ret; }
.entry k(.param .u64 data) .pragma "nounroll";
{
.reg .b32 a, b; .local .b32 l[2], m[2];
mov.u32 a, %tid.x; st.shared.u32 [s], a; ld.shared.u32 b, [t]; st.local.u32 [l], a; st.local.u32 [m], b; call idle;
.reg .pred p; setp.eq.u32 p, a, 2000; @p call fail;
}
"""


def test_directives_that_zoc_cannot_read_are_respelled(tmp_path):
    text = splice_module(planned(tmp_path, ODD_DIRECTIVES, "upstream")).text
    assert "texmode" not in text
    assert ".pragma" not in text
    assert ".shared .align 8 .b32 s[4]; .shared .align 8 .b32 t[4];" in text
    assert ".reg .b32 a, b; .local .b32 l[2]; .local .b32 m[2];" in text
    assert [function.body.instructions[-1].text for function in parse_module(text).functions.values()] == ["ret;"] * 3
    assert text.count("@__splice_never ret;") == 1


@needs_zoc
def test_zoc_takes_the_respelled_directives(tmp_path):
    text = splice_module(planned(tmp_path, ODD_DIRECTIVES, "upstream")).text
    assert "@k(" in translated(tmp_path, text, ".linked.ll")


def test_a_pointers_alignment_is_not_left_to_move_its_parameter(tmp_path):
    text = splice_module(planned(tmp_path, DATA / "zoc" / "ptr.ptx", "upstream")).text
    assert ".entry k(.param .u32 a, .param .u64 p)" in text


def test_zoc_is_given_only_what_the_entry_needs():
    functions = """.func inner() { ret; }
        .func outer() { call inner; ret; }
        .func idle() { ret; }
        .entry other() { call idle; ret; }
        .entry k() { call outer; ret; }"""
    assert list(parse_module(entry_alone(HEADER + functions, "k")).functions) == ["inner", "outer", "k"]


def test_a_long_run_of_calls_is_cut_into_blocks_that_survive_optimisation():
    calls = "  call void @splice_step()\n" * 300
    ir = f"declare void @splice_step()\ndefine amdgpu_kernel void @k() {{\n{calls}  ret void\n}}\n"
    mixes = [generate(text, (), Gpu()) for text in (ir, with_short_blocks(ir))]
    assert [(code.count("s_swappc"), code.count("s_cbranch")) for code in mixes] == [(300, 0), (300, 2)]
