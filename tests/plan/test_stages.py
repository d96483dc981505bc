from splicer.api.check import load_plan
from tests.helpers import HEADER, write_recipe

MMA = "mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16"


def stages(tmp_path, code, more=""):
    kernel = HEADER + ".entry k()\n{\n.reg .b32 a<4>, b<4>, c<4>, d<4>;\nmov.b32 a0, 1;\n" + code + "\nret;\n}\n"
    plan = load_plan(write_recipe(tmp_path, kernel, "lines = [7, 7]\nbody = 'ptx'", more=more))
    return {stage.name: stage for stage in plan.stages}


def words(found):
    return {name: " ".join(stage.word_names) for name, stage in found.items()}


def test_accumulating_in_place(tmp_path):
    found = stages(
        tmp_path,
        f"""{MMA} {{c0, c1}}, {{a0, a1}}, {{b0}}, {{c0, c1}};
        {MMA} {{c2, c3}}, {{a0, a1}}, {{b1}}, {{0, 0}};
        {MMA} {{c2, c3}}, {{a2, a3}}, {{b3}}, {{c2, c3}};
        {MMA} {{c0, c1}}, {{a2, a3}}, {{b2}}, {{c0, c1}};""",
    )
    assert words(found) == {"p1a": "a0 a1 a2 a3", "p1b": "b0 b1 b3 b2", "p1c": "c0 c1 0 0", "p1": "c0 c1 c2 c3"}
    assert [(tile.row, tile.column) for tile in found["p1b"].tiles] == [(0, 0), (0, 8), (8, 8), (8, 0)]
    assert found["p1"].position - found["p1c"].position == 4


def test_a_result_that_the_phase_consumes_and_overwrites_is_left_out(tmp_path):
    code = f"{MMA} {{d0, d1}}, {{a0, a1}}, {{b0}}, {{c0, c1}};\n{MMA} {{d0, d1}}, {{d0, d1}}, {{b1}}, {{c0, c1}};"
    found = stages(tmp_path, code)
    assert words(found) == {"p1a": "a0 a1", "p1b": "b0 b1", "p1c": "c0 c1", "p1": "d0 d1"}
    assert len(found["p1"].tiles) == 1


def test_registers_out_of_scope_are_left_out(tmp_path):
    code = f"{{ .reg .b32 t<2>; {MMA} {{t0, t1}}, {{a0, a1}}, {{b0}}, {{0, 0}}; }}\n"
    assert words(stages(tmp_path, code + f"{MMA} {{d0, d1}}, {{a0, a1}}, {{b1}}, {{0, 0}};"))["p1"] == "d0 d1"


def test_chains_that_differ_only_in_c_get_places_of_their_own(tmp_path):
    code = f"{MMA} {{d0, d1}}, {{a0, a1}}, {{b0}}, {{c0, c1}};\n{MMA} {{d2, d3}}, {{a0, a1}}, {{b0}}, {{c2, c3}};"
    assert [tile.row for tile in stages(tmp_path, code)["p1"].tiles] == [0, 16]


def test_a_recipe_adds_and_replaces_stages(tmp_path):
    more = (
        "[[stage]]\nname = 'scores'\nphase = 1\n[[stage]]\nname = 'p1a'\nline = 7\nregisters = ['a0']\ntype = 'f16'\n"
    )
    found = stages(tmp_path, f"{MMA} {{d0, d1}}, {{a0, a1}}, {{b0}}, {{c0, c1}};", more)
    assert (words(found)["scores"], words(found)["p1a"], found["p1a"].type) == ("d0 d1", "a0", "f16")
