"""Register lists as recipes write them, with runs such as `%r4..%r7`."""

import re
from collections.abc import Iterable

from splicer.support import limits
from splicer.support.tables import Table

_RUN = re.compile(r"(?P<stem>.*?)(?P<first>\d{1,9})\s*\.\.\s*(?P=stem)(?P<last>\d{1,9})")
_NUMBERED = re.compile(r"(.*?)(0|[1-9]\d*)")


def read_registers(table: Table, key: str) -> tuple[str, ...] | None:
    if key not in table:
        return None
    names: list[str] = []
    items = ",".join(table.list_of(key, str)).split(",")
    for item in filter(None, map(str.strip, items)):
        run = _RUN.fullmatch(item)
        if ".." in item and (run is None or int(run["first"]) > int(run["last"])):
            raise table.error(key, f"`{item}` is not a run of registers", "write it upwards, as in `%r4..%r7`")
        numbers = range(int(run["first"]), int(run["last"]) + 1) if run else range(1)
        limits.CALL_WORDS.check(len(names) + len(numbers), table.span(key))
        names += [f"{run['stem']}{number}" for number in numbers] if run else [item]
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise table.error(key, f"`{key}` lists {twice} twice", "list each register once")
    return tuple(names)


def as_runs(names: Iterable[str]) -> list[str]:
    """The shortest spelling that `read_registers` reads back in the same order."""
    runs: list[list[str]] = []
    for name in names:
        last = _NUMBERED.fullmatch(runs[-1][-1]) if runs else None
        if last and name == f"{last[1]}{int(last[2]) + 1}":
            runs[-1].append(name)
        else:
            runs.append([name])
    items = []
    for run in runs:
        items += run if len(run) < 3 else [f"{run[0]}..{run[-1]}"]
    return items
