"""The checker, on graphs with one planted fault each."""

import pytest

from splicer.api.check import load_plan
from splicer.ir.check import BrokenGraph, check
from splicer.ir.graph import Jump
from splicer.ir.ops import Type
from splicer.ir.ops.bits import Integer
from splicer.ir.ops.floats import Float
from splicer.ir.ops.lanes import Transpose
from splicer.ir.ops.memory import LoadWords, Store
from splicer.ir.uses import needed
from splicer.lift.hip.spelling import spell
from splicer.lift.pipeline import Tuning, program_after
from splicer.lift.renaming import choose_lanes
from splicer.support.gpus import Gpu
from tests.lift.kernels import recipe

LOOP = """AGAIN: st.global.u32 [%rd5], %r20;
    ld.global.u32 %r21, [%rd4];
    add.u32 %r20, %r20, %r21;
    setp.lt.u32 %p1, %r20, 100;
    @%p1 bra AGAIN;
    mul.f32 %r22, %r20, %r1;"""


def first(graph, kind):
    return next(node for node in needed(graph) if isinstance(node.op, kind) and node.block is not graph.entry)


def wrong_type(graph):
    first(graph, Integer).op = Integer("add", Type.U64)


def use_before_definition(graph):
    store = first(graph, Store)
    store.arguments = (store.arguments[0], first(graph, Float).results[0])


def circle(graph):
    store = first(graph, Store)
    store.arguments = (store.arguments[0], first(graph, LoadWords).results[0])


def short_phi(graph):
    phi = first(graph, Store).block.phis[0]
    phi.arguments = phi.arguments[:1]


def read_after_another_block(graph):
    first(graph, LoadWords).after = graph.exit.effects[0]


def stray_jump(graph):
    graph.entry.jumps = [Jump(None, graph.exit)]


def read_before_its_write(graph):
    load = first(graph, LoadWords)
    load.block.order.remove(load)
    load.block.order.insert(0, load)


def unscheduled(graph):
    node = first(graph, Float)
    node.block.order.remove(node)


def misplaced_effect(graph):
    first(graph, Store).block = graph.entry


@pytest.mark.parametrize(
    ("plant", "complaint"),
    [
        (wrong_type, "wrong types"),
        (use_before_definition, "does not dominate"),
        (circle, "rests on itself"),
        (short_phi, "wrong types"),
        (read_after_another_block, "no write to its space"),
        (stray_jump, "jumps elsewhere"),
        (read_before_its_write, "comes before"),
        (unscheduled, "missing from its block's order"),
        (misplaced_effect, "wrong list"),
    ],
)
def test_a_planted_fault_is_found(tmp_path, plant, complaint):
    (cut,) = load_plan(recipe(tmp_path, LOOP)).cuts
    graph = program_after("add_hints", cut, choose_lanes(cut), Tuning(Gpu())).body
    check(graph)
    plant(graph)
    with pytest.raises(BrokenGraph, match=complaint):
        check(graph)


def test_the_printer_names_an_operation_that_it_lacks():
    with pytest.raises(NotImplementedError, match="Transpose"):
        spell(Transpose(), ["x"])
