"""Running a shader on the machine's own GPU."""

from collections.abc import Sequence
from contextlib import ExitStack
from importlib import import_module

from splicer.launch import Launch
from splicer.run import ComputeShader, Fault, Options, Outcome
from splicer.support.errors import Inconclusive
from splicer.vulkan.engine import bind
from splicer.vulkan.glslang import INSTALL_HINT

TIMED_RUNS = 31


class OtherLayout(Inconclusive):
    """The driver does not lay a matrix out as the shader fills it."""


def require_loader() -> None:
    try:
        import_module("vulkan")
    except ImportError:
        raise Inconclusive("running a shader needs the `vulkan` package", code="no-vulkan", hint=INSTALL_HINT) from None
    except OSError:
        hint = "install your GPU's Vulkan driver with its loader, or use `--device cpu`"
        raise Inconclusive("this machine has no Vulkan loader", code="no-vulkan", hint=hint) from None


def run_shader_on_card(shader: ComputeShader, launches: Sequence[Launch], main: int, options: Options) -> Outcome:
    """`seconds` is the median of further dispatches."""
    require_loader()
    import vulkan as vk

    from splicer.vulkan.dispatch import StageRun
    from splicer.vulkan.driver import FP8, MATRICES, VulkanDevice

    launch = launches[main]
    bound = bind(shader, launch)
    with ExitStack() as cleanup:
        device = VulkanDevice(cleanup)
        adapter = device.adapter
        generation = 12 if FP8 in adapter.extensions or "GFX12" in adapter.name.upper() else 11
        if not shader.template.is_portable and not (adapter.is_radv and generation == shader.gpu.generation):
            message = f"{shader.name} fills matrices as RADV does on gfx{shader.gpu.generation}, not as {adapter.name}"
            raise OtherLayout(message, code="other-driver", hint='build it with `PRODUCTS = "shared"`')
        try:
            device.open([MATRICES, FP8] if shader.gpu.native_fp8 else [MATRICES])
            run = StageRun(device, shader.spirv, bound, launch.grid)
            arena, images = run.once()
            seconds = run.median_seconds(TIMED_RUNS)
        except vk.VkErrorDeviceLost:
            raise Fault(f"{adapter.name} was lost while it ran {shader.name}", code="device-fault") from None
        except vk.VkError as error:
            message = f"{adapter.name} cannot run {shader.name}: {type(error).__name__}"
            raise Inconclusive(message, code="no-vulkan", hint="update the driver, or use `--device cpu`") from None
    return Outcome(bound.memory_after(launch, arena, images), seconds=seconds, device=adapter.name)
