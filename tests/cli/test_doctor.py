import pytest

from splicer.toolchain import zig


def by_name(ran):
    return {check["name"]: check for check in ran.json["checks"]}


def test_a_sound_installation_passes_without_the_optional_tools(splice):
    ran = splice("doctor", "--json")
    checks = by_name(ran)
    assert (ran.code, ran.json["ok"]) == (0, True), ran.text
    assert [checks[name]["status"] for name in ("compiler", "executor", "zluda")] == ["ok", "ok", "absent"]
    assert "ziglang 0.14.1" in checks["compiler"]["detail"]


@pytest.fixture
def no_compiler(monkeypatch, tmp_path):
    monkeypatch.setattr(zig, "zig_folder", lambda: tmp_path)


def test_each_broken_thing_is_named(splice, monkeypatch, no_compiler):
    monkeypatch.setenv("D4R_GPU_ARCH", "gfx1021")
    monkeypatch.setenv("D4R_DLSS_PTX_DIR", "nowhere")
    ran = splice("doctor", "--zluda", "missing", "--json")
    failed = {name: check["detail"] for name, check in by_name(ran).items() if check["status"] == "failed"}
    assert ran.code == 1
    assert "cannot run clang" in failed["compiler"]
    assert "did you mean" in failed["target"]
    assert "nowhere" in failed["kernels"]
    assert "missing is not an executable" in failed["zluda"]
