"""The manual's commands and examples run, and its links lead somewhere."""

import re
import shlex
import sys
from pathlib import Path
from string import Template

import pytest

import splicer
from extracted.samples import launches
from extracted.samples.capture import write_capture
from splicer.launch import read_launch
from splicer.ptx import read_module
from tests.extract.containers import dll, entry, fatbin
from tests.helpers import ROOT, SAMPLES
from tests.lift.kernels import TILE, recipe
from tests.toolchain.stand_in import GOOD_IR, stand_in
from tests.wheels import CUBLASLT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language, section=None):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    text = text.partition(f"## {section}")[2].partition("\n## ")[0] if section else text
    found = re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    assert found
    return found


def walk(splice, section):
    """Runs a section's commands as a shell would, and gives what they printed."""
    variables, printed = {}, []
    for line in "".join(blocks("walkthrough.md", "console", section)).splitlines():
        command, *words = shlex.split(Template(line.removeprefix("$ ")).substitute(variables))
        if "=" in command:
            variables.update([command.split("=")])
            continue
        ran = splice(*(next(Path().glob(word)) if "*" in word else word for word in words))
        assert (command, ran.code) == ("splice", 0), f"{line}\n{ran.text}"
        printed.append(ran.text)
    return "\n".join(printed)


@pytest.mark.slow
def test_from_a_dll_to_installed_kernels(splice, tmp_path):
    """The smallest sample plays the layer."""
    name = "cuda_dldn_engine_swin_dec0_kernel"
    (tmp_path / "k.ptx").write_text((SAMPLES / "mlp.ptx").read_text().replace("sample_mlp", name))
    (tmp_path / "k.toml").write_text(launches.mlp(1000).replace("sample_mlp", name))
    (tmp_path / "nvngx_dlssd.dll").write_bytes(dll(fatbin(entry((tmp_path / "k.ptx").read_bytes(), "lz4"))))
    write_capture(tmp_path / "cap", [(read_module(tmp_path / "k.ptx"), read_launch(tmp_path / "k.toml"))])
    assert walk(splice, "From a DLL").count("1 identical; 1 installed in kernels") == 2
    assert name in (tmp_path / "kernels" / "gfx1201-fp8" / "d4r-kernels.txt").read_text()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="the stand-in is a script with a #! line")
def test_cutting_part_of_a_kernel(splice, tmp_path):
    name = "cuda_dldn_engine_swin_dec0_kernel"
    (tmp_path / "nvngx_dlssd.dll").write_bytes(dll(fatbin(entry((SAMPLES / "dec0.ptx").read_bytes(), "lz4"))))
    assert splice("build", "dec0-native", "-o", "native").code == 0  # a code object for the stand-in to hand over
    made = str(tmp_path / "native" / f"{name}.hsaco")
    hand_over = f"(out / 'module.hsaco').write_bytes(pathlib.Path({made!r}).read_bytes())"
    stand_in(tmp_path, ir=GOOD_IR.replace("@k", f"@{name}"), then=hand_over).rename(tmp_path / "d4r_emit")
    printed = walk(splice, "Cutting part")
    assert "(your kernel)" in printed
    assert name in (tmp_path / "kernels" / "gfx1201-fp8" / "d4r-kernels.txt").read_text()


@pytest.mark.wheels
def test_cublaslts_gemm(splice, tmp_path):
    (tmp_path / CUBLASLT.wheel().name).symlink_to(CUBLASLT.wheel())
    printed = walk(splice, "Any kernel")
    assert "1  1:33     64  64x64x64" in printed
    assert "costly-boundary" in printed


def test_taking_over_a_body(splice, tmp_path):
    assert "identical" in walk(splice, "Taking over")
    assert (tmp_path / "report.html").is_file()


def test_the_bodies_in_the_manual_are_right(splice, tmp_path):
    scale, product = blocks("bodies.md", "cpp")[:2]
    examples = [
        ("scale", scale, "mad.lo.s32 %r3, %r1, 3, %r2;", {"after": "st.global.u32 [%rd5], %r3;"}),
        ("product", product, TILE, {"before": "mov.b32 %r20, %r9; mov.b32 %r23, %r10;"}),
    ]
    for name, source, inside, around in examples:
        (tmp_path / "body.hip").write_text(source)
        path = recipe(tmp_path, inside, body="source = 'body.hip'", **around)
        path.write_text(path.read_text().replace("name = 'body'", f"name = '{name}'"))
        ran = splice("verify", path)
        assert ran.code == 0, ran.text


def test_the_api_page_runs_and_names_everything_public(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(blocks("api.md", "python")[0], {})
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert [name for name in splicer.__all__ if f"`{name}" not in page or not callable(getattr(splicer, name))] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```", "", page.read_text(encoding="utf-8"))
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
