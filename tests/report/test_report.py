import os
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote
from xml.etree.ElementTree import TreeBuilder

import pytest

import splicer
from splicer.report.heat import SHADES
from tests.helpers import CASES, HEADER, case_recipe, write_recipe

MARKUP = "<img src=x onerror=alert(1)>&amp;"
KERNEL = (
    HEADER
    + f""".visible .entry k(.param .u64 p) .maxntid 32
{{
.reg .b32 %r<4>; .reg .b64 %rd;
ld.param.u64 %rd, [p]; mov.u32 %r0, %tid.x; mad.wide.u32 %rd, %r0, 8, %rd; // </td><script>{MARKUP}
ld.global.u32 %r1, [%rd];
add.u32 %r2, %r1, 1; add.u32 %r3, %r1, 2;
st.global.v2.u32 [%rd], {{%r2, %r3}};
ret;
}}
"""
)
LAUNCH = "entry = 'k'\ngrid = [1, 1, 1]\nblock = [32, 1, 1]\nbuffers.data.size = 256\n[[params]]\n0.buffer = 'data'"
# Wrong in one register of lanes 5 and 30.
BODY = """extern "C" __device__ void body(const uint32_t *in, uint32_t *out) {
    uint32_t lane = __builtin_amdgcn_workitem_id_x();
    out[0] = in[0] + 1, out[1] = in[0] + 2 + (lane == 5 || lane == 30);
    SPLICE_STAGE(sums, out[0], out[1]);
}"""
STAGE = "[[stage]]\nname = 'sums'\nline = 9\nregisters = ['%r2', '%r3']"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.builder = TreeBuilder()
        self.feed(Path(path).read_text("utf-8"))
        self.root = self.builder.close()

    def handle_starttag(self, tag, attributes):
        self.builder.start(tag, dict(attributes))
        if tag in ("meta", "col"):
            self.builder.end(tag)

    def handle_endtag(self, tag):
        self.builder.end(tag)

    def handle_data(self, data):
        self.builder.data(data)

    def texts(self, path):
        return [" ".join("".join(element.itertext()).split()) for element in self.root.iterfind(path)]

    def hot_cells(self, title):
        (figure,) = (figure for figure in self.root.iter("figure") if figure.findtext("figcaption/b") == title)
        drawn = figure.find(f"svg/path[@class='shade{SHADES}']").get("d")
        return [(int(y), int(x)) for x, y in re.findall(r"M(\d+) (\d+)", drawn)]


@pytest.fixture
def wrong(tmp_path):
    (tmp_path / "body.hip").write_text(BODY)
    (tmp_path / "launch.toml").write_text(LAUNCH)
    recipe = write_recipe(tmp_path, KERNEL, "lines = [9, 9]\nsource = 'body.hip'", launch="launch.toml", more=STAGE)
    return recipe.rename(tmp_path / ("&amp; é #1.toml" if sys.platform == "win32" else f"{MARKUP} é #1.toml"))


def test_a_builds_page_has_the_map_the_costs_and_the_diff(splice, tmp_path):
    report = splice("build", "mlp", "--html", "page.html", "--json").json
    page, (cut,) = Page("page.html"), report["cuts"]
    assert page.texts(".//*[@id='status']") == ["not verified"]
    assert "our sample kernel" in page.texts(".//header")[0]
    assert len(page.texts(".//g[@class='phase native']")) == 3
    assert page.texts(".//g[@class='cut']/title") == ["network: lines {} to {}".format(*cut["lines"])]
    counts = [count for _, count in splicer.check_recipe("mlp").plan.kernel.liveness.counts()]
    assert f"{max(counts)}most live registers" in page.texts(".//dl/div")

    own, gathered = (int(text.replace(",", "")) for text in page.texts(".//*[@data-cost='lds_permutes']/div"))
    assert own == cut["lds_permutes"] < gathered

    files = [Path(report["kernel"]["file"]), tmp_path / "build" / "mlp" / "spliced.ptx"]
    for side, lines in enumerate(file.read_text().splitlines() for file in files):
        rows = [row[2 * side : 2 * side + 2] for row in page.root.iter("tr") if len(row) == 4]
        shown = {int(number.text): (text.text or "").strip() for number, text in rows if (number.text or "").isdigit()}
        assert len(shown) > 12
        assert shown == {line: lines[line - 1].strip() for line in shown}


def test_heat_maps_show_the_wrong_lanes_and_names_stay_text(splice, wrong):
    assert splice("verify", wrong, "--html", "page.html").code == 1
    page = Page("page.html")
    assert page.texts(".//*[@id='status']") == ["different"]
    assert page.hot_cells("Live-outs of body") == [(0, 5), (0, 30)]
    assert page.hot_cells("Buffer data") == [(0, (8 * 5 + 4) // 2), (1, (8 * 30 + 4 - 128) // 2)]
    assert page.texts(".//h1")[0].startswith(wrong.stem)
    assert any(f"</td><script>{MARKUP}" in text for text in page.texts(".//td"))
    assert not [e.tag for e in page.root.iter() if e.tag in ("script", "img", "link") or {"src", "href"} & {*e.keys()}]


def test_the_oracles_page_maps_the_stage(splice, wrong):
    assert splice("oracle", wrong, "--html", "page.html").code == 1
    assert Page("page.html").hot_cells("Stage sums") == [(5, 1), (30, 1)]


@pytest.mark.slow
def test_a_batch_gets_an_index_that_links_to_each_page(splice, wrong, tmp_path):
    right = case_recipe(tmp_path, CASES / "cuts" / "mixed-widths", "body = 'ptx'")
    assert splice("verify", wrong, right, "nowhere", "--html", "pages/index.html").code == 1
    index = Page("pages/index.html")
    assert index.texts(".//td/span") == ["different", "identical", "error"]
    linked = [Page(Path("pages", unquote(link.get("href")))) for link in index.root.iter("a")]
    assert [page.texts(".//*[@id='status']") for page in linked] == [["different"], ["identical"]]
    assert "its body stays PTX" in linked[1].texts(".//*[@id='costs']")[0]


def test_the_page_never_replaces_an_input(splice, wrong, tmp_path):
    assert splice("build", wrong, "--html", "body.hip", "--json").json["error"]["code"] == "overwrites-input"
    assert (tmp_path / "body.hip").read_text() == BODY


@pytest.mark.slow
def test_a_browser_builds_the_same_page(splice, wrong, tmp_path):
    browser = shutil.which("chromium") or pytest.skip("needs chromium")
    splice("verify", wrong, "--html", "page.html")
    flags = ["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking", "--disable-sync"]
    flags += ["--disable-component-update", "--disable-quic", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [browser, *flags, "--dump-dom", (tmp_path / "page.html").as_uri()]
    (tmp_path / "dom.html").write_bytes(subprocess.run(command, capture_output=True, check=True, timeout=120).stdout)
    written, built = Page("page.html"), Page("dom.html")
    assert [e.tag for e in built.root.iter() if e.tag != "tbody"] == [e.tag for e in written.root.iter()]
    assert built.texts(".//td") == written.texts(".//td")


@pytest.mark.parametrize("cut", ["lines = [9, 9]", "whole = true"])
def test_cycles_are_shown_by_line_with_the_machine_code(splice, tmp_path, cut):
    (tmp_path / "launch.toml").write_text(LAUNCH)
    kernel = KERNEL.replace("add.u32 %r2, %r1, 1;", "mul.lo.u32 %r2, %r1, %r1;")
    recipe = write_recipe(tmp_path, kernel, f"{cut}\nbody = 'auto'", launch="launch.toml")
    verdict = splice("verify", recipe, "--html", "page.html", "--json").json
    page = Page(tmp_path / "page.html")
    rows = [["".join(cell.itertext()) for cell in row] for row in page.root.iterfind(".//details//tr[td]")]
    assert sum(int(cycles) for _, _, cycles, _ in rows) == verdict["cost"]["cycles"]
    by_line = {line: (ptx, code) for line, ptx, _, code in rows}
    for line, ptx, code in [
        ("8", "ld.global", "global_load"),
        ("9", "mul.lo", "v_mul_lo_u32"),
        ("10", "st.", "_store"),
    ]:
        assert ptx in by_line[line][0]
        assert code in by_line[line][1]
    assert "16waves a SIMD" in page.texts(".//section[@id='cycles']/dl/div")
    assert splice("build", recipe, "--json").json["files"].items() >= verdict["files"].items()
