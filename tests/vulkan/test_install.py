"""`splice install` of a shader into a model's folder."""

import json

import pytest

from tests.launch.frames import write_dec0_weights, write_launch
from tests.vulkan.support import needs_glslang

pytestmark = needs_glslang

LINE = b"stage dec0 dec0.spv 32 dec0.bin 88,96,104 112:rgba16f,144:rgba8_snorm"
BEFORE = b"\xef\xbb\xbf# caf\xe9\r\nstage  dec00 a.spv 32 a.bin 88 -\n"
AFTER = b"\r\n\r\nstage enc1 b.spv 32 b.bin 88 112:rgba16f"


@pytest.fixture
def model(splice, tmp_path):
    assert splice("build", "dec0-vulkan", "-o", "out").code == 0
    (tmp_path / "weights.bin").write_bytes(bytes(range(256)) * 187)
    (tmp_path / "model").mkdir()
    (tmp_path / "model/rr.txt").write_bytes(BEFORE + b"stage\tdec0 old.spv 32 old.bin 88 -" + AFTER)
    (tmp_path / "model/dec0.spv").write_bytes(b"theirs")
    return tmp_path / "model"


def install(splice, *more):
    return splice("install", "out", "--weights", "weights.bin", *more, "--to", "model", "--json")


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_line_is_replaced_and_every_other_byte_kept(splice, tmp_path, model):
    ran = install(splice)
    assert ran.code == 0, ran.text
    assert "unverified" in [warning["code"] for warning in ran.json["warnings"]]
    splice("pack", "dec0-vulkan", "weights.bin", "-o", "packed.bin")
    found = files_in(model)
    assert found["rr.txt"] == BEFORE + LINE + AFTER
    assert found["dec0.spv"] == (tmp_path / "out/dec0.spv").read_bytes()
    assert found["dec0.bin"] == (tmp_path / "packed.bin").read_bytes()
    assert found["dec0.spv.bak"] == b"theirs"
    assert install(splice).code == 0
    assert files_in(model) == found


def test_the_weights_may_come_from_a_capture(splice, tmp_path, model):
    write_dec0_weights(tmp_path / "cap", (tmp_path / "weights.bin").read_bytes())
    write_launch(tmp_path / "other", 1)
    assert splice("install", "out", "--weights", "cap", "--to", "model").code == 0
    found = files_in(model)
    assert (install(splice).code, files_in(model)) == (0, found)
    ran = splice("install", "out", "--weights", "other", "--to", "model", "--json")
    assert (ran.json["error"]["code"], files_in(model)) == ("not-captured", found)


def test_a_launchs_file_of_weights_is_not_replaced_by_the_packed_one(splice, tmp_path, model):
    (tmp_path / "weights.bin").rename(model / "dec0.bin")
    (tmp_path / "launch.toml").write_text(
        "entry = 'cuda_dldn_engine_swin_dec0_kernel'\ngrid = [1]\nblock = [32]\n"
        "buffers.weights.file = 'model/dec0.bin'\nparams = [{ 40 = { buffer = 'weights' } }]\n"
    )
    before = files_in(model)
    ran = splice("install", "out", "--weights", "launch.toml", "--to", "model", "--json")
    assert (ran.json["error"]["code"], files_in(model)) == ("overwrites-input", before)


def test_a_new_stage_is_added_with_a_warning(splice, model):
    (model / "rr.txt").write_bytes(BEFORE[:-1])
    assert "new-stage" in [warning["code"] for warning in install(splice).json["warnings"]]
    assert (model / "rr.txt").read_bytes() == BEFORE[:-1] + b"\r\n" + LINE + b"\r\n"


@pytest.mark.parametrize(
    ("file", "content", "code"),
    [
        ("weights.bin", b"short", "wrong-size"),
        ("out/dec0.spv", b"edited", "changed-build"),
        ("out/verdict.json", json.dumps({"verdict": "different"}).encode(), "different"),
        ("model/rr.txt", b"stage other dec0.spv 32 other.bin 88 -\n", "shared-file"),
    ],
)
def test_a_refusal_changes_nothing(splice, tmp_path, model, file, content, code):
    (tmp_path / file).write_bytes(content)
    before = files_in(model)
    assert install(splice).json["error"]["code"] == code
    assert files_in(model) == before


def test_a_shader_needs_weights_and_a_model(splice, model):
    assert splice("install", "out", "--to", "model", "--json").json["error"]["code"] == "is-shader"
    (model / "rr.txt").unlink()
    assert install(splice).json["error"]["code"] == "no-model"
