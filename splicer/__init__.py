"""Cut the matrix phases out of NVIDIA PTX, call native AMD code instead, and prove the result unchanged.

The names in `__all__` are the public API. Each is imported on first use, so that the command starts quickly.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "Inconclusive": "splicer.support.errors",
    "Refused": "splicer.support.errors",
    "SpliceError": "splicer.support.errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'splicer' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
