"""What one window of each Swin layer costs: the baseline, the generated body and the hand-laid template.

Each does the whole kernel's work. Its code object runs one window inside the image, and instructions and cycles are
summed over its waves. The verdict is of that window. Nothing runs on an AMD GPU: cycles are modelled, and are no times.

    python -m benchmarks.layers [--layer enc1] [--target gfx1201] [--way template]
"""

import argparse
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from extracted.samples import launches
from splicer.api.build import Build, BuildOptions, prepare
from splicer.api.check import load_plan
from splicer.api.verify import VerifyOptions, judge
from splicer.plan.exports import BLOCK_Z
from splicer.run import Options, execute
from splicer.run.rdna.code_object import parse_code_object
from splicer.run.rdna.lower import listing

SAMPLES = Path(__file__).resolve().parent.parent / "extracted" / "samples"
LAYERS = {"enc1": "swin_encoder", "dec0": "swin_decoder", "dec4": None}  # and each one's template
TARGETS = ("gfx1201", "gfx1100")
WAYS = {
    "baseline": 'body = "gather"',
    "generated": 'body = "auto"',
    "unprepared": 'body = "auto"\nprepare = false',
    "finite": 'body = "auto"\narithmetic = "finite"',
    "relaxed": 'body = "auto"\narithmetic = "relaxed"\n[tolerance]\npsnr = 30',
    "template": 'template = "{template}"',
    "mix": 'template = "{template}"\ndefines = {{ ARITHMETIC = "mix" }}',
}
INNER_WINDOW = 4  # of 3 x 3
COLUMNS = (
    "layer", "target", "code", "cycles", "x template", "in WMMA", "instructions", "of which waits", "WMMAs",
    "LDS permutes", "other lane moves", "waves", "VGPRs", "LDS a wave", "scratch a lane", "waves a SIMD",
    "prep cycles", "bytes loaded", "code bytes", "verdict",
)  # fmt: skip


def measure(layer: str, target: str, way: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        recipe = Path(folder, "recipe.toml")
        Path(folder, "launch.toml").write_text(getattr(launches, layer)(24, 24, shift=(0, 0)))
        recipe.write_text(
            f"format = 1\nlaunch = 'launch.toml'\n[kernel]\nentry = '*{layer}*'\nfile = '{SAMPLES / layer}.ptx'\n"
            f"[[cut]]\nname = 'layer'\nwhole = true\n{WAYS[way].format(template=LAYERS[layer])}\n"
        )
        plan = load_plan(recipe)
    build = prepare(plan, BuildOptions(target))
    code = parse_code_object(build.code_object, layer)
    options = Options(blocks=[INNER_WINDOW], gpu=build.options.gpu)
    cost = execute(code, plan.launch, options).cost
    ran = cost.runs_by_opcode
    with_dpp = (item.address for item in listing(code, code.entry(plan.kernel.name)) if item.instruction["dpp"])
    static = build.machine_code["layer"].cost()
    waves = build.linked.exports.get(BLOCK_Z) or plan.launch.warps
    return {
        "cycles": cost.cycles,
        "in WMMA": cost.wmma_cycles,
        "instructions": cost.instructions,
        "of which waits": _count(ran, "s_wait", "s_delay_alu", "s_clause", "s_nop"),
        "WMMAs": _count(ran, "v_wmma"),
        "LDS permutes": _count(ran, "ds_bpermute", "ds_permute", "ds_swizzle"),
        "other lane moves": _count(ran, "v_permlane") + sum(cost.runs_by_address.get(at, 0) for at in with_dpp),
        "waves": waves,
        "VGPRs": static["vgprs"],
        "LDS a wave": static["lds_bytes"] // waves,
        "scratch a lane": static["scratch_bytes"],
        "waves a SIMD": build.options.gpu.waves_per_simd(static["vgprs"], static["lds_bytes"], waves),
        "prep cycles": cost.prep_cycles,
        "bytes loaded": cost.bytes_loaded,
        "code bytes": len(build.code_object),
        "verdict": _verdict(build),
    }


def _verdict(build: Build) -> str:
    verdict = judge(build, VerifyOptions(blocks=[INNER_WINDOW])).to_json()
    psnrs = [distance["psnr"] for distance in verdict["distances"]]
    return f"{verdict['verdict']}, {verdict['level']}" + (f", {min(psnrs):.1f} dB" if psnrs else "")


def _count(mix: Mapping[str, int], *parts: str) -> int:
    return sum(count for mnemonic, count in mix.items() if any(part in mnemonic for part in parts))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    for option, choices in (("layer", LAYERS), ("target", TARGETS), ("way", WAYS)):
        parser.add_argument(f"--{option}", action="append", choices=list(choices), help="default: all")
    chosen = parser.parse_args()
    print("| " + " | ".join(COLUMNS) + " |\n" + "|---" * 3 + "|--:" * (len(COLUMNS) - 3) + "|")
    for layer in chosen.layer or LAYERS:
        for target in chosen.target or TARGETS:
            yardstick = measure(layer, target, "template") if LAYERS[layer] else None
            for way in chosen.way or WAYS:
                if yardstick is None and "{template}" in WAYS[way]:
                    continue
                costs = yardstick if way == "template" else measure(layer, target, way)
                cells = {name: f"{value:,}" if name != "verdict" else value for name, value in costs.items()}
                cells["x template"] = f"{costs['cycles'] / yardstick['cycles']:.2f}" if yardstick else "-"
                print(
                    "| " + " | ".join([layer, target, way, *(cells[name] for name in COLUMNS[3:])]) + " |", flush=True
                )


if __name__ == "__main__":
    main()
