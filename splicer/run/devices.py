"""The table of devices, and the ways in: `execute` for a whole run, and `begin` for one in parts.

Other code asks a row what its device can do, and never tests a device's name.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from splicer.launch import Launch
from splicer.ptx import Module
from splicer.run.interface import DEFAULT_DEVICE, NUMERICS, ComputeShader, Options, Outcome
from splicer.run.rdna.code_object import CodeObject
from splicer.support.errors import SpliceError, suggest

if TYPE_CHECKING:
    from splicer.run.cpu.device import CpuRun


@dataclass(frozen=True)
class Device:
    name: str
    # For each kind of code that it accepts, the function that runs it. Only its name is here, because each device
    # imports packages that the others must do without.
    runners: Mapping[type, str]
    # How a real GPU rounds, whatever is asked for. A model has none of its own, and follows `numerics`.
    own_numerics: str | None = None
    can_watch: bool = False
    can_check: bool = False
    can_count: bool = False
    can_choose_blocks: bool = False

    @property
    def is_hardware(self) -> bool:
        return self.own_numerics is not None

    @property
    def runs_machine_code(self) -> bool:
        """Whether it is a GPU that takes code objects, whose results can then be held to the CPU's bit for bit."""
        return self.is_hardware and CodeObject in self.runners

    def require_runner(self, code: type) -> None:
        if code not in self.runners:
            able = " or ".join(f"`--device {name}`" for name, other in DEVICES.items() if code in other.runners)
            message = f"`--device {self.name}` cannot run this kind of code"
            if self.runs_machine_code:
                message += ", only a code object as `splice build` writes one"
            raise SpliceError(message, hint=f"use {able}")

    def check(self, options: Options) -> None:
        needs = (
            (bool(options.watches), self.can_watch),
            (options.checks, self.can_check),
            (options.count_statements, self.can_count),
            (options.blocks is not None, self.can_choose_blocks),
        )
        if any(is_asked and not is_able for is_asked, is_able in needs):
            hint = f"use `--device {CPU.name}` for these options"
            raise SpliceError("a GPU runs the whole grid, without checks", hint=hint)


CPU = Device(
    DEFAULT_DEVICE,
    {
        Module: "splicer.run.cpu.device:run_on_cpu",
        CodeObject: "splicer.run.rdna.device:run_machine_code",
        ComputeShader: "splicer.vulkan.cpu:run_shader_on_cpu",
    },
    can_watch=True,
    can_check=True,
    can_count=True,
    can_choose_blocks=True,
)
CUDA = Device("cuda", {Module: "splicer.run.cuda:run_on_gpu"}, own_numerics="hopper")
HIP = Device("hip", {CodeObject: "splicer.run.hip.device:run_on_hip"}, own_numerics="amd")
VULKAN = Device("vulkan", {ComputeShader: "splicer.vulkan.card:run_shader_on_card"}, own_numerics="its driver's")
DEVICES = {device.name: device for device in (CPU, CUDA, HIP, VULKAN)}


def device_named(name: str) -> Device:
    _check_choice("device", name, DEVICES)
    return DEVICES[name]


def check_choices(numerics: str, device: str, other_devices: Collection[str] = ()) -> None:
    """`other_devices` are names that a command accepts, though nothing here runs on them."""
    _check_choice("numerics", numerics, NUMERICS)
    _check_choice("device", device, [*DEVICES, *other_devices])


def _check_choice(what: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise SpliceError(f"unknown {what} `{value}`", hint=suggest(value, choices))


def execute(
    module: Module | CodeObject | ComputeShader,
    launch: Launch,
    options: Options | None = None,
    *,
    before: Sequence[Launch] = (),
    after: Sequence[Launch] = (),
) -> Outcome:
    """Run an entry, raising Fault if it misbehaves and Inconclusive if it cannot be run.

    `before` and `after` launch other entries of the module. All share its `.global` variables, and buffers and images
    by name. Watches and the choice of blocks apply to `launch` alone. A code object is launched as its exports ask,
    after its prep kernel.
    """
    options = options or Options()
    check_choices(options.numerics, options.device)
    device = DEVICES[options.device]
    device.check(options)
    device.require_runner(type(module))
    run = resolve_name(device.runners[type(module)])
    outcome: Outcome = run(module, [*before, launch, *after], len(before), options)
    return outcome


def begin(module: Module, launch: Launch, options: Options, *, before: Sequence[Launch] = ()) -> "CpuRun":
    """A run on the CPU, paused before the first block of `launch`."""
    from splicer.run.cpu.device import CpuRun

    return CpuRun(module, [*before, launch], len(before), options)
