"""A fault planted in the middle of a hand-written body, which starts as the source that `splice lift` writes."""

import re

import pytest

from tests.oracle.kernels import sample_recipe


def plant(source, stage):
    """Flip a bit in the high half of the stage's fourth word, in NVIDIA's lane 21, just where the product makes it."""
    words = re.search(rf"SPLICE_STAGE_AS\(L::id\(\), {stage}, ([^;]*)\);", source)[1].split(", ")
    made = re.search(rf"auto \[{words[2]}, {words[3]}\] = from_tile<L>\((\w+), (\w+)\);", source)
    fault = f"""
        if (L::id() == 21) {words[3]} ^= 1u << 27;
        {{ auto [first, second] = to_tile<L>({words[2]}, {words[3]}); {made[1]} = first; {made[2]} = second; }}"""
    return source[: made.end()] + fault + source[made.end() :], words[3]


@pytest.mark.parametrize(("layer", "phase"), [("mlp", 2), pytest.param("enc1", 16, marks=pytest.mark.slow)])
def test_a_planted_fault_is_reported_at_its_phase_row_and_column(splice, tmp_path, layer, phase):
    assert splice("lift", layer, "-o", "own").code == 0
    body = tmp_path / "own" / "network.hip"
    source, register = plant(body.read_text(), f"p{phase}")
    body.write_text(source)
    ran = splice("oracle", f"own/{layer}.toml", "--json")
    first = ran.json["first_difference"]
    assert (ran.code, first["cut"], first["stage"], first["phase"]) == (1, "network", f"p{phase}", phase)
    # The second tile has columns 8 to 15 and its second word rows 8 to 15. Lane 21 holds row 5, columns 2 and 3.
    assert (first["row"], first["column"], first["lane"], first["register"]) == (13, 11, 21, f"%{register}")
    statuses = [(stage["name"], stage["status"]) for stage in ran.json["stages"]]
    at = statuses.index((f"p{phase}", "different"))
    assert {status for _, status in statuses[:at]} == {"identical"}
    assert "different" in {status for _, status in statuses[at + 1 :]}

    if layer == "mlp":
        text = splice("oracle", f"own/{layer}.toml").text
        assert "   13 " + "." * 11 + "#" + "." * 20 + "\n" in text
        assert "`p2` is the first stage to differ, at row 13, column 11" in text


@pytest.mark.slow
def test_a_wrong_tile_form_word_shows_in_its_operand(splice, tmp_path):
    assert splice("lift", "mlp", "-o", "own").code == 0
    body = tmp_path / "own" / "network.hip"
    source = body.read_text()
    word = re.search(r"SPLICE_STAGE_AS\(L::id\(\), p2b, (\w+)", source)[1]
    exchange = re.search(rf"auto \[{word}, \w+\] = from_tile<L>\((\w+), ", source)
    body.write_text(f"{source[: exchange.start()]}{exchange[1]} ^= 8; {source[exchange.start() :]}")
    ran = splice("oracle", "own/mlp.toml", "--stage", "*", "--json")
    assert ran.json["first_difference"]["stage"] == "p2b"


@pytest.mark.parametrize("target", ["gfx1201", pytest.param("gfx1100", marks=pytest.mark.slow)])
def test_a_generated_body_reports_every_stage(splice, target):
    ran = splice("oracle", "mlp", "--stage", "*", "--target", target, "--json")
    assert (ran.code, [stage["status"] for stage in ran.json["stages"]]) == (0, ["identical"] * 12), ran.text


@pytest.mark.slow
def test_eight_warps_and_a_branch_past_a_phase(splice, tmp_path):
    ran = splice("oracle", sample_recipe(tmp_path, "dec4", "ptx"), "--json")
    assert (ran.code, [stage["status"] for stage in ran.json["stages"]]) == (0, ["identical"] * 62)
