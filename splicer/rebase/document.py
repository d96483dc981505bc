"""Rewriting a recipe's text, keeping its comments and layout."""

import os
from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path
from typing import Any

import tomlkit

from splicer.analysis.kernel import Kernel
from splicer.rebase.carry import Moved
from splicer.recipe import Recipe
from splicer.recipe.registers import as_runs, read_registers
from splicer.support.tables import Table, with_literal_paths

_REGISTER_KEYS = ("live_in", "live_out", "not_passed", "registers")


def rewritten(recipe: Recipe, moves: Sequence[Moved], kernel: Kernel, file: Path, folder: Path) -> str:
    """The recipe for `kernel`, which is in `file`, with its paths relative to `folder`."""
    source = recipe.table.source
    document: Any = tomlkit.parse(with_literal_paths(source.text).replace("\r\n", "\n"))
    for move in moves:
        tables = document[move.table]
        table = next(table for table in tables if table["name"] == move.name) if move.name else tables
        _apply(table, move, recipe.table)
    if not fnmatchcase(kernel.name, recipe.entry):
        document["kernel"]["entry"] = kernel.name
    document["kernel"]["file"] = _relative(file, folder)
    if recipe.sha256:
        document["kernel"]["sha256"] = kernel.module.sha256
    if folder.resolve() != recipe.path.parent.resolve():
        _repoint(document, recipe.table, folder)
    return tomlkit.dumps(document).replace("\n", source.newline)


def _apply(table: Any, move: Moved, origin: Table) -> None:
    if isinstance(move.new, int | str):
        inner, _, key = move.key.rpartition(".")
        (table[inner] if inner else table)[key] = move.new
    elif move.key not in _REGISTER_KEYS:
        for index, value in enumerate(move.new):
            table[move.key][index] = value
    elif move.key not in table:
        table[move.key] = as_runs(map(str, move.new))
    else:
        _replace_registers(table[move.key], [str(name) for name in move.new], origin)


def _replace_registers(array: Any, names: list[str], origin: Table) -> None:
    """Item by item, so that a comment stays with the words that it describes."""
    remaining, index = iter(names), 0
    for item in list(array):
        count = len(read_registers(Table({"item": [str(item)]}, origin.source), "item") or ())
        array[index], *more = as_runs(islice(remaining, count))
        for index, run in enumerate(more, index + 1):  # noqa: B020
            array.insert(index, run)
        index += 1


def _repoint(document: Any, origin: Table, folder: Path) -> None:
    places = [(document, "launch")] if "launch" in document else []
    for cut in document.get("cut", ()):
        places += [(cut, "source")] if "source" in cut else []
        places += [(cut["include"], index) for index in range(len(cut.get("include", ())))]
    for holder, key in places:
        if not Path(holder[key]).is_absolute():
            holder[key] = _relative(origin.path(str(holder[key])), folder)


def _relative(path: Path, folder: Path) -> str:
    try:
        return Path(os.path.relpath(path, folder)).as_posix()
    except ValueError:  # on another Windows drive
        return path.absolute().as_posix()
