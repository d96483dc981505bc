import numpy as np
import pytest

from splicer.api import oracle as api
from splicer.emit import probes
from tests.helpers import HEADER, assemble, write_recipe
from tests.oracle.kernels import BODY, KERNEL, STAGES, changed, codes, line_of, sample_recipe, toy_recipe


def statuses(ran):
    return {stage["name"]: stage["status"] for stage in ran.json["stages"]}


@pytest.mark.parametrize("body", [BODY, "ptx", "auto"], ids=["by-hand", "ptx", "auto"])
def test_a_right_body_is_identical_at_every_stage(splice, tmp_path, body):
    ran = splice("oracle", toy_recipe(tmp_path, body), "--json")
    assert (ran.code, ran.json["verdict"]) == (0, "identical"), ran.text
    assert statuses(ran) == dict.fromkeys(STAGES, "identical")
    # 384 threads, each in its own record: no warp or block shares a slot. The loop's stages are visited three times.
    assert [stage["compared"] for stage in ran.json["stages"]] == [384 * words for words in (1, 1, 3, 6, 5, 1)]


def test_records_hold_the_values_of_their_own_block_warp_and_lane(splice, tmp_path):
    recipe = toy_recipe(tmp_path)
    assert splice("oracle", recipe, "--blocks", "1,4:5", "--npz", "stages.npz").code == 0
    assert splice("run", "kernel.ptx", "--launch", "k.launch.toml", "-o", "out").code == 0
    arena, stages = np.fromfile("out/arena.bin", "<u4"), np.load("stages.npz")
    assert list(zip(stages["mixed.block"], stages["mixed.warp"], strict=True)) == [
        (b, w) for b in (1, 4, 5) for w in (0, 1)
    ]
    value = arena[512 : 512 + 384].reshape(6, 64)[[1, 4, 5]].reshape(6, 32) - 1
    wide = value.astype(np.uint64) * 77
    expected = np.stack([value & 0xFFFF, value >> 31, wide & 0xFFFFFFFF, wide >> 32, value], axis=-1)
    assert np.array_equal(stages["mixed.original"], expected)
    assert np.array_equal(stages["mixed.spliced"], expected)


def test_the_first_stage_is_the_first_in_time(splice, tmp_path):
    """The fault is at the loop's bottom, and spreads to its top on the next turn."""
    body = changed(BODY, "value ^= turn;", "value ^= turn + (turn == 1 && block == 4 && warp == 1 && lane == 9);")
    ran = splice("oracle", toy_recipe(tmp_path, body), "--json")
    first = ran.json["first_difference"]
    assert ran.code == 1
    assert statuses(ran)["top"] == "different"
    assert [first[key] for key in ("cut", "stage", "register", "block", "warp", "lane", "call")] == [
        "body", "bottom", "%r5", 4, 1, 9, 1,
    ]  # fmt: skip
    assert {cause["code"] for cause in ran.json["causes"]} == {"one-warp", "one-block", "one-lane"}


def test_a_long_loop_gets_the_room_it_needs(splice, tmp_path):
    recipe = toy_recipe(tmp_path, "ptx", turns=20)
    ran = splice("oracle", recipe, "--stage", "top", "--json")
    assert (ran.code, ran.json["stages"][0]["compared"]) == (0, 20 * 384)
    ran = splice("oracle", recipe, "--stage", "top", "--visits", 19, "--json")
    assert (ran.code, codes(ran)) == (3, {"payload-short"})


def test_a_fault_that_no_probed_stage_sees_is_still_a_difference(splice, tmp_path):
    recipe = toy_recipe(tmp_path, changed(BODY, "value + 1;", "value + 2;"))
    ran = splice("oracle", recipe, "--stage", "first", "--json")
    assert (ran.code, ran.json["first_difference"]["buffer"]) == (1, "arena")


def test_a_stage_that_the_body_leaves_out_is_never_a_match(splice, tmp_path):
    recipe = toy_recipe(tmp_path, changed(BODY, "SPLICE_STAGE(top, value);", ""))
    ran = splice("oracle", recipe, "--json")
    assert (ran.code, statuses(ran)["top"]) == (0, "not reported")
    ran = splice("oracle", recipe, "--stage", "top", "--stage", "first", "--json")
    assert (ran.code, codes(ran)) == (3, {"stage-not-reported"})


def test_a_body_that_reports_nothing_is_inconclusive(splice, tmp_path):
    body = "\n".join(line for line in BODY.split("\n") if "SPLICE_STAGE" not in line)
    ran = splice("oracle", toy_recipe(tmp_path, body), "--json")
    assert (ran.code, codes(ran)) == (3, {"stage-not-reported"})


@pytest.mark.parametrize("report", ["if (lane != 31) SPLICE_STAGE(first, value);", "SPLICE_STAGE(first, value);" * 2])
def test_every_lane_must_report_as_often_as_the_original(splice, tmp_path, report):
    recipe = toy_recipe(tmp_path, changed(BODY, "SPLICE_STAGE(first, value);", report))
    ran = splice("oracle", recipe, "--stage", "first", "--json")
    assert (ran.code, codes(ran)) == (3, {"stage-count"})


def test_a_stage_that_nobody_reaches_is_inconclusive(splice, tmp_path):
    kernel = changed(KERNEL, "\tret;", "\tret;\n\tmov.u32 %r9, 1;\n\tret;")
    kernel = changed(
        kernel,
        "\tst.global",
        "\tsetp.eq.u32 %p1, %r10, 3;\n\t@%p1 bra END;\n\tmov.u32 %r9, 0;  // skipped\nEND:\n\tst.global",
    )
    more = f"[[stage]]\nname = 'skipped'\nline = {line_of('skipped', kernel)}\nregisters = ['%r9']\n"
    ran = splice("oracle", toy_recipe(tmp_path, "ptx", kernel=kernel, more=more), "--stage", "skipped", "--json")
    assert (ran.code, codes(ran)) == (3, {"stage-not-reached"})


def test_a_probe_that_changes_the_outputs_is_caught(splice, tmp_path):
    """This body is right only while it is probed, as when a probe stops a compiler from fusing two operations."""
    body = changed(BODY, "value + 1;", "value + splice_stage_first::is_probed;")
    ran = splice("oracle", toy_recipe(tmp_path, body), "--json")
    assert set(statuses(ran).values()) == {"identical"}
    assert (ran.code, codes(ran)) == (1, {"probes-change-outputs"})


def test_a_probe_that_changes_both_sides_alike_is_caught(splice, tmp_path, monkeypatch):
    probe = probes._probe
    monkeypatch.setattr(probes, "_probe", lambda *arguments: "add.u32 %r4, %r4, 1;" + probe(*arguments))
    ran = splice("oracle", toy_recipe(tmp_path, "ptx"), "--stage", "loaded", "--json")
    assert (ran.code, codes(ran)) == (3, {"probes-change-outputs"})


@pytest.mark.parametrize(
    ("report", "complaint"),
    [("SPLICE_STAGE(p8, value);", "splice_stage_p8"), ("SPLICE_STAGE(first, value, value);", "number of words")],
)
def test_a_wrong_report_fails_even_an_ordinary_build(splice, tmp_path, report, complaint):
    ran = splice("build", toy_recipe(tmp_path, changed(BODY, "SPLICE_STAGE(first, value);", report)))
    assert ran.code != 0
    assert complaint in ran.text


def test_an_ordinary_build_does_not_evaluate_a_report(splice, tmp_path):
    recipe = toy_recipe(tmp_path, changed(BODY, "(first, value)", "(first, value++)"))
    assert splice("verify", recipe).code == 0


def test_stage_names_belong_to_one_recipe(splice):
    """enc1 has a p8, and mlp must not fall back to it."""
    ran = splice("oracle", "mlp", "--stage", "p8", "--json")
    assert (ran.code, codes(ran)) == (2, {"unknown-stage"})


@pytest.mark.parametrize("register", ["%r9", "%r13"], ids=["later", "never"])
def test_a_stage_needs_its_registers_written(splice, tmp_path, register):
    more = f"[[stage]]\nname = 'early'\nline = {line_of('loaded')}\nregisters = ['{register}']\n"
    ran = splice("check", toy_recipe(tmp_path, "ptx", more=more))
    assert ran.code == 2
    assert register in ran.text


@pytest.mark.parametrize(("line", "register"), [(line_of("last") + 1, "%r6"), (line_of("top"), "%r0")])
def test_a_value_that_does_not_cross_the_cut_cannot_be_probed(splice, tmp_path, line, register):
    recipe = toy_recipe(tmp_path, "ptx", more=f"[[stage]]\nname = 'lost'\nline = {line}\nregisters = ['{register}']\n")
    ran = splice("oracle", recipe, "--stage", "lost", "--json")
    assert (ran.code, codes(ran)) == (1, {"stage-across-cut"})
    ran = splice("oracle", recipe, "--json")
    assert (ran.code, ran.json["warnings"][0]["code"]) == (0, "stage-across-cut")


def test_both_builds_are_kept_and_are_legal_ptx(splice, tmp_path):
    assert splice("oracle", toy_recipe(tmp_path), "-o", "out").code == 0
    for side in ("original", "spliced"):
        names = {path.name for path in (tmp_path / "out" / side).iterdir()}
        assert names >= {"spliced.ptx", "extra.bc", "report.json", "probes.json", "probes.bin"}
        assemble(tmp_path / "out" / side / "spliced.ptx")
    assert splice("compare", "out/original", "out/spliced").code == 0
    assert "last.spliced" in np.load("out/stages.npz")


def test_a_kernel_without_parameters_and_with_a_partial_warp(tmp_path):
    kernel = HEADER + ".entry k\n{\n.reg .b32 %r<3>;\nmov.u32 %r1, %tid.x;\nadd.u32 %r2, %r1, 1;\nret;\n}\n"
    (tmp_path / "l.toml").write_text("entry = 'k'\ngrid = [2]\nblock = [40]\n")
    more = "[[stage]]\nname = 's'\nline = 8\nregisters = ['%r2']\n"
    found = api.oracle(write_recipe(tmp_path, kernel, "lines = [8, 8]\nbody = 'ptx'", launch="l.toml", more=more))
    assert (found.stages.statuses, found.stages.stages[0].compared) == ({"s": "identical"}, 80)
    assert [doubt.code for doubt in found.verdict.doubts] == ["untouched"]


def test_exported_matrices_multiply(splice, tmp_path):
    """A x B + C = D holds only if all four are laid out rightly."""
    assert splice("oracle", sample_recipe(tmp_path, "mlp", "ptx"), "--stage", "p*", "--npz", "s.npz").code == 0
    stages = np.load("s.npz")
    for phase, (m, k, n) in {"p1": (32, 64, 32), "p2": (32, 32, 32), "p3": (32, 32, 64)}.items():
        a, b, c, d = (stages[f"{phase}{matrix}.original"] for matrix in ("a", "b", "c", ""))
        assert (a.shape, b.shape, d.shape) == ((4, m, k), (4, k, n), (4, m, n))
        assert np.abs(d).max() > 1
        np.testing.assert_allclose(a @ b + c[:, :1], d, atol=0.01)


@pytest.mark.parametrize(
    "arguments",
    [
        ["--device", "tpu"],
        ["--blocks", "6"],
        ["--blocks", "x"],
        ["--visits", "0"],
        ["--device", "amd"],
        ["--images", "."],
    ],
)
def test_bad_options_are_bad_input(splice, tmp_path, arguments):
    assert splice("oracle", toy_recipe(tmp_path, "ptx"), *arguments).code == 2
