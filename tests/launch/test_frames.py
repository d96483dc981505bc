"""A whole frame's capture, or a folder of launch files, wherever a launch is wanted."""

import random
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest

from extracted.samples.capture import write_capture
from splicer.launch import Surface, read_launch
from splicer.launch.capture import load_launch
from splicer.launch.catalogue import find_launches
from splicer.launch.contents import contents
from splicer.ptx import read_module
from splicer.support import reads
from splicer.support.errors import SpliceError
from tests.helpers import ROOT, SAMPLES, write_recipe
from tests.launch.frames import (
    CASE,
    COLOUR,
    HISTORY,
    creation,
    dumped,
    launched,
    redump,
    write_dec0_weights,
    write_frames,
    write_launch,
    write_log,
)

PTX = CASE / "kernel.ptx"
CUT = "phases = [1, 2]\nbody = 'ptx'"


@pytest.fixture
def capture(tmp_path):
    return write_frames(tmp_path / "cap")


def history(capture, entry="image_f16"):
    return find_launches(capture).choose(entry).outline.images["arg024"]


def sampling(image):
    return image.filter, image.normalized, image.address


@pytest.mark.parametrize("part", [".", "replay", "replay/replay-000012-image_f16", "replay/replay-000012-image_f16/.."])
def test_any_folder_of_a_capture_gives_what_the_gpu_gave(splice, capture, part):
    ran = splice("run", PTX, "--launch", capture / part, "-o", "out", "--numerics", "hopper")
    assert ran.code == 0, ran.text
    assert Path("out/arg040.bin").read_bytes() == (CASE / "expected/formatted.bin").read_bytes()
    assert "arg024: linear sampling, pixel coordinates, clamped, from the log" in ran.text
    assert ("replay-000012-image_f16 stands for the entry's 2 launches" in ran.text) != part.endswith("f16")


def test_a_reused_handle_has_the_sampling_of_its_launch(capture):
    launches = find_launches(capture).by_entry["image_f16"]
    found = [(launch.outline.number, sampling(launch.outline.images["arg024"])) for launch in launches]
    assert found == [(3, ("point", False, "clamp")), (12, ("linear", False, "clamp"))]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (creation(HISTORY, 1, 0x2, "0,0"), ("linear", True, "wrap")),
        (creation(HISTORY, 0, 0x22, "2,2"), ("point", True, "mirror")),
        (creation(HISTORY, 0, 0, "3,3"), ("point", False, "border")),
        (creation(HISTORY, 0, 0, "0,1"), ("point", False, "clamp")),
        (f"cuTexObjectCreate type=0 filter=1 view=0 object={HISTORY:#x}", ("linear", False, "clamp")),
        (creation(HISTORY, 1, 0x2, "0,1"), "one address mode across"),
        (creation(HISTORY, 1, 0x12), "sRGB"),
        (creation(HISTORY, 4294967295), "the filter 4294967295"),
    ],
)
def test_the_logs_numbers_are_cudas(tmp_path, line, expected):
    write_launch(tmp_path, 12)
    write_log(tmp_path, [line, *launched(12)])
    if isinstance(expected, str):
        with pytest.raises(SpliceError, match=expected):
            history(tmp_path)
    else:
        assert sampling(history(tmp_path)) == expected


@pytest.mark.parametrize("saved", [{"newline": "\r\n"}, {"encoding": "utf-16"}])
def test_a_trace_file_that_two_runs_appended_to_gives_the_second(tmp_path, saved):
    write_launch(tmp_path, 12)
    write_log(tmp_path, ["loaded"], "a-shim.log")
    lines = [creation(HISTORY), *launched(12), creation(HISTORY, 1), *launched(12)]
    write_log(tmp_path, lines, "cuda.log", prefix="", **saved)
    assert history(tmp_path).filter == "linear"


@pytest.mark.parametrize(
    ("kernel", "normalized", "said"),
    [
        ("cuda_dldn_engine_swin_enc0_kernel", True, "the default for the denoiser"),
        ("rrlite_enc0_4x4_mvlo_hdr_folded", True, "the default for the upscaler"),
        ("blur", False, "the default for an unknown network"),
    ],
)
def test_with_no_log_the_network_decides(tmp_path, kernel, normalized, said):
    write_launch(tmp_path, 1, kernel)
    launch = find_launches(tmp_path).choose(kernel).outline
    assert sampling(launch.images["arg024"]) == ("point", normalized, "clamp")
    assert said in " ".join(launch.assumptions)
    assert "D4R_CUDA_VERBOSE=1" in " ".join(launch.assumptions)


def test_a_sampling_file_overrides_the_log_key_by_key(capture):
    (capture / "replay/replay-000012-image_f16/sampling.toml").write_text("[arg024]\nnormalized = true\n")
    assert sampling(history(capture)) == ("linear", True, "clamp")


@pytest.mark.parametrize(
    ("code", "lines", "expected"),
    [
        (1, [], "rgba8unorm"),
        (1, [creation(HISTORY, 1)], "rgba8unorm"),
        (1, [creation(HISTORY, 0, 0x1)], "rgba8u"),
        (8, [creation(HISTORY)], "rgba8snorm"),
    ],
)
def test_bytes_are_fractions_unless_read_as_integers(tmp_path, code, lines, expected):
    write_launch(tmp_path, 12)
    write_log(tmp_path, lines)
    redump(tmp_path, 24, f"texture-10x6x4-fmt{code}", bytes(240))
    assert history(tmp_path).format == expected


def test_both_dumps_of_ten_bit_pixels_are_one_image(splice, capture):
    red, green, blue, alpha = 1023, 512, 1, 2
    floats = np.array([1, 512 / 1023, 1 / 1023, 2 / 3] * 60, np.float32).tobytes()
    results = []
    for data in (struct.pack("<I", red | green << 10 | blue << 20 | alpha << 30) * 60, floats):
        redump(capture, 24, "texture-10x6x4-fmt80", data)
        assert contents(history(capture)).tobytes() == floats
        assert splice("run", PTX, "--launch", capture, "-o", "out").code == 0
        results.append(Path("out/arg040.bin").read_bytes())
    assert results[0] == results[1] != (CASE / "expected/formatted.bin").read_bytes()


def test_two_arguments_with_one_handle_are_one_surface(capture):
    arguments = capture / "replay/replay-000012-image_f16/args.bin"
    arguments.write_bytes(arguments.read_bytes()[:40] + struct.pack("<Q", 0xA100))
    fields = load_launch(capture, read_module(PTX)).params[0]
    assert fields[32] == fields[40] == Surface("arg032")


@pytest.mark.parametrize(
    ("spoil", "hint"),
    [
        (lambda root, replay: (replay / "manifest.txt").unlink(), "may have ended"),
        (lambda root, replay: (replay / "manifest.txt").write_text(""), "cut off"),
        (lambda root, replay: (replay / "alloc-0.bin").write_bytes(b"x"), "disk had room"),
        (lambda root, replay: dumped(root, 16).write_bytes(b"x"), "disk had room"),
        (lambda root, replay: dumped(root, 16).unlink(), "LinearInputs"),
        (lambda root, replay: redump(root, 16, "buffer-base0x7f00+0x0-fmt-1", bytes(4096)), "LinearInputs"),
        (lambda root, replay: redump(root, 16, "texture-20x12x4-fmt145", bytes(960)), "launch file"),
        (lambda root, replay: [path.unlink() for path in root.glob("dump/launch-012-*")], "same run"),
    ],
)
def test_a_bad_launch_says_how_to_do_better_and_spoils_no_other(capture, spoil, hint):
    spoil(capture, capture / "replay/replay-000012-image_f16")
    catalogue = find_launches(capture)
    assert hint in catalogue.by_entry["image_f16"][1].problem.hint
    assert [catalogue.choose(entry).outline.number for entry in ("image_f16", "other")] == [3, 4]
    assert "replay-000012-image_f16 is not needed" in " ".join(load_launch(capture, read_module(PTX)).assumptions)


def test_what_is_lacking_is_named_with_its_variables(splice, capture, tmp_path):
    ran = splice("run", SAMPLES / "mlp.ptx", "--launch", capture, "-o", "out")
    assert (ran.code, "D4R_CUDA_REPLAY_DUMP_LIMIT=400" in ran.text, "image_f16, other" in ran.text) == (2, True, True)
    shutil.rmtree(capture / "dump")
    assert "D4R_CUDA_LAUNCH_DUMP_DIR" in splice("run", PTX, "--launch", capture, "-o", "out").text
    (tmp_path / "empty").mkdir()
    assert "D4R_CUDA_REPLAY_DUMP_DIR" in splice("run", PTX, "--launch", "empty", "-o", "out").text


def test_choosing_a_launch_reads_no_memory_and_notices_a_change(capture):
    with reads.recording() as record:
        find_launches(capture).choose("image_f16")
    assert [Path(path).name for path in record.hashes if path.endswith(".bin")] == ["args.bin"]
    assert record.are_unchanged()
    write_launch(capture, 20)
    assert not record.are_unchanged()


def test_several_entries_of_one_module_need_a_choice(splice, capture, tmp_path):
    text = PTX.read_text()
    Path("two.ptx").write_text(text + text[text.index(".visible .entry") :].replace("image_f16", "other"))
    assert (
        splice("run", "two.ptx", "--launch", capture, "-o", "out", "--json").json["error"]["code"] == "ambiguous-entry"
    )
    assert (
        splice("run", "two.ptx", "--launch", capture, "--entry", "other", "-o", "o", "--json").json["entry"] == "other"
    )
    assert splice("run", "two.ptx", "--launch", CASE / "launch.toml", "--entry", "other", "-o", "out").code == 2


def test_a_folder_of_launch_files_may_hold_recipes_and_broken_files(splice, tmp_path):
    folder = tmp_path / "launches"
    folder.mkdir()
    for name in ("mlp.launch.toml", "mlp.toml", "dec0.launch.toml"):
        shutil.copy(ROOT / "recipes" / name, folder)
    (folder / "broken.toml").write_text("entry = ")
    (folder / "short.toml").write_text("entry = 'short'")
    catalogue = find_launches(folder)
    assert list(catalogue.by_entry) == ["cuda_dldn_engine_swin_dec0_kernel", "sample_mlp", "short"]
    assert "no `grid`" in catalogue.by_entry["short"][0].problem.message
    assert len(catalogue.unreadable) == 1
    assert splice("run", SAMPLES / "mlp.ptx", "--launch", folder, "-o", "out").code == 0


def test_a_recipe_may_name_a_capture(splice, capture):
    assert splice("new", PTX, "--whole", "--launch", capture, "-o", "r.toml").code == 0
    assert 'launch = "cap"' in Path("r.toml").read_text()
    assert splice("check", "r.toml", "--json").json["block"] == [32, 1, 1]


@pytest.mark.slow
def test_a_batch_takes_each_recipes_launch_and_is_cached(splice, capture, tmp_path):
    Path("recipes").mkdir()
    write_recipe(tmp_path / "recipes", PTX, CUT, entry="image_f16").rename("recipes/image.toml")
    write_recipe(tmp_path / "recipes", SAMPLES / "mlp.ptx", CUT, entry="sample_mlp").rename("recipes/absent.toml")

    def statuses(*arguments):
        ran = splice("verify", *arguments, "--launch", capture, "--json")
        return ran.code, [(row["status"], row["cached"]) for row in ran.json["results"]]

    assert statuses("--all") == (0, [("skipped", False), ("identical", False)])
    assert statuses("absent", "image") == (2, [("error", False), ("identical", True)])
    write_log(capture, [creation(COLOUR, 1), creation(HISTORY, 1)])
    assert statuses("--all") == (0, [("skipped", False), ("identical", False)])
    assert splice("build", "image", "--launch", capture).code == 0
    assert splice("oracle", "image", "--launch", capture).code == 0


def test_pack_takes_the_weights_of_a_launch(splice, tmp_path):
    source = ROOT / "recipes/dec0.launch.toml"
    weights = contents(read_launch(source).buffers["weights"]).tobytes()
    Path("weights.bin").write_bytes(weights)
    write_dec0_weights(tmp_path / "cap", weights)
    packed = [splice("pack", "dec0-native", each, "-o", "p.bin", "--json") for each in ("weights.bin", "cap", source)]
    assert len({ran.json["sha256"] for ran in packed}) == 1
    assert splice("pack", "enc1-native", "cap", "-o", "p.bin", "--json").json["error"]["code"] == "not-captured"


def test_the_writer_spells_a_capture_as_d4r_does(tmp_path):
    """Against the typed one, but for addresses."""
    module = read_module(PTX)
    write_capture(tmp_path / "made", [(module, read_launch(CASE / "launch.toml"))])
    typed = write_launch(tmp_path / "typed", 1)
    made = tmp_path / "made/replay" / typed.name
    assert {path.name for path in made.iterdir()} == {path.name for path in typed.iterdir()}
    keywords = [
        [line.split()[0] for line in (each / "manifest.txt").read_text().splitlines()] for each in (made, typed)
    ]
    assert keywords[0] == keywords[1]
    for argument in (16, 24, 32, 40):
        assert dumped(tmp_path / "made", argument, 1).name == dumped(tmp_path / "typed", argument, 1).name
    assert history(tmp_path / "made").filter == "linear"


def test_damaged_logs_never_crash(capture):
    chance, path = random.Random(5), capture / "run/run.log"
    whole = path.read_bytes()
    seen = set()
    for _ in range(60):
        at = whole.index(b"filter=1") + chance.randrange(-20, 70)
        junk = chance.choice([b"", b" ", b"\n", b"9" * 5000, b"0x", b",", b"\0", b"\xff", "²".encode()])
        path.write_bytes(whole[:at] + junk + whole[at + chance.choice([0, 1, 9, 999]) :])
        launch = find_launches(capture).by_entry["image_f16"][1]
        seen.add("refused" if launch.problem else launch.outline.images["arg024"].filter)
    assert seen >= {"point", "linear"}
