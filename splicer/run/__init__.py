"""Running PTX: on the CPU, bit for bit and with checks, or on an NVIDIA GPU."""

from splicer.run.devices import CPU, CUDA, DEVICES, Device, begin, check_choices, device_named, execute
from splicer.run.interface import NUMERICS, Fault, Finding, Options, Outcome, Visits, Watch

__all__ = [
    "CPU",
    "CUDA",
    "DEVICES",
    "NUMERICS",
    "Device",
    "Fault",
    "Finding",
    "Options",
    "Outcome",
    "Visits",
    "Watch",
    "begin",
    "check_choices",
    "device_named",
    "execute",
]
