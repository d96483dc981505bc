"""What one window of each Swin layer costs: the baseline, the generated body and the hand-laid template.

All three do the whole kernel's work. Instructions are those that its waves execute for a window inside the image, waits
and hints included. Nothing runs on an AMD GPU, so these are counts and not times.

    python -m benchmarks.layers [--layer enc1] [--target gfx1201] [--way template]
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.executed import executed_mix
from extracted.samples import launches
from splicer.api.build import BuildOptions, prepare
from splicer.api.check import load_plan
from splicer.emit.swin import WAVES

SAMPLES = Path(__file__).resolve().parent.parent / "extracted" / "samples"
LAYERS = {"enc1": "swin_encoder", "dec0": "swin_decoder"}
TARGETS = ("gfx1201", "gfx1100")
WAYS = {
    "baseline": 'body = "gather"',
    "generated": 'body = "auto"',
    "template": 'template = "{template}"',
    "mix": 'template = "{template}"\ndefines = {{ ARITHMETIC = "mix" }}',
}
INNER_WINDOW = 4  # of 3 x 3
COLUMNS = (
    "layer", "target", "code", "instructions", "x template", "of which waits", "WMMAs", "LDS permutes",
    "other lane moves", "waves", "VGPRs", "LDS a wave", "scratch a lane", "waves a SIMD",
)  # fmt: skip


def measure(layer: str, target: str, way: str) -> dict[str, int]:
    with tempfile.TemporaryDirectory() as folder:
        recipe = Path(folder, "recipe.toml")
        Path(folder, "launch.toml").write_text(getattr(launches, layer)(24, 24, shift=(0, 0)))
        recipe.write_text(
            f"format = 1\nlaunch = 'launch.toml'\n[kernel]\nentry = '*{layer}*'\nfile = '{SAMPLES / layer}.ptx'\n"
            f"[[cut]]\nname = 'layer'\nwhole = true\n{WAYS[way].format(template=LAYERS[layer])}\n"
        )
        plan = load_plan(recipe)
    build = prepare(plan, BuildOptions(target))
    code = build.machine_code["layer"]
    ran, cost = executed_mix(code, build.options.gpu, plan.launch, INNER_WINDOW), code.cost()
    waves = WAVES if plan.recipe.template else plan.launch.warps
    return {
        "instructions": ran.total(),
        "of which waits": _count(ran, "s_wait", "s_delay_alu", "s_clause", "s_nop"),
        "WMMAs": _count(ran, "v_wmma"),
        "LDS permutes": _count(ran, "ds_bpermute", "ds_permute", "ds_swizzle"),
        "other lane moves": _count(ran, "_dpp", "v_permlane"),
        "waves": waves,
        "VGPRs": cost["vgprs"],
        "LDS a wave": cost["lds_bytes"] // waves,
        "scratch a lane": cost["scratch_bytes"],
        "waves a SIMD": waves_per_simd(cost["vgprs"], cost["lds_bytes"], waves),
    }


def waves_per_simd(vgprs: int, lds_bytes: int, waves: int) -> int:
    """On both targets a SIMD has 16 slots and 1,536 registers, given out in 24s, and two SIMDs share 64 KiB of LDS."""
    by_registers = 1536 // (-(-vgprs // 24) * 24)
    by_lds = 65536 // lds_bytes * waves // 2 if lds_bytes else 16
    return min(16, by_registers, by_lds)


def _count(mix: Counter[str], *parts: str) -> int:
    return sum(count for mnemonic, count in mix.items() if any(part in mnemonic for part in parts))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    for option, choices in (("layer", LAYERS), ("target", TARGETS), ("way", WAYS)):
        parser.add_argument(f"--{option}", action="append", choices=list(choices), help="default: all")
    chosen = parser.parse_args()
    print("| " + " | ".join(COLUMNS) + " |\n" + "|---" * 3 + "|--:" * (len(COLUMNS) - 3) + "|")
    for layer in chosen.layer or LAYERS:
        for target in chosen.target or TARGETS:
            yardstick = measure(layer, target, "template")
            for way in chosen.way or WAYS:
                costs = yardstick if way == "template" else measure(layer, target, way)
                cells = {name: f"{value:,}" for name, value in costs.items()}
                cells["x template"] = f"{costs['instructions'] / yardstick['instructions']:.2f}"
                print(
                    "| " + " | ".join([layer, target, way, *(cells[name] for name in COLUMNS[3:])]) + " |", flush=True
                )


if __name__ == "__main__":
    main()
