"""The shaders through real RADV, with no GPU, against the HIP templates: bytes, spills and modelled cycles.

    python -m benchmarks.radv MESA [LAYER:TARGET ...]

MESA is a folder into which Debian's mesa-vulkan-drivers and mesa-drm-shim, 26.1 or later, have been unpacked with
their dependencies (`dpkg -x`). Exits 1 if bytes differ, anything spills, or a shader has more cycles than HIP.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import radv_code
from splicer.api.build import prepare
from splicer.api.check import load_plan
from splicer.api.options import BuildOptions
from splicer.run import Options, execute, parse_code_object
from splicer.vulkan.engine import bind
from splicer.vulkan.shader import make_shader

SHIM_NAMES = {"gfx1201": "gfx1201", "gfx1100": "navi31"}
CASES = [f"{layer}:{target}" for target in SHIM_NAMES for layer in ("enc1", "dec0")]
COLUMNS = ("Stage", "Target", "Wrong bytes", "Findings", "VGPRs", "Spills", "Instructions", "Cycles", "HIP's cycles")


def through_radv(mesa, shader, bound):
    """Python starts under Mesa's own loader, since Mesa may need a newer C library than the machine's."""
    libraries = mesa / "usr/lib/x86_64-linux-gnu"
    search = [libraries, Path(sys.base_prefix, "lib"), "/usr/lib/x86_64-linux-gnu"]
    with tempfile.TemporaryDirectory() as folder:
        driver = {"library_path": str(libraries / "libvulkan_radeon.so"), "api_version": "1.4.0"}
        Path(folder, "icd.json").write_text(json.dumps({"file_format_version": "1.0.0", "ICD": driver}))
        Path(folder, "stage.spv").write_bytes(shader.spirv)
        command = [libraries / "ld-linux-x86-64.so.2", "--library-path", ":".join(map(str, search))]
        command += ["--preload", libraries / "libamdgpu_noop_drm_shim.so", Path(sys.executable).resolve()]
        command += [Path(__file__).with_name("radv_compile.py"), Path(folder, "stage.spv")]
        command.append("".join("s" if image.is_storage else "t" for image in bound.images))
        if shader.gpu.native_fp8:
            command.append("fp8")
        environment = {
            **os.environ,
            "VK_DRIVER_FILES": f"{folder}/icd.json",
            "AMDGPU_GPU_ID": SHIM_NAMES[shader.gpu.name],
            "PYTHONPATH": os.pathsep.join(sys.path),
        }
        return json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)


def measure(mesa, layer, target):
    """Whether all holds. Cycles are a window's."""
    options = BuildOptions(target)
    plan = load_plan(f"{layer}-vulkan")
    launch = plan.launch
    _, shader = make_shader(plan.cuts[0].spec, options.gpu)
    bound = bind(shader, launch)
    compiled = through_radv(mesa, shader, bound)
    code, own = radv_code.code_object(compiled, shader.gpu)
    ran = execute(code, radv_code.launch_of(bound, launch.grid), Options(checks=True, gpu=shader.gpu))
    found = bound.memory_after(launch, ran.memory[radv_code.ARENA], {name: ran.memory[name] for name in launch.images})
    expected = execute(plan.kernel.module, launch, Options(gpu=shader.gpu)).memory
    differing = sum(int((found[name] != expected[name]).sum()) for name in expected)
    spills = compiled["Spilled SGPRs"] + compiled["Spilled VGPRs"] + compiled["Scratch size"]
    cycles = sum(count for address, count in ran.cost.cycles_by_address.items() if address in own)

    template = parse_code_object(prepare(load_plan(f"{layer}-native"), options).code_object, "the template")
    of_template = execute(template, launch, Options(gpu=shader.gpu)).cost.cycles
    figures = [differing, len(ran.warnings), compiled["VGPRs"], spills, compiled["Instructions"]]
    figures += [cycles // launch.block_count, of_template // launch.block_count]
    print(f"| {layer} | {target} | {' | '.join(f'{figure:,}' for figure in figures)} |", flush=True)
    return not differing and not spills and cycles <= of_template


def main(mesa, *cases):
    print(f"| {' | '.join(COLUMNS)} |\n|---|---|{'--:|' * (len(COLUMNS) - 2)}")
    results = [measure(Path(mesa).resolve(), *case.split(":")) for case in cases or CASES]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main(*sys.argv[1:])
