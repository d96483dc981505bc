"""Rebasing small kernels, where the right answer is known from how the new build was made."""

import hashlib
import random
import re
import tomllib

import pytest

from splicer.recipe import read_recipe
from tests.helpers import HEADER, cases, read_case, write_recipe

MMA = "mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16"
OLD = f"""{HEADER}.visible .entry k(.param .u64 k_in)
{{
.reg .b32 %r<40>;
.reg .b64 %rd<4>;
.shared .align 4 .b8 k_tile[2048];
ld.param.u64 %rd1, [k_in];
ld.global.u32 %r1, [%rd1];
ld.global.u32 %r2, [%rd1+4];
ld.global.u32 %r3, [%rd1+8];
mov.b32 %r4, 0;
mov.b32 %r5, 0;
{MMA} {{%r6, %r7}}, {{%r1, %r2}}, {{%r3}}, {{%r4, %r5}};
sub.f16x2 %r8, %r6, %r1;
mul.f16x2 %r9, %r7, %r7;
ld.global.u32 %r12, [%rd1+12];
{MMA} {{%r10, %r11}}, {{%r8, %r9}}, {{%r12}}, {{%r6, %r7}};
st.shared.u32 [k_tile], %r10;
st.global.u32 [%rd1+16], %r11;
ret;
}}
"""
FIRST, SECOND = (line for line in OLD.splitlines(keepends=True) if line.startswith("mma"))
LINES = "lines = [15, 19]\nlive_in = ['%r3', '%r1..%r2', '%r4', '%r5', '%rd1']\nlive_out = ['%r11', '%r10']"
STAGES = "[[stage]]\nname = 'mid'\nline = 17\nregisters = ['%r9', '%r8']\n[[stage]]\nname = 'two'\nphase = 2\n"


def renumbered(text, seed=1):
    """The same kernel two lines lower with its registers shuffled, and the renaming."""
    renaming = {}
    for stem, size in re.findall(r"(%[a-z]+)<(\d+)>", text):
        numbers = random.Random(seed).sample(range(int(size)), int(size))
        renaming |= {f"{stem}{old}": f"{stem}{new}" for old, new in enumerate(numbers)}
    return "// another\n// build\n" + re.sub(r"%[a-z]+\d+", lambda name: renaming.get(name[0], name[0]), text), renaming


@pytest.fixture
def rebase(splice, tmp_path):
    def run(new, cut=LINES, more="", *flags, old=OLD):
        (tmp_path / "new.ptx").write_text(new)
        (tmp_path / "body.hip").write_text("")
        ran = splice("rebase", write_recipe(tmp_path, old, cut, more=more), "new.ptx", "-o", "new.toml", *flags)
        assert (tmp_path / "new.toml").exists() == (ran.code == 0), ran.text
        if ran.code == 0:
            assert splice("check", "new.toml").code == 0
            ran.recipe = read_recipe(tmp_path / "new.toml")
        return ran

    return run


def test_lines_registers_and_stages_follow_a_renumbering(rebase):
    new, renaming = renumbered(OLD)
    recipe = rebase(new, LINES + "\nsource = 'body.hip'", STAGES).recipe
    assert recipe.cuts[0].lines == (17, 21)
    assert recipe.cuts[0].live_in == tuple(renaming[name] for name in ["%r3", "%r1", "%r2", "%r4", "%r5", "%rd1"])
    assert recipe.cuts[0].live_out == (renaming["%r11"], renaming["%r10"])
    assert (recipe.stages[0].line, recipe.stages[0].registers) == (19, (renaming["%r9"], renaming["%r8"]))
    assert recipe.stages[1].phase == 2


@pytest.mark.parametrize("case", cases("cuts"))
def test_every_recorded_cut_follows_a_renumbering(rebase, case):
    facts = read_case(case)
    old = (case / "kernel.ptx").read_text()
    new, renaming = renumbered(old)
    lists = "".join(f"{key} = {facts[key]}\n" for key in ("live_in", "live_out") if key in facts)
    ran = rebase(new, f"lines = {facts['lines']}\n{lists}source = 'body.hip'", old=old)
    if "refuse" in facts:
        assert ran.code == 1 and facts["refuse"] in ran.err
        return
    assert ran.code == 0 and "warning" not in ran.err, ran.text
    cut = ran.recipe.cuts[0]
    assert cut.lines == tuple(line + 2 for line in facts["lines"])
    for key in ("live_in", "live_out"):
        assert getattr(cut, key) == tuple(renaming.get(name, name) for name in facts[key])


def test_a_hand_written_body_keeps_the_order_that_the_recipe_left_unsaid(rebase):
    new, renaming = renumbered(OLD)
    cut = rebase(new, "phases = [1, 1]\nsource = 'body.hip'").recipe.cuts[0]
    assert cut.live_in == tuple(renaming[f"%r{number}"] for number in range(1, 6))


def test_reordered_loads_and_new_copies_change_nothing(rebase):
    first, second = "ld.global.u32 %r1, [%rd1];\n", "ld.global.u32 %r2, [%rd1+4];\n"
    new = OLD.replace(first + second, second + "ld.global.b32 %r20, [%rd1];\nmov.u32 %r1, %r20;\n")
    cut = rebase(new, LINES + "\nsource = 'body.hip'").recipe.cuts[0]
    assert (cut.lines, cut.live_in[:3]) == ((16, 20), ("%r3", "%r1", "%r2"))


def test_phases_move_when_one_is_added_before_them(rebase):
    extra = f"{MMA} {{%r20, %r21}}, {{%r3, %r3}}, {{%r1}}, {{%r2, %r2}};\nst.global.u32 [%rd1+32], %r20;\n"
    recipe = rebase(OLD.replace(FIRST, extra + FIRST), "phases = [1, 2]", "[expect]\nphases = 2\n" + STAGES).recipe
    assert (recipe.cuts[0].phases, recipe.stages[1].phase, recipe.expect) == ((2, 3), 3, {"phases": 3})


def test_another_variant_has_its_own_names(rebase):
    new = OLD.replace("k_", "other_").replace("entry k", "entry other")
    recipe = rebase(new, "phases = [1, 1]\nsource = 'body.hip'\nenvironment = ['k_tile', 'params']").recipe
    assert (recipe.entry, recipe.cuts[0].environment) == ("other", ("other_tile", "params"))


def test_d4r_lists_are_carried_too(rebase):
    new, renaming = renumbered(OLD.replace("k_tile", "tile"))
    cut = "phases = [2, 2]\nsource = 'body.hip'\nconvention = 'd4r'\nnot_passed = ['%r12']\n"
    ran = rebase(new, cut + "scratch = { array = 'k_tile', warp_stride = 256, assume_free = true }")
    assert ran.code == 0, ran.text
    scalars = ran.recipe.cuts[0].scalars
    assert (scalars.not_passed, scalars.scratch.array) == ((renaming["%r12"],), "tile")


@pytest.mark.parametrize(
    ("change", "cut", "said"),
    [
        ((SECOND, "mov.b32 %r10, 0;\nmov.b32 %r11, 0;\n"), "phases = [1, 2]", "`phases` of the cut `body`"),
        ((SECOND, SECOND.replace("%r1", "%r2", 2) + SECOND), "phases = [2, 2]", "no certain match"),
        (
            ("mul.f16x2", FIRST.replace("%r6, %r7", "%r20, %r21").replace("%r3", "%r8") + "mul.f16x2"),
            "phases = [1, 2]",
            "would also take",
        ),
        (("sub.f16x2", "add.f16x2"), LINES, "the `sub.f16x2` on line 16 has no certain match"),
        (("%r8, %r6, %r1", "%r8, %r1, %r6"), LINES, "`lines` of the cut `body`"),
        (("mul.f16x2", "st.global.u32 [%rd1+64], %r8;\nmul.f16x2"), LINES, "would also take the `st.global.u32`"),
        (("sub.f16x2", "add.f16x2"), "phases = [1, 2]\nsource = 'body.hip'", "compute something else"),
        (
            ("{%r1, %r2}", "{%r2, %r1}"),
            "phases = [1, 1]\nsource = 'body.hip'",
            "one has its value, and another its use",
        ),
        (("{%r4, %r5}", "{%r4, %r4}"), "phases = [1, 1]\nsource = 'body.hip'", "are one register"),
    ],
)
def test_a_doubtful_match_names_its_anchor_and_writes_nothing(rebase, change, cut, said):
    ran = rebase(OLD.replace(*change), cut)
    assert ran.code == 1 and "uncertain-anchor" in ran.err and said in ran.err, ran.text
    assert "recipe.toml:" in ran.err


def test_every_failed_anchor_is_listed(rebase):
    ran = rebase(OLD.replace("mul.f16x2", "add.f16x2"), LINES, STAGES, "--json")
    named = [re.search(r"`\w+` of the \w+ `\w+`", problem["message"])[0] for problem in ran.json["problems"]]
    assert named == ["`lines` of the cut `body`", "`line` of the stage `mid`"]


def test_other_addresses_under_a_hand_written_body_are_a_warning(rebase):
    ran = rebase(OLD.replace("[%rd1+12]", "[%rd1+24]"), LINES + "\nsource = 'body.hip'")
    assert ran.code == 0 and "body-unproven" in ran.err


def test_comments_layout_and_paths_survive(splice, tmp_path):
    folder = tmp_path / "mes recettes é"
    folder.mkdir()
    new, renaming = renumbered(OLD)
    (tmp_path / "old.ptx").write_text(OLD)
    (tmp_path / "new.ptx").write_text(new)
    text = f"""# héllo
format = 1
[kernel]
entry = "k*"  # all variants
file = "..\\old.ptx"
sha256 = "{hashlib.sha256(OLD.encode()).hexdigest()}"  # pinned
[[cut]]
name = "body"
lines = [15, 15]  # the first product
source = "body.hip"
include = ["headers"]
live_in = [
    "%r1..%r2",  # A
    "%r3",  # B
    "%r4..%r5",  # C
]
"""
    (folder / "r.toml").write_bytes(text.replace("\n", "\r\n").encode("utf-16"))
    assert splice("rebase", folder / "r.toml", "new.ptx", "-o", "out/r.toml").code == 0
    written = (tmp_path / "out" / "r.toml").read_bytes().decode()
    assert re.findall("#[^\r]*", written) == re.findall("#.*", text)
    assert written.count("\n") == written.count("\r\n")
    assert f'"{renaming["%r3"]}",  # B' in written
    values = tomllib.loads(written)
    assert values["kernel"] == {"entry": "k*", "file": "../new.ptx", "sha256": hashlib.sha256(new.encode()).hexdigest()}
    assert values["cut"][0]["source"] == "../mes recettes é/body.hip"
    assert values["cut"][0]["include"] == ["../mes recettes é/headers"]


def test_the_old_build_can_be_named_and_inputs_are_never_replaced(splice, tmp_path):
    recipe = write_recipe(tmp_path, OLD, LINES)
    (tmp_path / "kernel.ptx").rename("old.ptx")
    (tmp_path / "kernel.ptx").write_text(renumbered(OLD)[0])
    ran = splice("rebase", recipe, "kernel.ptx", "-o", "new.toml")
    assert ran.code != 0 and not (tmp_path / "new.toml").exists()
    assert splice("rebase", recipe, "kernel.ptx", "--from", "old.ptx", "-o", "new.toml").code == 0
    before = recipe.read_bytes()
    assert splice("rebase", recipe, "kernel.ptx", "--from", "old.ptx", "-o", recipe).code == 2
    assert recipe.read_bytes() == before
