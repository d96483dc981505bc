"""Running PTX: on the CPU, bit for bit and with checks, or on an NVIDIA GPU."""

from splicer.run.devices import execute
from splicer.run.interface import DEVICES, NUMERICS, Fault, Finding, Options, Outcome, Visits, Watch

__all__ = ["DEVICES", "NUMERICS", "Fault", "Finding", "Options", "Outcome", "Visits", "Watch", "execute"]
