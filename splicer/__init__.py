"""Cut the matrix phases out of NVIDIA PTX, call native AMD code instead, and prove the result unchanged.

The names in `__all__` are the public API. Each is imported on first use, so that the command starts quickly.
"""

from pkgutil import resolve_name
from typing import Any

__version__ = "0.1.0"

# A function's name differs from its command's, because `splicer.extract` and its like are subpackages.
_HOMES = {
    "BuildOptions": "splicer.api.options:BuildOptions",
    "BatchRequest": "splicer.api.batch:Request",
    "Capture": "splicer.launch.capture:Capture",
    "Inconclusive": "splicer.support.errors:Inconclusive",
    "OracleOptions": "splicer.api.oracle:OracleOptions",
    "PortOptions": "splicer.api.port.options:PortOptions",
    "Refused": "splicer.support.errors:Refused",
    "SpliceError": "splicer.support.errors:SpliceError",
    "build_recipe": "splicer.api.build:build",
    "build_shader": "splicer.api.shaders:build_shader",
    "verify_shader": "splicer.api.shaders:verify_shader",
    "install_shaders": "splicer.api.install_shaders:install_shaders",
    "check_recipe": "splicer.api.check:check",
    "compare_dumps": "splicer.api.compare:compare",
    "diff_ptx": "splicer.api.diff:diff",
    "examine_tools": "splicer.api.doctor:doctor",
    "extract_ptx": "splicer.api.extract:extract",
    "find_phases": "splicer.api.phases:phases",
    "install_builds": "splicer.api.install:install",
    "run_batch": "splicer.api.batch:run_batch",
    "lift_recipe": "splicer.api.lift:lift",
    "new_recipe": "splicer.api.new:new",
    "port_binary": "splicer.api.port.pipeline:port",
    "run_kernel": "splicer.api.run:run",
    "pack_weights": "splicer.api.pack:pack_weights",
    "run_oracle": "splicer.api.oracle:oracle",
    "rebase_recipe": "splicer.api.rebase:rebase",
    "verify_recipe": "splicer.api.verify:verify_recipe",
    "VerifyOptions": "splicer.api.verify:VerifyOptions",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'splicer' has no attribute {name!r}")
    return resolve_name(_HOMES[name])
