"""Running PTX or AMD machine code on the CPU, bit for bit and with checks, or on a GPU."""

from splicer.run.devices import CPU, CUDA, DEVICES, Device, begin, check_choices, device_named, execute
from splicer.run.interface import NUMERICS, ComputeShader, Cost, Fault, Finding, Options, Outcome, Visits, Watch
from splicer.run.rdna.code_object import CodeObject, parse_code_object, read_code_object

__all__ = [
    "CPU",
    "CUDA",
    "DEVICES",
    "NUMERICS",
    "CodeObject",
    "ComputeShader",
    "Cost",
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
    "parse_code_object",
    "read_code_object",
]
