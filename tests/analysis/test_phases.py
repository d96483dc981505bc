"""`splice phases`."""

import pytest

from tests.helpers import CASES, HEADER, SAMPLES
from tests.lift.kernels import mma, recipe


def survey(splice, ptx):
    ran = splice("phases", ptx, "--json")
    assert ran.code == 0, ran.text
    return ran.json["entries"][-1]


def sizes(parts):
    return [(part["m"], part["n"], part["k"], part["mma"]) for part in parts]


def test_sizes_come_from_the_chains(splice):
    entry = survey(splice, CASES / "networks" / "relu-chain" / "kernel.ptx")
    assert sizes(entry["phases"]) == [(32, 64, 32, 16), (32, 64, 64, 32), (32, 32, 64, 16)]
    assert [entry["phases"][0]["lines"][0], entry["phases"][-1]["lines"][1]] == [211, 1623]


def test_operands_are_traced_to_parameter_bytes_with_the_lanes_share(splice):
    phases = survey(splice, CASES / "networks" / "relu-chain" / "kernel.ptx")["phases"]
    weights = [(origin["parameter"], origin["bytes"]) for phase in phases for origin in phase["operands"]["b"]]
    assert weights == [(8, [4096, 6144]), (8, [6144, 10240]), (8, [10240, 12288])]
    assert [(origin["kind"], origin["phase"]) for origin in phases[1]["operands"]["a"]] == [("computed", 1)]
    assert phases[0]["after"]["fp8_packs"] == 32


def test_a_deep_product_is_not_taken_for_a_wide_one(splice):
    first = survey(splice, SAMPLES / "dec4.ptx")["phases"][0]
    assert (sizes([first]), first["dense"]) == ([(48, 160, 160, 300)], True)


def test_phases_with_only_loads_between_them_are_one_product(splice, tmp_path):
    load = "ld.global.v2.u32 {%r13, %r14}, [%rd4+48];\n"
    deeper = "%r9, %r10, %r11, %r12"
    inside = mma(20, 5) + load + mma(22, 7) + "mov.b32 %r30, %r20; mov.b32 %r31, %r21;\n" + mma(30, 13, deeper)
    inside += mma(22, 5, deeper) + "add.f16x2 %r1, %r30, %r22;\n" + mma(40, 5, c="0, 0")
    recipe(tmp_path, inside)
    entry = survey(splice, tmp_path / "kernel.ptx")
    assert len(entry["phases"]) == 4
    assert [product["phases"] for product in entry["products"]] == [[1, 2, 3], [4]]
    assert sizes(entry["products"]) == [(16, 16, 64, 4), (16, 8, 32, 1)]


def test_every_entry_is_listed_and_a_mistyped_one_gets_the_nearest(splice, tmp_path):
    (tmp_path / "two.ptx").write_text(HEADER + ".entry first() { ret; }\n.entry second() { ret; }\n")
    assert [entry["name"] for entry in splice("phases", "two.ptx", "--json").json["entries"]] == ["first", "second"]
    ran = splice("phases", "two.ptx", "--entry", "secnod")
    assert (ran.code, "did you mean `second`" in ran.err) == (2, True)


@pytest.mark.parametrize("network", ["image-f16", "window-attention"])
def test_the_table_for_people_names_each_phase(splice, network):
    ptx = CASES / "networks" / network / "kernel.ptx"
    shown = splice("phases", ptx).out
    assert all("{}:{}".format(*phase["lines"]) in shown for phase in survey(splice, ptx)["phases"])
