"""From routines and loops to addresses of machine code: compiled on first use, cached on disk, loaded by llvmlite.

The loops that a kernel is the first to need are compiled together, because starting clang costs more than a loop does.
"""

import os
import threading
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

from splicer.run.cpu import abi
from splicer.run.cpu.routines import Code, Loop, Routine
from splicer.support import cache as disk
from splicer.support.bundled import TEMPLATES
from splicer.support.exhaustion import require_room
from splicer.support.limits import MIB, usable_cores
from splicer.support.templates import render
from splicer.toolchain.zig import run_zig, tool_versions

_OBJECTS = "executor-objects"
_HOMES = "executor-loops"
_X86_64_V3 = ("avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe")
_LOOPS_A_BATCH = 48
_ROOM_FOR_LLVM = 64 * MIB
_FLAGS = (
    "-std=gnu17 -O2 -w -nostdinc -fwrapv -fno-strict-aliasing -fno-math-errno -ffp-contract=off "
    "-fno-stack-protector -fno-asynchronous-unwind-tables -emit-llvm -c unit.c -o unit.bc"
)


class Compiler:
    """Code for one processor. `portable` uses none of its optional instructions, and gives the same results."""

    def __init__(self, portable: bool) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        self.triple = llvm.get_process_triple()
        self.cpu, self.flags = _host(self.triple, portable)
        paths = [*Path(__file__).with_name("runtime").iterdir(), *(TEMPLATES / "run").iterdir()]
        self.files = {path.name: path.read_bytes() for path in sorted(paths)}
        settings = (tool_versions(), self.triple, self.cpu, *self.flags, _FLAGS, repr((abi.CONSTANTS, abi.RECORDS)))
        sources = [text for name, text in self.files.items() if name[-2:] != ".c"]
        self.version = disk.digest(*settings, *sources, Path(__file__).read_bytes())
        self._engines: dict[str, Any] = {}  # by the key of the object that each holds
        self._addresses: dict[str, int] = {}
        self._lock = threading.Lock()  # llvmlite's context is shared

    def addresses(self, wanted: Collection[Code]) -> dict[Code, int]:
        symbols = {code: self._symbol(code) for code in wanted}
        with self._lock:
            self._provide({symbol: code for code, symbol in symbols.items() if symbol not in self._addresses})
        return {code: self._addresses[symbol] for code, symbol in symbols.items()}

    def _symbol(self, code: Code) -> str:
        return code.name if isinstance(code, Routine) else "loop_" + disk.digest(self.version, repr(code))[:24]

    def _provide(self, missing: Mapping[str, Code]) -> None:
        homes = {symbol: self._home(symbol, code) for symbol, code in missing.items()}
        absent = {symbol: missing[symbol] for symbol, home in homes.items() if not self._load(home)}
        units = {homes[symbol]: self._library(code) for symbol, code in absent.items() if isinstance(code, Routine)}
        loops = [(symbol, code) for symbol, code in absent.items() if isinstance(code, Loop)]
        for first in range(0, len(loops), _LOOPS_A_BATCH):
            batch = dict(loops[first : first + _LOOPS_A_BATCH])
            key = disk.digest(*batch)
            units[key] = render("run/loops.c.j2", loops=batch).encode()
            homes.update(dict.fromkeys(batch, key))
        if units:
            self._build(units)
        for symbol, _ in loops:
            disk.store(_HOMES, symbol, homes[symbol].encode())
        self._addresses.update({name: self._engines[home].get_function_address(name) for name, home in homes.items()})

    def _library(self, routine: Routine) -> bytes:
        return self.files[f"{routine.library}.c"]

    def _home(self, symbol: str, code: Code) -> str:
        """The key of the object that holds a symbol, or "" for a loop that was never compiled."""
        if isinstance(code, Routine):
            return disk.digest(self.version, self._library(code))
        return (disk.load(_HOMES, symbol) or b"").decode()

    def _load(self, key: str, data: bytes | None = None) -> bool:
        if key not in self._engines and key and (data := data or disk.load(_OBJECTS, key)):
            engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), self._target_machine())
            engine.add_object_file(llvm.ObjectFileRef.from_data(data))
            engine.finalize_object()
            self._engines[key] = engine
        return key in self._engines

    def _build(self, units: Mapping[str, bytes]) -> None:
        headers = {name: text for name, text in self.files.items() if name.endswith(".h")}
        headers["abi.h"] = render("run/abi.h.j2", constants=abi.CONSTANTS, records=abi.RECORDS).encode()
        arguments = ["-target", self.triple, *self.flags, *_FLAGS.split()]

        def bitcode(source: bytes) -> bytes:
            return run_zig("clang", arguments, {**headers, "unit.c": source}, ["unit.bc"])[0]

        with ThreadPoolExecutor(usable_cores()) as pool:
            for key, compiled in zip(units, pool.map(bitcode, units.values()), strict=True):
                data = self._target_machine().emit_object(llvm.parse_bitcode(compiled))
                disk.store(_OBJECTS, key, data)
                self._load(key, data)

    def _target_machine(self) -> Any:
        return llvm.Target.from_triple(self.triple).create_target_machine(self.cpu, opt=2, jit=True)


def _host(triple: str, portable: bool) -> tuple[str, list[str]]:
    """LLVM's name for the processor, and clang's flags for it."""
    if triple.startswith("x86_64"):
        features = {} if portable else llvm.get_host_cpu_features()
        if all(features.get(name) for name in _X86_64_V3):
            return "x86-64-v3", ["-march=x86-64-v3", "-DHOST_CONVERTS_HALVES"]
        return "x86-64", ["-march=x86-64"]
    if triple.startswith(("aarch64", "arm64")):  # clang's default for Apple names features that later LLVM has dropped
        flags = ["-mcpu=generic", "-mno-outline-atomics"]
        return "", flags if portable else [*flags, "-DHOST_CONVERTS_HALVES"]
    return "", []


_compiler = cache(Compiler)


def addresses(wanted: Collection[Code]) -> dict[Code, int]:
    require_room(_ROOM_FOR_LLVM)
    return _compiler(bool(os.environ.get("SPLICE_PORTABLE"))).addresses(wanted)
