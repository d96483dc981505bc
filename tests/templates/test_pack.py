"""The packing, through `splice pack` and through the prep kernel."""

from dataclasses import replace

import numpy as np
import pytest

from extracted.samples.launches import WEIGHTS, place
from splicer.api.build import BuildOptions, link_plan
from splicer.api.check import load_plan
from splicer.launch import Buffer, Launch, Pointer
from splicer.plan.exports import prep_name, weights_name
from splicer.plan.swin.packing import packing_of
from splicer.ptx import parse_module
from splicer.recipe.template import TemplateSpec
from splicer.retarget import retarget
from splicer.run import execute
from splicer.support.gpus import Gpu
from splicer.support.source import Source
from tests.helpers import TARGETS

# Each thread copies one word of the module's packed weights to a buffer.
COPY = """
.entry copy(.param .u64 out) {
    .reg .b32 %r<3>; .reg .b64 %rd<3>;
    mov.u32 %r0, %ctaid.x; mov.u32 %r1, %tid.x; mad.lo.u32 %r0, %r0, 8, %r1;
    mov.u64 %rd0, WEIGHTS; ld.param.u64 %rd1, [out];
    mad.wide.u32 %rd0, %r0, 4, %rd0; mad.wide.u32 %rd1, %r0, 4, %rd1;
    ld.global.u32 %r2, [%rd0]; st.global.u32 [%rd1], %r2;
    ret;
}
"""
SLOW = pytest.mark.slow


@pytest.mark.parametrize(
    ("layer", "target", "fp8"),
    [("dec0", *TARGETS[0]), *(pytest.param("enc1", *target, marks=SLOW) for target in TARGETS)],
)
def test_the_command_and_the_prep_kernel_make_the_same_bytes(splice, tmp_path, layer, target, fp8):
    """Random bytes hold every code, and NaN, infinite and subnormal halves."""
    plan = load_plan(f"{layer}-native")
    weights = np.random.default_rng(1).bytes(plan.launch.buffers["weights"].size)
    (tmp_path / "weights.bin").write_bytes(weights)
    ran = splice(
        "pack", f"{layer}-native", "weights.bin", "-o", "packed.bin", "--target", target, "--fp8", fp8, "--json"
    )
    packed = (tmp_path / "packed.bin").read_bytes()
    assert (ran.code, ran.json["bytes"]) == (0, len(packed))

    entry, bitcode = plan.kernel.name, link_plan(plan, BuildOptions(target, fp8)).bitcode
    module = parse_module(Source(retarget(bitcode).ptx + COPY.replace("WEIGHTS", weights_name(entry)), "prep.ptx"))
    buffers = {"weights": Buffer.of(weights), "out": Buffer(len(packed))}
    copy = Launch("copy", (len(packed) // 32, 1, 1), (8, 1, 1), buffers=buffers, params=({0: Pointer("out")},))
    prep = replace(copy, entry=prep_name(entry), grid=(48, 1, 1), block=(128, 1, 1), params=({40: Pointer("weights")},))
    assert execute(module, copy, before=[prep]).memory["out"].tobytes() == packed


@pytest.mark.parametrize(("target", "fp8"), TARGETS)
@pytest.mark.parametrize("name", ["swin_encoder", "swin_decoder"])
@pytest.mark.parametrize("width", [32, 96, 160])
def test_every_element_is_packed_exactly_once(name, width, target, fp8):
    packing = packing_of(TemplateSpec(name, width, width + 32, heads=3, branches=5), Gpu.named(target, fp8))
    for field in packing.fields:
        places = sum(np.ix_(*(axis.stride * np.arange(axis.extent) for axis in field.axes)))
        assert np.array_equal(np.sort(places, axis=None), np.arange(field.count)), field.name
        assert field.target % 32 == 0


@pytest.mark.parametrize("layer", ["enc1", "dec0"])
def test_fields_start_where_the_samples_keep_them(splice, tmp_path, layer):
    (tmp_path / "weights.bin").write_bytes(bytes(sum(field.size for field in WEIGHTS[layer])))
    fields = splice("pack", f"{layer}-native", "weights.bin", "-o", "packed.bin", "--json").json["fields"]
    assert sorted((f["source"], f["count"]) for f in fields) == [(at, f.count) for at, f in place(WEIGHTS[layer])]


@pytest.mark.parametrize(
    ("recipe", "size", "output", "message"),
    [
        ("dec0-native", 100, "packed.bin", "has 100 bytes, and this layer's weights have 47,872"),
        ("dec0", 47872, "packed.bin", "has no `template`"),
        ("dec0-native", 47872, "weights.bin", "input"),
    ],
)
def test_bad_input_writes_nothing(splice, tmp_path, recipe, size, output, message):
    (tmp_path / "weights.bin").write_bytes(bytes(size))
    ran = splice("pack", recipe, "weights.bin", "-o", output)
    assert ran.code == 2
    assert message in ran.text
    assert [(path.name, path.stat().st_size) for path in tmp_path.iterdir()] == [("weights.bin", size)]
