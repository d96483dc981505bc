"""What a rebuild changed: a job's costs against those that the last build left in its folder."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from splicer.support.file_names import REPORT_FILE, VERDICT_FILE

WHOLE_KERNEL = "final object"
LAUNCH = "the launch"
_STATIC = ("lanes", "cycles", "vgprs", "scratch_bytes")
_EXECUTED = ("cycles", "prep_cycles")


@dataclass(frozen=True)
class CostChange:
    """`of` is a cut's name, WHOLE_KERNEL, or LAUNCH for the cycles that `verify` executed."""

    of: str
    key: str
    before: int | str
    after: int | str


@dataclass(frozen=True)
class LastBuild:
    """Either is empty if it is absent or damaged, which is no reason to refuse a build."""

    report: dict[str, Any]
    verdict: dict[str, Any]

    @classmethod
    def in_folder(cls, folder: Path) -> "LastBuild":
        return cls(_stored(folder / REPORT_FILE), _stored(folder / VERDICT_FILE))

    def changes(self, report: dict[str, Any], verdict: dict[str, Any] | None) -> list[CostChange] | None:
        """None if there is nothing to compare with, as after a build of another entry or for another GPU."""
        with suppress(LookupError, TypeError, AttributeError):
            if _subject(self.report) != _subject(report):
                return None
            before = _costs(self.report)
            changes: list[CostChange] = []
            shared = [(name, costs) for name, costs in _costs(report).items() if name in before]
            for name, costs in shared:
                changes += _differing(name, _STATIC, before[name], costs)
            if verdict and self._ran_the_same_launch(verdict):
                changes += _differing(LAUNCH, _EXECUTED, self.verdict["cost"], verdict["cost"])
            return changes if shared or changes else None
        return None

    def _ran_the_same_launch(self, verdict: dict[str, Any]) -> bool:
        """The old verdict must also be on the last build: a plain `build` leaves an earlier one in place."""
        old = self.verdict
        if not old.get("cost") or not verdict.get("cost"):
            return False
        is_of_last_build = old["files"].items() <= self.report["files"].items()
        return is_of_last_build and all(old.get(key) == verdict.get(key) for key in ("inputs", "blocks", "target"))


def _stored(path: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, RecursionError):
        if path.is_file() and isinstance(value := json.loads(path.read_bytes()), dict):
            return value
    return {}


def _subject(report: dict[str, Any]) -> tuple[str, str]:
    return report["kernel"]["entry"], report["target"]


def _costs(report: dict[str, Any]) -> dict[str, dict[str, Any]]:
    costs = {cut["name"]: cut for cut in report["cuts"] if cut["vgprs"] is not None}
    if report.get("final"):
        costs[WHOLE_KERNEL] = report["final"]
    return costs


def _differing(name: str, keys: tuple[str, ...], before: dict[str, Any], after: dict[str, Any]) -> Iterator[CostChange]:
    for key in keys:
        old = before.get(key)
        new = after.get(key)
        if new is not None and type(old) is type(new) and old != new:
            yield CostChange(name, key, before[key], after[key])
