"""Where the block's shape comes from, what rests on it, and the range that `new` picks."""

import json
import tomllib

import pytest

from tests.helpers import HEADER
from tests.lift.kernels import STORE, TILE, recipe

# A K loop that may run no trip, so that nothing shows the warps to be whole.
TRIPS = "mov.u32 %r30, %nctaid.x; setp.eq.u32 %p1, %r30, 0;\n@%p1 bra DONE;\n"
LOOP = f"{TRIPS}AGAIN:\n{TILE}sub.u32 %r30, %r30, 1; setp.ne.u32 %p1, %r30, 0;\n@%p1 bra AGAIN;\nDONE:"
UNLIFTABLE = "bar.arrive 1, 64;"
# Whatever the shape, a range that holds this call gathers.
READS_TID = {
    "functions": ".func mark(.reg .b64 to) { .reg .b32 t; mov.u32 t, %tid.x; st.global.u32 [to], t; ret; }\n",
    "after": "call mark, (%rd5);",
}


def gemm(folder, *, kernel="", tuning="", inside=LOOP, **others):
    """A whole-entry recipe that names no launch. `k.launch.toml` lies beside it."""
    path = recipe(folder, inside, launch=False, whole=True, **{"threads": 64, **others})
    path.write_text(path.read_text().replace("[kernel]\n", f"[kernel]\n{kernel}\n"))
    ptx = folder / "kernel.ptx"
    ptx.write_text(ptx.read_text().replace(".u64 out)", f".u64 out) {tuning}"))
    return path


def other_launch(folder, old, new):
    (folder / "other.toml").write_text((folder / "k.launch.toml").read_text().replace(old, new))
    return "other.toml"


def gathering(result):
    return [warning for warning in result["warnings"] if warning["code"] == "gathered"]


@pytest.mark.parametrize(
    ("keys", "flags"),
    [({"tuning": ".reqntid 64"}, []), ({"kernel": "block = [64]"}, []), ({}, ["--launch", "k.launch.toml"])],
)
def test_each_source_of_the_shape_renames_lanes(splice, tmp_path, keys, flags):
    checked = splice("check", gemm(tmp_path, **keys), *flags, "--json").json
    assert (checked["block"], checked["cuts"][0]["lanes"], gathering(checked)) == ([64, 1, 1], "renamed", [])


def test_check_tells_an_unknown_shape_from_a_lasting_cause(splice, tmp_path):
    (warning,) = gathering(splice("check", gemm(tmp_path), "--json").json)
    assert "only because the block's shape is unknown" in warning["message"]
    assert "--launch" in warning["hint"]
    (warning,) = gathering(splice("check", gemm(tmp_path, **READS_TID), "--json").json)
    assert "%tid" in warning["message"]
    assert "shape" not in warning["message"]


def test_any_takes_no_shape_from_a_launch(splice, tmp_path):
    checked = splice("check", gemm(tmp_path, kernel="block = 'any'"), "--launch", "k.launch.toml", "--json").json
    assert (checked["block"], checked["cuts"][0]["lanes"]) == (None, "gathered")


@pytest.mark.parametrize(
    ("keys", "has_launch", "said"),
    [
        ({"tuning": ".reqntid 32, 2", "kernel": "block = [64]"}, False, ".reqntid is 32 x 2 x 1"),
        ({"tuning": ".reqntid 32"}, True, ".reqntid is 32 x 1 x 1"),
        ({"tuning": ".maxntid 32", "kernel": "block = [64]"}, False, ".maxntid allows 32"),
        ({"kernel": "block = [32, 2]"}, True, "32 x 2 x 1, and the launch has 64 x 1 x 1"),
        ({"kernel": "block = [64]\nmax_threads = 32"}, False, "`max_threads` allows 32"),
    ],
)
@pytest.mark.parametrize("command", ["check", "build", "verify", "diff"])
def test_shapes_that_disagree_are_an_error(splice, tmp_path, command, keys, has_launch, said):
    ran = splice(command, gemm(tmp_path, **keys), *(["--launch", "k.launch.toml"] if has_launch else []), "--json")
    assert (ran.code, ran.json["error"]["code"]) == (2, "block-conflict")
    assert said in ran.json["error"]["message"]


@pytest.mark.parametrize("block", ["[]", "[0]", "[64, 32]", "[1, 1, 1, 1]", "64", "'some'"])
def test_a_bad_block_is_refused_at_its_line(splice, tmp_path, block):
    ran = splice("check", gemm(tmp_path, kernel=f"block = {block}"), "--json")
    assert (ran.code, ran.json["error"]["line"]) == (2, 3)


def test_another_entrys_launch_gives_no_shape(splice, tmp_path):
    ran = splice("check", gemm(tmp_path), "--launch", other_launch(tmp_path, "'k'", "'j'"))
    assert ran.code == 2
    assert "the launch is of `j`" in ran.err


def test_lifted_source_keeps_the_shape_that_it_was_written_for(splice, tmp_path):
    assert splice("lift", gemm(tmp_path), "--launch", "k.launch.toml", "-o", "lifted").code == 0
    assert "RenamedLanes" in (tmp_path / "lifted" / "body.hip").read_text()
    ran = splice("build", "lifted/recipe.toml", "--launch", other_launch(tmp_path, "[64,", "[48,"), "--json")
    assert ran.json["error"]["code"] == "block-conflict"


@pytest.mark.parametrize(
    ("test", "after", "lanes"),
    [
        ("%ctaid.x", "", "renamed"),
        ("%tid.x", "", "gathered"),  # a partial warp's ids would choose its way
        ("%ctaid.x", "st.global.u32 [%rd5+32], %r0;", "gathered"),
    ],
)
def test_a_block_that_only_returns_needs_no_shape(splice, tmp_path, test, after, lanes):
    path = gemm(tmp_path, inside=TILE, after=f"{STORE}\nEND:\n{after}")
    ptx = tmp_path / "kernel.ptx"
    leave = f"mov.u32 %r30, {test}; setp.gt.u32 %p1, %r30, 99; @%p1 bra END;\nld.global.v4"
    ptx.write_text(ptx.read_text().replace("ld.global.v4", leave, 1))
    assert splice("check", path, "--json").json["cuts"][0]["lanes"] == lanes


@pytest.mark.slow
def test_a_build_is_verified_and_launched_for_its_own_shape_alone(splice, tmp_path):
    path = gemm(tmp_path)
    assert splice("verify", path, "--launch", "k.launch.toml", "-o", "out").code == 0
    built = splice("build", path, "--launch", "k.launch.toml", "-o", "out", "--json").json
    assert (built["block"], built["cuts"][0]["lanes"]) == ([64, 1, 1], "renamed")
    (kernel,) = splice("install", "out", "--to", "native", "--json").json["kernels"]
    assert (kernel["verdict"], kernel["block"]) == ("identical", [64, 1, 1])

    other = other_launch(tmp_path, "[64, 1,", "[32, 2,")
    ran = splice("run", "out/k.hsaco", "--launch", other, "-o", "ran")
    assert ran.code == 2
    assert "compiled for blocks of [64, 1, 1]" in ran.err

    report = tmp_path / "out" / "report.json"  # as a body that is the same for both shapes would have it
    report.write_text(json.dumps({**built, "block": [32, 2, 1]}))
    assert splice("install", "out", "--to", "native", "--json").json["kernels"][0]["verdict"] == "stale"


def chosen(splice, tmp_path, *flags):
    ran = splice("new", "kernel.ptx", *flags, "-o", "new.toml", "--json")
    assert ran.code == 0, ran.text
    return tomllib.loads((tmp_path / "new.toml").read_text()), ran.json


def text_of(tmp_path, cut):
    first, last = cut["lines"]
    return "\n".join((tmp_path / "kernel.ptx").read_text().splitlines()[first - 1 : last])


def test_new_takes_the_whole_entry_and_says_when_the_shape_would_help(splice, tmp_path):
    gemm(tmp_path)
    written, result = chosen(splice, tmp_path)
    assert written["cut"][0]["whole"]
    assert "shape is unknown" in gathering(result)[0]["message"]
    written, result = chosen(splice, tmp_path, "--block", "32x2")
    assert (written["kernel"]["block"], gathering(result)) == ([32, 2, 1], [])
    assert splice("new", "kernel.ptx", "--block", "32", "--launch", "k.launch.toml", "-o", "bad.toml").code == 2
    assert not (tmp_path / "bad.toml").exists()


@pytest.mark.parametrize(
    ("keys", "left_out"),
    [
        ({"before": UNLIFTABLE}, "arrive"),
        ({"after": f"{UNLIFTABLE}\n{STORE}"}, "arrive"),
        (READS_TID, "call"),
        ({"before": f"{TILE}{TILE}{UNLIFTABLE}"}, "arrive"),  # more mma, but outside the loop
    ],
)
def test_new_holds_the_whole_loop_where_it_cannot_take_the_entry(splice, tmp_path, keys, left_out):
    gemm(tmp_path, **keys)
    written, result = chosen(splice, tmp_path, "--block", "64")
    text = text_of(tmp_path, written["cut"][0])
    assert "AGAIN:" in text
    assert "bra AGAIN" in text
    assert left_out not in text
    assert result["cuts"][0]["lanes"] == "renamed"
    assert "partial-cut" in [warning["code"] for warning in result["warnings"]]


def test_new_cuts_inside_a_loop_that_cannot_be_lifted_and_no_hint_says_whole(splice, tmp_path):
    gemm(tmp_path, inside=LOOP.replace("AGAIN:\n", f"AGAIN:\n{UNLIFTABLE}\n"))
    written, result = chosen(splice, tmp_path)
    assert text_of(tmp_path, written["cut"][0]).startswith("mma")
    assert "costly-boundary" in json.dumps(result)
    assert "whole = true" not in json.dumps(result)


def test_new_chooses_by_the_block_that_it_drafts(splice, tmp_path):
    gemm(tmp_path, before="mov.u32 %r40, %ntid.x; bar.sync 1, %r40;")
    written, result = chosen(splice, tmp_path, "--draft-launch")
    assert written["cut"][0]["whole"]
    assert "partial-cut" not in [warning["code"] for warning in result["warnings"]]


def test_new_says_when_the_shape_would_let_it_take_the_whole_entry(splice, tmp_path):
    gemm(tmp_path, before="bar.sync 1, 64;")
    _, result = chosen(splice, tmp_path)
    (note,) = (warning for warning in result["warnings"] if warning["code"] == "partial-cut")
    assert "--block" in note["hint"]
    assert chosen(splice, tmp_path, "--block", "64")[0]["cut"][0]["whole"]


def test_new_refuses_where_nothing_can_be_lifted(splice, tmp_path):
    (tmp_path / "kernel.ptx").write_text(f"{HEADER}.entry k() {{\n.reg .b32 %r<50>;\n{UNLIFTABLE}\nret;\n}}\n")
    assert splice("new", "kernel.ptx", "-o", "new.toml").code == 1
    assert not (tmp_path / "new.toml").exists()
