"""The launches that are chosen from a capture. Examining its hundreds takes seconds, so the choice is cached."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from splicer.launch.catalogue import find_launches
from splicer.port.launches import ChosenLaunch, choose_launches
from splicer.support import cache, reads
from splicer.support.errors import Diagnostic


@dataclass(frozen=True)
class EntryLaunches:
    """`problems` tell why none is chosen, or else of those that are left out."""

    count: int
    chosen: list[ChosenLaunch]
    problems: list[Diagnostic]


@dataclass(frozen=True)
class CaptureChoice:
    """`absence` is what to say if the capture has none of a binary's kernels, with how to take a better one."""

    by_entry: dict[str, EntryLaunches]
    unreadable: list[Diagnostic]
    absence: Diagnostic


def choose_from_capture(folder: Path) -> CaptureChoice:
    key = cache.digest(cache.own_code(), str(Path.cwd()), str(folder))
    stored = cache.load("captures", key)
    known = json.loads(stored) if stored else None
    if known and reads.Reads(known["hashes"], stamps=known["stamps"]).are_unchanged():
        return _from_json(known["choice"])
    with reads.recording() as record:
        choice = _choose(folder)
    if record.is_complete:
        known = {"hashes": record.hashes, "stamps": record.stamps, "choice": asdict(choice)}
        cache.store("captures", key, json.dumps(known, default=str).encode())
    return choice


def _choose(folder: Path) -> CaptureChoice:
    catalogue = find_launches(folder)
    by_entry = {}
    for entry, listed in catalogue.by_entry.items():
        chosen, problems = choose_launches(listed)
        by_entry[entry] = EntryLaunches(len(listed), chosen, list(map(_without_source, problems)))
    absence = catalogue.lacks("any of these kernels").diagnostic
    return CaptureChoice(by_entry, list(map(_without_source, catalogue.unreadable)), absence)


def _without_source(problem: Diagnostic) -> Diagnostic:
    place = f" (line {problem.line} of {problem.span.source.name})" if problem.span else ""
    return Diagnostic(problem.code, problem.message + place, hint=problem.hint)


def _from_json(choice: dict[str, Any]) -> CaptureChoice:
    by_entry = {}
    for entry, launches in choice["by_entry"].items():
        chosen = list(map(_launch, launches["chosen"]))
        by_entry[entry] = EntryLaunches(launches["count"], chosen, list(map(_diagnostic, launches["problems"])))
    return CaptureChoice(by_entry, list(map(_diagnostic, choice["unreadable"])), _diagnostic(choice["absence"]))


def _launch(fields: dict[str, Any]) -> ChosenLaunch:
    grid = tuple(fields["grid"])
    block = tuple(fields["block"])
    return ChosenLaunch(Path(fields["path"]), grid, block, fields["memory_bytes"], fields["shared_bytes"])


def _diagnostic(fields: dict[str, Any]) -> Diagnostic:
    return Diagnostic(fields["code"], fields["message"], hint=fields["hint"])
