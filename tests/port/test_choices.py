"""What port decides before anything is compiled."""

import random
import shutil
from math import prod
from pathlib import Path

import pytest

from splicer.api.extract import extract
from splicer.api.port import captured, extraction
from splicer.launch.catalogue import find_launches
from splicer.port.blocks import MOST_BLOCKS, spread_blocks
from splicer.port.drafts import keep_recipes
from splicer.port.launches import choose_launches
from splicer.port.recipes import WrittenRecipes
from splicer.port.survey import survey
from splicer.support import bundled
from splicer.support.errors import Refused
from tests.helpers import HEADER
from tests.lift.kernels import TILE
from tests.port.network import UNLIFTABLE, by_entry, codes, module, write_launch, write_library, write_own_recipe

KEPT = Path("kept")


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def surveyed(*modules):
    write_library(*modules)
    extracted = extract("net.dll", "modules")
    return survey(extracted.folder, extracted.modules)


def test_a_spread_has_the_corners_and_the_inside():
    numbers = random.Random(1)
    for _ in range(200):
        grid = tuple(numbers.choice([1, 1, 2, 3, 16, 161, numbers.randrange(1, 200)]) for _ in range(3))
        blocks = spread_blocks(grid)
        if prod(grid) <= MOST_BLOCKS:
            assert blocks is None
            continue
        width, height, depth = grid
        places = {(block % width, block // width % height, block // (width * height)) for block in blocks}
        assert len(places) == MOST_BLOCKS
        assert blocks[-1] == prod(grid) - 1
        assert places >= {(x, y, z) for x in (0, width - 1) for y in (0, height - 1) for z in (0, depth - 1)}
        assert {8 * block // prod(grid) for block in blocks} == set(range(8))


def test_the_first_the_largest_and_the_last_launch_of_each_shape_are_chosen():
    for number, (blocks, threads) in enumerate([(1, 32), (2, 32), (9, 32), (1, 64), (3, 32), (4, 32)]):
        write_launch("k", file=f"l{number}", blocks=blocks, threads=threads)
    chosen, problems = choose_launches(find_launches("cap").by_entry["k"])
    assert ([launch.path.stem for launch in chosen], problems) == (["l0", "l2", "l5", "l3"], [])


@pytest.mark.parametrize(("threads", "count"), [(32, 1), (64, 0)])
def test_a_damaged_launch_is_skipped_only_if_another_has_its_shape(threads, count):
    write_launch("k")
    write_launch("k", file="damaged", threads=threads)
    Path("cap/damaged.toml").write_text(Path("cap/damaged.toml").read_text().replace("size =", "sighs ="))
    chosen, (problem,) = choose_launches(find_launches("cap").by_entry["k"])
    assert len(chosen) == count
    assert "sighs" in problem.message


def test_a_launch_with_more_shared_memory_than_the_others_is_chosen():
    for number, blocks in enumerate([1, 9, 2, 3]):
        write_launch("k", file=f"l{number}", blocks=blocks)
    Path("cap/l2.toml").write_text("shared = 60000\n" + Path("cap/l2.toml").read_text())
    for _ in ("chosen", "recalled"):
        chosen = captured.choose_from_capture(Path("cap")).by_entry["k"].chosen
        assert [(launch.path.stem, launch.shared_bytes) for launch in chosen] == [("l0", 0), ("l2", 60000), ("l3", 0)]


@pytest.mark.parametrize(("threads", "count"), [(32, 1), (64, 0)])
def test_a_manifest_that_is_cut_off_still_tells_its_shape(threads, count):
    for number, rest in enumerate(["32 1 1 0\nargs 0\n", f"{threads} 1 1 0\nargs 0\nalloc 0 0x"]):
        folder = Path("cap", f"replay-{number}-k")
        folder.mkdir(parents=True)
        (folder / "args.bin").touch()
        (folder / "manifest.txt").write_text(f"kernel k\nlaunch 1 1 1 {rest}")
    chosen, (problem,) = choose_launches(find_launches("cap").by_entry["k"])
    assert (len(chosen), "`alloc N" in problem.message) == (count, True)


def test_a_recipe_is_not_taken_for_a_launch_file_by_its_name():
    (entry,) = surveyed(module("post_launch"))
    own = write_own_recipe("post_launch")
    write_launch("post_launch")
    Path("cap/post_launch.toml").rename("recipes/k.launch.toml")
    recipes = WrittenRecipes(KEPT, [entry])
    assert (recipes.choose(entry).path, list(recipes.warnings([entry]))) == (own, [])


def test_a_recipes_block_is_held_to_every_launch(splice):
    write_library(module("k"))
    write_own_recipe("k", kernel="block = [32, 1, 1]")
    write_launch("k", blocks=2)
    write_launch("k", file="wide", blocks=1, threads=64)
    ran = splice("port", "net.dll", "--capture", "cap", "--json")
    assert (ran.code, by_entry(ran)["k"]["problem"]["code"]) == (1, "block-conflict")


def test_matrix_work_in_a_callee_counts():
    functions = f".func inner() {{ .reg .b32 %r<40>; {TILE} ret; }}\n.func outer() {{ call.uni inner; ret; }}\n"
    both = module("caller", "call.uni outer;", functions=functions) + module("plain", "// call inner")[len(HEADER) :]
    assert {entry.entry: entry.mma for entry in surveyed(both)} == {"caller": 2, "plain": 0}


def test_each_entry_gets_a_file_name_of_its_own():
    names = ["k", "K", "con", "relaunch", "$a", "%a", "x" * 300 + "1", "x" * 300 + "2", "plain"]
    entries = surveyed(*map(module, names), module("k", target="sm_90"), module("plain"))
    files = [entry.name for entry in entries]
    assert len({file.lower() for file in files}) == len(files) == len(names) + 1
    assert all(file.replace("-", "_").isidentifier() and len(file) < 100 for file in files)
    assert set(files) & set(names) == {"plain"}


def test_an_unchanged_binary_is_not_extracted_again(monkeypatch):
    def entries():
        return extraction.extract_entries(Path("net.dll"), Path("modules"), None)

    write_library(module("k"))
    first, _ = entries()
    with monkeypatch.context() as patched:
        patched.delattr(extraction, "extract")
        assert entries() == (first, [])
    Path("modules", first[0].file).write_text("edited")
    assert [warning.code for warning in entries()[1]] == ["edited-module"]
    write_library(module("other"))
    assert [entry.entry for entry in entries()[0]] == ["other"]


def test_a_name_wins_over_a_pattern_and_equal_claims_are_refused():
    entries = surveyed(module("k1"), module("k2"))
    pattern = write_own_recipe("k*", file="pattern")
    named = write_own_recipe("k1")
    assert [WrittenRecipes(KEPT, entries).choose(entry).path for entry in entries] == [named, pattern]
    write_own_recipe("k1", file="again")
    with pytest.raises(Refused, match="both for this entry"):
        WrittenRecipes(KEPT, entries).choose(entries[0])


def test_a_pinned_recipe_leaves_the_same_entry_of_another_module_alone():
    entries = surveyed(module("k"), module("k", target="sm_90"))
    path = write_own_recipe("k", kernel=f"sha256 = '{entries[1].sha256}'")
    recipes = WrittenRecipes(KEPT, entries)
    assert (recipes.choose(entries[0]), recipes.choose(entries[1]).path) == (None, path)


def test_an_edited_recipe_is_used_or_told_of_and_never_replaced():
    (entry,) = surveyed(module("k"))
    draft = write_own_recipe("k").read_text()
    shutil.rmtree("recipes")
    keep_recipes(KEPT, {"k.toml": draft}, [])
    assert WrittenRecipes(KEPT, [entry]).choose(entry) is None

    (KEPT / "k.toml").write_text(draft + "prepare = false\n")
    keep_recipes(KEPT, {"k.toml": "# newer"}, [])
    keep_recipes(KEPT, {}, ["k.toml"])
    assert (KEPT / "k.toml").read_text() == draft + "prepare = false\n"
    assert WrittenRecipes(KEPT, [entry]).choose(entry).path == KEPT / "k.toml"
    assert "no entry for it" in next(WrittenRecipes(KEPT, []).warnings([])).message

    own = write_own_recipe("k")
    recipes = WrittenRecipes(KEPT, [entry])
    assert recipes.choose(entry).path == own
    assert "k.toml is not used" in next(recipes.warnings([entry])).message


def test_the_recipes_of_a_clone_are_not_the_users():
    (entry,) = surveyed(module("sample_mlp"))
    Path("recipes").mkdir()
    shutil.copy(bundled.RECIPES / "mlp.toml", "recipes")
    assert WrittenRecipes(KEPT, [entry]).choose(entry).path == Path("recipes/mlp.toml")
    shutil.copytree(bundled.RECIPES, "recipes", dirs_exist_ok=True)
    recipes = WrittenRecipes(KEPT, [entry])
    assert recipes.choose(entry) is None
    assert "bundled" in next(recipes.warnings([entry])).message


def test_without_a_capture_it_lists_what_can_be_lifted(splice):
    write_library(module("good"), module("odd", TILE + UNLIFTABLE), module("plain", ""), module("mistyped"))
    write_own_recipe("mistyped", "whole = yes")
    ran = splice("port", "net.dll", "--json")
    kernels = by_entry(ran)
    assert ran.code == 0
    assert {name: each["status"] for name, each in kernels.items()} == {
        "good": "liftable",
        "odd": "refused",
        "mistyped": "error",
    }
    assert {(each["verdict"], each["installed"], each["cost"]) for each in kernels.values()} == {(None, False, None)}
    assert "frobnicate" in kernels["odd"]["reason"]
    assert "line 7 of mistyped.toml" in kernels["mistyped"]["reason"]
    assert splice("check", kernels["good"]["recipe"]).code == 0

    again = splice("port", "net.dll", "--to", "kernels", "--json")
    assert (again.code, by_entry(again)["odd"]["cached"], Path("kernels").exists()) == (1, True, False)


def test_a_binary_with_no_matrix_work_fails_and_says_so(splice):
    write_library(module("plain", ""))
    ran = splice("port", Path("net.dll").rename("a&b.dll"), "--json")
    assert (ran.code, ran.json["kernels"], codes(ran.json)) == (1, [], ["nothing-to-port"])
    assert "<h1>a&amp;b.dll" in Path(ran.json["page"]).read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "flags",
    ["--capture absent", "--capture .", "--to net.dll", "--target gfx900", "--psnr nan", "--entry x", "--arithmetic x"],
)
def test_a_wrong_request_is_bad_input(flags, splice):
    write_library(module("k"))
    assert splice("port", "net.dll", *flags.split()).code == 2


def test_the_choice_from_a_capture_is_cached_until_it_changes(monkeypatch):
    write_launch("k")
    Path("cap/broken.toml").write_text("entry = 'j'\ngrid = 'wide'\n")
    first = captured.choose_from_capture(Path("cap"))
    assert "line 2 of" in first.by_entry["j"].problems[0].message
    with monkeypatch.context() as patched:
        patched.delattr(captured, "find_launches")
        assert captured.choose_from_capture(Path("cap")) == first
    write_launch("k", blocks=5)
    assert captured.choose_from_capture(Path("cap")).by_entry["k"].chosen[0].grid == (5, 1, 1)
    write_launch("k", file="second")
    assert captured.choose_from_capture(Path("cap")).by_entry["k"].count == 2
