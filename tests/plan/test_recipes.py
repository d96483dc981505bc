"""`splice new` and `splice check`: ranges, declared lists, several cuts and bad recipes."""

import pytest

from tests.helpers import CASES, HEADER, assemble, write_recipe
from tests.lift.kernels import TILE, recipe

CHAIN = CASES / "networks" / "relu-chain" / "kernel.ptx"
MIXED = CASES / "cuts" / "mixed-widths" / "kernel.ptx"
LIVE_IN = "live_in = ['%fd1', '%f1', '%rd6', '%rs1', '%p1']"


def codes(ran):
    return [problem["code"] for problem in ran.json["problems"]]


def test_new_writes_a_recipe_that_holds_from_any_folder(splice, tmp_path, monkeypatch):
    ran = splice("new", CHAIN, "--phases", "all", "--body", "ptx", "-o", "deep/r.toml", "--json")
    assert (ran.code, ran.json["cuts"][0]["lines"]) == (0, [211, 1623])
    monkeypatch.chdir(tmp_path / "deep")
    assert splice("check", "r.toml", "--json").json["cuts"] == ran.json["cuts"]


def test_new_refuses_an_unsafe_range_and_writes_nothing(splice, tmp_path):
    ran = splice("new", CASES / "cuts" / "exit-forward" / "kernel.ptx", "--lines", "25:28", "-o", "r.toml", "--json")
    assert (ran.code, codes(ran)) == (1, ["side-exit"])
    assert not (tmp_path / "r.toml").exists()


@pytest.mark.parametrize(
    "options", [["--lines", "9:3"], ["--lines", "1:2"], ["--phases", "1:9"], ["--phases", "1", "--whole"]]
)
def test_new_calls_a_meaningless_range_bad_input(splice, options):
    assert splice("new", CHAIN, *options, "-o", "r.toml").code == 2


def test_an_input_is_never_overwritten(splice, tmp_path):
    (tmp_path / "spliced.ptx").write_bytes(MIXED.read_bytes())
    assert splice("new", "spliced.ptx", "--whole", "-o", "spliced.ptx").code == 2
    assert (
        splice("build", write_recipe(tmp_path, tmp_path / "spliced.ptx", "whole = true\nbody = 'ptx'"), "-o", ".").code
        == 2
    )
    assert (tmp_path / "spliced.ptx").read_bytes() == MIXED.read_bytes()


def test_a_missed_register_shows_its_lost_definition_and_surviving_use(splice, tmp_path):
    path = write_recipe(
        tmp_path,
        MIXED,
        "lines = [32, 37]\nlive_in = ['%p1', '%rs1', '%rd6', '%f1']\nlive_out = ['%p3', '%rs2', '%f2', '%fd2']",
    )
    problems = splice("check", path, "--json").json["problems"]
    found = [(problem["code"], [place["line"] for place in problem["related"]]) for problem in problems]
    assert found == [("missing-live-in", [29, 37]), ("missing-live-out", [33, 41])]
    shown = splice("check", path).err
    assert "mad.lo.s64 %rd7" in shown
    assert "st.global.u64 [%rd5], %rd7" in shown


def test_a_declared_list_fixes_the_order_of_the_words(splice, tmp_path):
    assert splice("build", write_recipe(tmp_path, MIXED, f"lines = [32, 37]\n{LIVE_IN}"), "-o", "out").code == 0
    header = (tmp_path / "out" / "body.h").read_text()
    assert all(name in header for name in ("SPLICE_IN_fd1 = 0,", "SPLICE_IN_f1 = 2,", "SPLICE_IN_p1 = 6,"))


def test_returning_a_live_register_that_the_cut_never_writes_is_refused(splice, tmp_path):
    cut = "lines = [32, 37]\nlive_out = ['%p3', '%rs2', '%rd7', '%f2', '%fd2', '%rd5']"
    assert codes(splice("check", write_recipe(tmp_path, MIXED, cut), "--json")) == ["extra-live-out"]


def test_phases_widen_to_the_loop_that_jumps_into_them(splice, tmp_path):
    inside = f"{TILE}AGAIN: add.u32 %r30, %r30, 1;\n{TILE}setp.lt.u32 %p1, %r30, 3;\n@%p1 bra AGAIN;"
    exact = splice("check", recipe(tmp_path, inside, before="mov.u32 %r30, 0;"), "--json").json["cuts"][0]
    (cut,) = splice("check", write_recipe(tmp_path, tmp_path / "kernel.ptx", "phases = [1, 2]"), "--json").json["cuts"]
    assert (cut["lines"], cut["widened_from"][1]) == (exact["lines"], exact["lines"][1] - 2)


@pytest.mark.parametrize(
    ("before", "inside", "after", "code"),
    [
        ("{", "mov.u32 %r20, 1; }", "", "splits-scope"),
        ("", "{ mov.u32 %r20, 1;", "}", "splits-scope"),
        ("", "@%p1 ret;", "mov.u32 %r20, 1;", "side-exit"),
        ("UP: mov.u32 %r20, 1;", "@%p1 bra UP;", "", "side-exit"),
        ("", "add.cc.u32 %r20, %r1, %r2;", "addc.u32 %r21, 0, 0;", "carry-flag"),
        ("add.cc.u32 %r20, %r1, %r2;", "mov.u32 %r22, 1;", "addc.u32 %r21, 0, 0;", "carry-flag"),
        ("{ .param .b32 x;", "st.param.b32 [x], 1;", "}", "splits-call"),
        ("", "frobnicate.b32 %r20, %r1;", "", "unknown-instruction"),
    ],
)
def test_each_hazard_is_refused(splice, tmp_path, before, inside, after, code):
    ran = splice("check", recipe(tmp_path, inside, before=before, after=after, body="body = 'ptx'"), "--json")
    assert (ran.code, set(codes(ran))) == (1, {code})


def test_an_unknown_instruction_after_the_cut_keeps_its_registers_live(splice, tmp_path):
    path = recipe(tmp_path, "add.u32 %r30, %r1, 1;", after="frobnicate %r30;")
    assert splice("check", path, "--json").json["cuts"][0]["live_out"] == ["%r30"]


def test_several_cuts_build_together_but_may_not_overlap(splice, tmp_path):
    def cuts(second):
        more = f"[[cut]]\nname = 'other'\nphases = {second}\n"
        return write_recipe(tmp_path, CHAIN, "phases = [1, 2]\nbody = 'ptx'", entry="relu_chain", more=more)

    assert codes(splice("check", cuts([2, 3]), "--json")) == ["overlapping-cuts"]
    report = splice("build", cuts([3, 3]), "-o", "out", "--json").json
    assert [(cut["symbol"], cut["wmma"]) for cut in report["cuts"]] == [("splice_body", None), ("splice_other", 16)]
    assemble(tmp_path / "out" / "spliced.ptx")


def test_check_lists_what_a_cut_takes_with_it(splice, tmp_path):
    inside = "st.shared.u32 [tile], %r1; bar.sync 0; ld.shared.u32 %r20, [tile]; st.global.u32 [%rd5], 1;"
    effects = splice("check", recipe(tmp_path, inside), "--json").json["cuts"][0]["effects"]
    assert effects == {"global_stores": 1, "barriers": 1, "shared_loads": 1, "shared_stores": 1}


def test_a_pin_or_an_expected_count_that_does_not_hold_stops_the_check(splice, tmp_path):
    path = write_recipe(tmp_path, CHAIN, "phases = [1, 3]", entry="relu_chain", more="[expect]\nmma = 65\n")
    assert codes(splice("check", path, "--json")) == ["unexpected-count"]
    path.write_text(path.read_text().replace("65", "64").replace("[kernel]", "[kernel]\nsha256 = 'ab'"))
    assert codes(splice("check", path, "--json")) == ["wrong-module"]


def test_the_users_kernel_comes_before_our_sample(splice, tmp_path):
    assert splice("check", "mlp", "--json").json["kernel"]["sample"]
    (tmp_path / "extracted").mkdir()
    (tmp_path / "extracted" / "0001.ptx").write_text(HEADER + ".entry sample_mlp() { ret; }")
    ran = splice("check", "mlp", "--json")
    assert (ran.json["kernel"]["sample"], set(codes(ran))) == (False, {"unexpected-count"})


@pytest.mark.parametrize(
    ("cut", "said"),
    [
        ("linse = [32, 37]", "did you mean `lines`"),
        ("lines = [32, 37]\nbody = 'atuo'", "did you mean `auto`"),
        ("lines = [32, 37]\nlive_in = ['%rs11']", "did you mean `%rs1`"),
        ("lines = [32, 37]\nlive_in = ['%r3..%r1']", "upwards"),
        ("lines = [32, 37]\nlive_in = ['%r1..%r999999999']", "limit"),
        ("lines = [32, 37]\nphases = [1, 1]", "exclude each other"),
        ("lines = '32:37'", "must be a list"),
        ("lines = [30, 31]", "no instruction"),
        ("lines = [32, 37", "not valid TOML"),
    ],
)
def test_a_bad_recipe_gets_its_line_and_what_to_do(splice, tmp_path, cut, said):
    ran = splice("check", write_recipe(tmp_path, MIXED, cut))
    assert ran.code == 2
    assert said in ran.err
    assert "recipe.toml:" in ran.err


@pytest.mark.parametrize("name", ["a b", "../x", "x(); int y", "int", "splice"])
def test_a_name_that_cannot_be_a_function_is_refused(splice, tmp_path, name):
    path = write_recipe(tmp_path, MIXED, more=f"[[cut]]\nname = '{name}'\nwhole = true\n")
    assert splice("build", path).code == 2
    assert not (tmp_path / "build").exists()
