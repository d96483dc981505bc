import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from splicer.cli.options import Entry, PtxFile
from splicer.cli.output import Json, console, finish, say, table

if TYPE_CHECKING:
    from splicer.api.phases import Survey


def phases(ptx: PtxFile, entry: Entry = None, as_json: Json = False) -> None:
    """List each entry's matrix phases, where their operands come from, and the products they form."""
    from splicer.api import phases as api

    finish(api.phases(ptx, entry=entry), as_json, _show)


def _show(survey: "Survey") -> None:
    if not survey.entries:
        say("the module has no entries")
    for entry in survey.entries:
        say(
            "{}: lines {} to {}, {} phases, {} mma".format(
                entry["name"], *entry["lines"], len(entry["phases"]), entry["mma"]
            ),
            "bold",
        )
        if entry["called_mma"]:
            say(f"the functions that it calls have {entry['called_mma']} mma, which a cut takes with the call")
        if not entry["phases"]:
            continue
        rows = table(">phase", "lines", ">mma", "form", "M x N x K", "operands", "then")
        for phase in entry["phases"]:
            operands = (f"{m.upper()}: {_origins(found)}" for m, found in phase["operands"].items())
            after = (f"{count} {kind.replace('_', ' ')}" for kind, count in phase["after"].items() if kind != "other")
            form = re.sub(r"\bmma\.|sync\.|aligned\.|row\.col\.", "", phase["form"])
            lines = "{}:{}".format(*phase["lines"])
            rows.add_row(
                str(phase["index"]), lines, str(phase["mma"]), form, _size(phase), "\n".join(operands), ", ".join(after)
            )
        console().print(rows)
        products = table(">product", "phases", ">mma", "M x N x K")
        for index, product in enumerate(entry["products"], 1):
            products.add_row(str(index), _runs(product["phases"]), str(product["mma"]), _size(product))
        console().print(products)


def _size(product: dict[str, Any]) -> str:
    return f"{product['m']}x{product['n']}x{product['k']}{'' if product['dense'] else ' (not dense)'}"


def _runs(numbers: Iterable[int]) -> str:
    runs: list[list[int]] = []
    for number in sorted(numbers):
        if runs and number == runs[-1][-1] + 1:
            runs[-1].append(number)
        else:
            runs.append([number])
    return " ".join(f"{run[0]}:{run[-1]}" if run[1:] else str(run[0]) for run in runs)


def _origins(origins: list[dict[str, Any]]) -> str:
    parts = [_load(origin) for origin in origins if origin["kind"] == "load"]
    for kind in dict.fromkeys(origin["kind"] for origin in origins if origin["kind"] != "load"):
        phases = _runs(origin["phase"] for origin in origins if origin["kind"] == kind and origin["phase"])
        if not phases:
            parts.append(kind)
        elif kind == "computed":
            parts.append(f"computed from phase {phases}")
        else:
            parts.append(f"phase {phases}")
    return " + ".join(parts)


def _load(origin: dict[str, Any]) -> str:
    place = f"param+{origin['parameter']}" if origin["parameter"] is not None else origin["array"] or origin["space"]
    extent = " bytes {}..{}".format(*origin["bytes"]) if origin["bytes"] else ""
    by = [name for name in origin["varies_with"] if name != "%tid.x"]
    return f"{place}{extent}{' by ' + ' '.join(by) if by else ''}"
