"""After any change that bears on a build, the next one is not the cache's."""

import pytest

from splicer.link import bodies
from splicer.support.gpus import Gpu
from splicer.toolchain.clang import compile_hip
from tests.api.halving import body, recipe
from tests.helpers import needs_symlinks


@pytest.fixture
def build(splice, tmp_path):
    """Returns the constant that the machine code multiplies by, and whether the job came from the cache."""
    for name, factor in (("v1", "0.5f"), ("v2", "4.0f")):
        (tmp_path / name).mkdir()
        (tmp_path / name / "h.h").write_text(f"#define FACTOR {factor}\n")
        (tmp_path / name / "body.hip").write_text(body('#include "h.h"'))
    (tmp_path / "body.hip").write_text(body('#include "h.h"'))

    def run():
        ran = splice("build", "recipe.toml", "-o", "out")
        assert ran.code == 0, ran.text
        assembly = (tmp_path / "out" / "body.s").read_text()
        (factor,) = [factor for factor in (0.5, 4.0) if f", {factor}" in assembly]
        return factor, "from the cache" in ran.out

    return run


@needs_symlinks
@pytest.mark.parametrize("keys", ["source = 'body.hip'\ninclude = ['cur']", "source = 'cur/body.hip'"])
def test_a_link_that_moves(keys, build, tmp_path):
    recipe(tmp_path, keys)
    (tmp_path / "cur").symlink_to("v1")
    assert [build(), build()] == [(0.5, False), (0.5, True)]
    (tmp_path / "cur").unlink()
    (tmp_path / "cur").symlink_to("v2")
    assert build() == (4.0, False)


@pytest.mark.slow
@pytest.mark.parametrize("variable", ["CPATH", "CPLUS_INCLUDE_PATH"])
def test_a_search_path_in_the_environment(variable, build, tmp_path, monkeypatch):
    recipe(tmp_path)
    monkeypatch.setenv(variable, "v1")
    assert [build(), build()] == [(0.5, False), (0.5, True)]
    monkeypatch.setenv(variable, str(tmp_path / "v2"))
    assert build() == (4.0, False)
    (tmp_path / "h.h").write_text("#define FACTOR 0.5f\n")  # it hides the one on the path
    assert build() == (0.5, False)


def test_an_embedded_file(build, tmp_path):
    recipe(tmp_path)
    table = 'constexpr unsigned char table[] = {\n#embed "t.bin" limit(1)\n};'
    (tmp_path / "body.hip").write_text(body(table, "table[0] / 2.0f"))
    (tmp_path / "t.bin").write_bytes(b"\1")
    assert [build(), build()] == [(0.5, False), (0.5, True)]
    (tmp_path / "t.bin").write_bytes(b"\x08")
    assert build() == (4.0, False)


@pytest.mark.slow
@pytest.mark.parametrize("top", ["constexpr auto when = __TIME__;", '#if __has_embed("t.bin")\n#endif'])
def test_what_cannot_be_recorded_is_not_cached(top, build, tmp_path):
    recipe(tmp_path)
    (tmp_path / "body.hip").write_text(body(top, "0.5f"))
    assert [build(), build()] == [(0.5, False)] * 2


def test_other_variables_do_not_reach_clang(tmp_path, monkeypatch):
    monkeypatch.setenv("SPLICE_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("CCC_OVERRIDE_OPTIONS", "+-DOVERRIDDEN")
    source = '#ifndef OVERRIDDEN\nextern "C" __attribute__((device)) void plain() {}\n#endif\n'
    assert "@plain" in compile_hip("a.hip", {"a.hip": source}, Gpu())


def test_our_flags_are_in_the_key_of_a_link(monkeypatch):
    module = "define void @f() {\n  ret void\n}\n"
    bodies.link_modules(module, [], Gpu())
    monkeypatch.setattr(bodies, "COMMON_FLAGS", ("--no-such-flag",))
    with pytest.raises(bodies.SpliceError, match="no-such-flag"):
        bodies.link_modules(module, [], Gpu())
