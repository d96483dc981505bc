import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from splicer.diff import unified_patch
from tests.helpers import CASES, HEADER, SAMPLES, splice_process, write_recipe

KERNEL = f"""{HEADER}.entry k(.param .u64 p)
{{
.reg .b32 %r<9>; // registers
.reg .pred %p<2>;
mov.u32 %r1, %tid.x;
mov.u32 %r2, %tid.y;
$L__BB0_1:
sub.s32 %r3, %r1, %r2; setp.eq.s32 %p1, %r3, 0;
{{add.f16x2 %r4,%r3,
  %r1;}}
@%p1 bra $L__BB0_1;
ret;
}}
"""
CHAIN = CASES / "networks" / "relu-chain" / "kernel.ptx"
IGNORE = ("--ignore-comments", "--ignore-renumbering")


@pytest.fixture
def diff(splice):
    def run(after, *flags, before=KERNEL):
        Path("a.ptx").write_bytes(before.encode("utf-8", "surrogateescape"))
        Path("b.ptx").write_bytes(after.encode("utf-8", "surrogateescape"))
        ran = splice("diff", "a.ptx", "b.ptx", *flags)
        assert ran.code == 0, ran.text
        return ran

    return run


def texts(ran):
    return [(change["before"]["text"], change["after"]["text"]) for change in ran.json["changes"]]


def patched(folder, before, patch):
    program = shutil.which("patch") or pytest.skip("needs patch")
    (folder / "patched").write_bytes(before)
    subprocess.run([program, "--quiet", "--fuzz=0", folder / "patched"], input=patch, check=True)
    return (folder / "patched").read_bytes()


def test_layout_is_no_difference(diff):
    after = KERNEL.replace("; setp", ";\n\n\tsetp").replace(",\n  ", " , ").replace("\n", "\r\n")
    assert diff(after, "--json").json["identical"] and diff(after).out.endswith("no differences\n")


def test_a_change_is_one_statement_even_on_a_shared_line(diff):
    after = KERNEL.replace("setp.eq", "setp.ne")
    assert texts(diff(after, "--json")) == [("setp.eq.s32 %p1, %r3, 0;", "setp.ne.s32 %p1, %r3, 0;")]
    assert diff(after, "-U1").out.splitlines()[2:7] == [
        "@@ -11 +11 @@ in k",
        "  10 $L__BB0_1:",
        "- 11 setp.eq.s32 %p1, %r3, 0;",
        "+ 11 setp.ne.s32 %p1, %r3, 0;",
        "  12 {add.f16x2 %r4,%r3,",
    ]


def test_comments_count_unless_ignored(diff):
    after = KERNEL.replace("// registers", "/* gr\udcf6\x1b[0m */").replace("%r4,", "%r4, /* ; */")
    assert len(texts(diff(after, "--json"))) == 2 and "/* gr??[0m */" in diff(after).out
    assert not texts(diff(after, "--json", "--ignore-comments"))


def test_renumbering_is_ignored_but_another_dataflow_is_not(diff):
    after = (
        re.sub(r"%r(\d)", lambda found: f"%r{20 - int(found[1])}", KERNEL).replace("<9>", "<30>").replace("0_1", "4_7")
    )
    assert texts(diff(after, "--json")) and not texts(diff(after, "--json", *IGNORE))
    swapped = after.replace("%r19, %r18", "%r18, %r19")
    assert texts(diff(swapped, "--json", *IGNORE)) == [("sub.s32 %r3, %r1, %r2;", "sub.s32 %r17, %r18, %r19;")]
    assert texts(diff(after.replace("%r18", "%r19"), "--json", *IGNORE)), "two registers became one"


def test_functions_pair_by_name_and_each_has_its_own_renaming(diff):
    one, two, three = (KERNEL.removeprefix(HEADER).replace(" k(", f" {name}(") for name in ("one", "two", "three"))
    after = HEADER + one.replace("%r1", "%r7") + three.replace("%r1", "%r8").replace("ret", "exit")
    ran = diff(after, "--json", *IGNORE, before=HEADER + one + two + three)
    assert [(c["kind"], c["function"]) for c in ran.json["changes"]] == [("removed", "two"), ("changed", "three")]


def test_a_recipe_shows_its_cut_folded_and_its_declaration(splice, tmp_path):
    recipe = write_recipe(tmp_path, SAMPLES / "mlp.ptx", "phases = [1, 3]", entry="sample_mlp")
    (cut,) = splice("check", recipe, "--json").json["cuts"]
    declaration, *_, change = splice("diff", recipe, "--json").json["changes"]
    assert declaration["kind"] == "added" and ".extern .func" in declaration["after"]["text"]
    assert (change["cut"], change["before"]["lines"]) == ("body", cut["lines"])
    summary = change["before"]["summary"]
    assert all(summary[key] == cut[key] for key in ("phases", "mma", "live_in", "live_out"))
    folded, full = splice("diff", recipe).out, splice("diff", recipe, "--full").out
    assert "phases 1 to 3, 40 mma" in folded and folded.count("\n") < 120 and "\x1b" not in folded
    assert full.count("mma.sync") == 40


@pytest.mark.parametrize("flags", [(), IGNORE])
def test_a_cut_is_one_change_between_two_files_too(splice, tmp_path, flags):
    recipe = write_recipe(tmp_path, SAMPLES / "mlp.ptx", "phases = [1, 3]", entry="sample_mlp")
    patch = splice("diff", recipe, "--patch").out.encode()
    patched(tmp_path, (SAMPLES / "mlp.ptx").read_bytes(), patch)
    changes = splice("diff", SAMPLES / "mlp.ptx", "patched", "--json", *flags).json["changes"]
    (removal,) = (change["before"] for change in changes if change["before"]["statements"])
    assert (removal["summary"]["phases"], removal["summary"]["mma"]) == ([1, 3], 40)


def test_a_recipes_patch_makes_what_build_writes(splice, tmp_path):
    original = b"\xef\xbb\xbf" + (SAMPLES / "mlp.ptx").read_bytes().replace(b"\n", b"\r\n").rstrip()
    (tmp_path / "mon noyau.ptx").write_bytes(original)
    recipe = write_recipe(tmp_path, tmp_path / "mon noyau.ptx", "phases = [2, 2]\nbody = 'ptx'", entry="sample_mlp")
    assert splice("build", recipe, "-o", "out").code == 0
    patch = subprocess.check_output([sys.executable, "-m", "splicer", "diff", recipe, "--patch"])
    assert patched(tmp_path, original, patch) == Path("out/spliced.ptx").read_bytes()


def test_random_patches_apply_byte_for_byte(tmp_path):
    chance, pieces = random.Random(3), [b"a\n", b"b\r\n", b"\n", b"-- c\n", b"\xe9\n", b"\r", b"d", b"\\ e\n", b"\0"]
    for _ in range(120):
        before = chance.choices(pieces, k=chance.randint(1, 40))
        after = [
            new
            for old in before
            for new in ([old] if chance.random() < 0.85 else chance.choices(pieces, k=chance.randrange(3)))
        ]
        before, after = b"".join(before), b"".join(after) + chance.choice([b"", b"z"])
        patch = unified_patch(before, after, ('a "b', "c"), chance.choice([0, 1, 3]))
        assert (patched(tmp_path, before, patch) if patch else before) == after


def test_colour_follows_the_terminal(tmp_path, monkeypatch):
    (tmp_path / "a.ptx").write_text(KERNEL)
    (tmp_path / "b.ptx").write_text(KERNEL.replace("ret", "exit"))
    for name, value in (("FORCE_COLOR", "1"), ("TERM", "xterm"), ("NO_COLOR", "")):
        monkeypatch.setenv(name, value)
    out = splice_process("diff", "a.ptx", "b.ptx", cwd=tmp_path).out
    assert "\x1b[31m- 15 ret;" in out and "\x1b[32m+ 15 exit;" in out


@pytest.mark.parametrize(
    "arguments", [[CHAIN], [CHAIN, "absent.ptx"], [CHAIN, __file__], [CHAIN, CHAIN, "--patch", "--ignore-comments"]]
)
def test_bad_input_exits_2(splice, arguments):
    assert splice("diff", *arguments).code == 2


def test_an_unsafe_recipe_has_no_diff(splice, tmp_path):
    ran = splice("diff", write_recipe(tmp_path, KERNEL, "lines = [9, 11]"))
    assert ran.code == 1 and "side-entry" in ran.err
