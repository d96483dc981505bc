"""Builds for an AMD GPU, which write into the kernel's own allocation. Here the CPU runs them."""

import random
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from splicer.api.compare import compare
from splicer.api.oracle import OracleOptions, oracle
from splicer.launch import Buffer
from splicer.oracle.probe_file import read_probe_file
from splicer.run import execute
from splicer.support.errors import SpliceError
from splicer.verify.sides import runnable
from tests.oracle.kernels import BODY, PROBE, changed, codes, toy_recipe

START = 2048 + 6144
FAULTY = changed(BODY, "value *= 3;", "value *= 3 + (warp == 1);")


def emit(folder, body):
    found = oracle(toy_recipe(folder, body, more=PROBE), folder / "builds", options=OracleOptions(device="amd"))
    modules = [runnable(side) for side in found.pair.sides]
    launch = found.pair.probing.plan.launch
    arenas = [execute(module, launch).memory["arena"] for module in modules]
    return SimpleNamespace(found=found, builds=found.folder, modules=modules, launch=launch, arenas=arenas)


@pytest.fixture(scope="module")
def right(tmp_path_factory):
    return emit(tmp_path_factory.mktemp("right"), BODY)


@pytest.fixture(scope="module")
def wrong(tmp_path_factory):
    return emit(tmp_path_factory.mktemp("wrong"), FAULTY)


def dump(folder, arena, argument=0, offset=0, launch=7):
    folder.mkdir(exist_ok=True)
    arena.tofile(
        folder / f"launch-{launch:03}-k-arg{argument:03}-buffer-base0x7f00{launch:02x}0000+0x{offset:x}-fmt-1.bin"
    )
    return folder


def judge(splice, tmp_path, builds, first, second):
    folders = dump(tmp_path / "a", first), dump(tmp_path / "b", second, launch=9)
    return splice("compare", *folders, "--oracle", builds, "--json")


def test_emitting_gives_no_verdict_on_the_gpu(right):
    report = right.found.to_json()
    assert (report["verdict"], report["rehearsal"]["verdict"], report["place"]["start"]) == (None, "identical", START)
    assert not list(right.builds.glob("*/probes.bin"))


def test_probes_stay_inside_their_place(right):
    size = right.found.pair.probes.layout.size
    for arena in right.arenas:
        assert not arena[2048 + 1536 : START].any()
        assert arena[START : START + size].any()
        assert not arena[START + size :].any()


def test_the_payload_is_found_under_another_argument(splice, tmp_path, right):
    """The place is named by the pointer at 8, but one dump has the allocation only under the pointer at 0."""
    folders = dump(tmp_path / "a", right.arenas[0]), dump(tmp_path / "b", right.arenas[1], 8, 2048)
    ran = splice("compare", *folders, "--oracle", right.builds, "--json")
    assert (ran.code, ran.json["register_bytes"]) == (0, 384 * 17 * 4), ran.text


def test_a_difference_on_the_gpu_is_located(splice, tmp_path, wrong):
    ran = judge(splice, tmp_path, wrong.builds, *wrong.arenas)
    first = ran.json["first_difference"]
    assert (ran.code, first["stage"], first["block"], first["warp"], first["lane"]) == (1, "top", 0, 1, 0)
    assert "one-warp" in {cause["code"] for cause in ran.json["causes"]}


def test_every_launch_in_a_dump_is_compared(splice, tmp_path, right):
    for launch, arena in ((999, right.arenas[1]), (1000, right.arenas[0])):
        dump(tmp_path / "a", right.arenas[0], launch=launch)
        dump(tmp_path / "b", arena, launch=launch)
    ran = splice("compare", "a", "b", "--oracle", right.builds, "--json")
    assert (ran.code, codes(ran)) == (3, {"payload-wrong-side"})


def test_dumps_of_splice_run_serve_too(splice, tmp_path, right):
    for name, arena in zip("ab", right.arenas, strict=True):
        (tmp_path / name).mkdir()
        arena.tofile(tmp_path / name / "arena.bin")
    assert splice("compare", "a", "b", "--oracle", right.builds).code == 0
    assert splice("compare", "a/arena.bin", "b/arena.bin", "--oracle", right.builds).code == 0


def test_a_payload_outside_every_dump_is_no_match(splice, tmp_path, right):
    """Both dumps are equal, and neither holds a payload: the field's false match."""
    arena = right.arenas[0].copy()
    arena[START:] = 0
    ran = judge(splice, tmp_path, right.builds, arena, arena)
    assert (ran.code, codes(ran)) == (3, {"payload-missing"})


@pytest.mark.parametrize("length", [START - 16, START + 5000])
def test_a_short_payload_is_no_match(splice, tmp_path, right, length):
    ran = judge(splice, tmp_path, right.builds, *(arena[:length] for arena in right.arenas))
    assert (ran.code, codes(ran)) == (3, {"payload-short"})


def test_a_stale_payload_is_no_match(splice, tmp_path, right, wrong):
    """The dumps are from before the body was edited."""
    ran = judge(splice, tmp_path, wrong.builds, *right.arenas)
    assert (ran.code, codes(ran)) == (3, {"payload-stale"})


def test_the_original_twice_is_no_match(splice, tmp_path, right):
    ran = judge(splice, tmp_path, right.builds, right.arenas[0], right.arenas[0])
    assert (ran.code, codes(ran)) == (3, {"payload-wrong-side"})


def test_a_payload_overwritten_alike_in_both_is_no_match(splice, tmp_path, right):
    arenas = [arena.copy() for arena in right.arenas]
    for arena in arenas:
        arena[START + 20 : START + 24] = 0x55
    ran = judge(splice, tmp_path, right.builds, *arenas)
    assert (ran.code, codes(ran)) == (3, {"payload-overwritten"})


def test_a_slot_copied_over_another_is_no_match(splice, tmp_path, right):
    arenas, size = [arena.copy() for arena in right.arenas], right.found.pair.probes.layout.slot_bytes
    for arena in arenas:
        arena[START + size : START + 2 * size] = arena[START : START + size]
    assert codes(judge(splice, tmp_path, right.builds, *arenas)) == {"payload-overwritten"}


def test_no_changed_bit_of_a_record_goes_unnoticed(tmp_path, right):
    chance, layout = random.Random(1), right.found.pair.probes.layout
    for _ in range(60):
        record, arenas = chance.choice(layout.records), [arena[: START + layout.size].copy() for arena in right.arenas]
        used = 16 + min(record.visits, 3) * record.visit_bytes
        slot, lane = chance.randrange(12) * layout.slot_bytes, chance.randrange(32) * record.lane_bytes
        arenas[chance.randrange(2)][START + slot + record.offset + lane + chance.randrange(used)] ^= (
            1 << chance.randrange(8)
        )
        folders = [dump(tmp_path / name, arena) for name, arena in zip("ab", arenas, strict=True)]
        assert compare(*folders, oracle=right.builds).verdict.name == "inconclusive"


def test_a_second_launch_starts_its_records_afresh(splice, tmp_path, right):
    again = replace(right.launch, buffers={"arena": Buffer.of(right.arenas[1].tobytes())})
    assert np.array_equal(execute(right.modules[1], again).memory["arena"], right.arenas[1])


def test_another_grid_writes_nothing(right):
    for module in right.modules:
        assert not execute(module, replace(right.launch, grid=(2, 2, 1))).memory["arena"][START:].any()


def test_a_damaged_description_is_refused(tmp_path, right):
    chance, text = random.Random(2), (right.builds / "original" / "probes.json").read_bytes().rstrip()
    folders = [dump(tmp_path / name, arena) for name, arena in zip("ab", right.arenas, strict=True)]
    for turn in range(100):
        at = chance.randrange(len(text))
        (tmp_path / "probes.json").write_bytes(text[:at] if turn % 4 == 0 else text[:at] + b"7" + text[at:])
        with pytest.raises(SpliceError):
            compare(*folders, oracle=tmp_path)


@pytest.mark.parametrize(
    ("place", "code", "said"),
    [
        ("pointer = 8\noffset = 46000000\nsize = 65536", "probe-out-of-bounds", "has only 1,048,576"),
        ("pointer = 8\noffset = 6144\nsize = 1040385", "probe-out-of-bounds", "has only"),
        ("pointer = 8\noffset = 6148\nsize = 65536", "probe-misaligned", "add 12"),
        ("pointer = 8\noffset = 6144\nsize = 1024", "probe-too-small", "a block"),
        ("pointer = 0\noffset = 1600\nsize = 65536", "probe-overlap", "argument at byte 8"),
        ("pointer = 8\noffset = 1520\nsize = 65536", "probe-overlap", "writes byte 3,568"),
        ("pointer = 0\noffset = 0\nsize = 2048", "probe-overlap", "reads the place"),
    ],
)
def test_a_bad_place_is_refused(splice, tmp_path, place, code, said):
    recipe = toy_recipe(tmp_path, "ptx", more=f"[probe]\n{place}\n")
    ran = splice("oracle", recipe, "--device", "amd", "--stage", "first", "--blocks", "0", "-o", "out", "--json")
    assert (ran.code, codes(ran)) == (1, {code})
    assert said in ran.out
    assert not (tmp_path / "out").exists()


def test_the_place_must_follow_a_pointer(splice, tmp_path):
    recipe = toy_recipe(tmp_path, "ptx", more="[probe]\npointer = 16\noffset = 0\nsize = 65536\n")
    ran = splice("oracle", recipe, "--device", "amd")
    assert ran.code == 2
    assert "pointers at 0, 8" in ran.text


def test_a_small_place_gets_blocks_from_all_over_the_grid(splice, tmp_path):
    recipe = toy_recipe(tmp_path, "ptx", more="[probe]\npointer = 8\noffset = 6144\nsize = 6144\n")
    ran = splice("oracle", recipe, "--device", "amd", "--stage", "first", "--npz", "s.npz")
    assert ran.code == 0
    assert "nothing has run on an AMD GPU" in ran.out
    assert sorted(set(np.load("s.npz")["first.block"])) == [0, 2, 4]


def test_the_settings_of_both_builds_are_recorded(right):
    original, spliced = (read_probe_file(right.builds / side) for side in ("original", "spliced"))
    assert original == spliced == right.found.pair.probes
    assert original.settings.items() >= {"target": "gfx1201", "fp8": "native", "accuracy": False}.items()
