"""Running PTX: on the CPU, bit for bit and with checks, or on an NVIDIA GPU."""

from splicer.run.devices import begin, execute
from splicer.run.interface import DEVICES, NUMERICS, Fault, Finding, Options, Outcome, Visits, Watch

__all__ = ["DEVICES", "NUMERICS", "Fault", "Finding", "Options", "Outcome", "Visits", "Watch", "begin", "execute"]
