"""Rewriting a recipe's text, keeping its comments and layout."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path
from typing import Any

from splicer.analysis.kernel import Kernel
from splicer.rebase.carry import Moved
from splicer.recipe import Recipe
from splicer.recipe.editing import as_text, editable
from splicer.recipe.registers import as_runs, read_registers
from splicer.support.files import relative
from splicer.support.tables import Table

_REGISTER_KEYS = ("live_in", "live_out", "not_passed", "registers")


def rewritten(recipe: Recipe, moves: Sequence[Moved], kernel: Kernel, file: Path, folder: Path) -> str:
    """The recipe for `kernel`, which is in `file`, with its paths relative to `folder`."""
    document = editable(recipe, folder)
    for move in moves:
        tables = document[move.table]
        table = next(table for table in tables if table["name"] == move.name) if move.name else tables
        _apply(table, move, recipe.table)
    if not fnmatchcase(kernel.name, recipe.entry):
        document["kernel"]["entry"] = kernel.name
    document["kernel"]["file"] = relative(file, folder)
    if recipe.sha256:
        document["kernel"]["sha256"] = kernel.module.sha256
    return as_text(document, recipe)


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
    remaining = iter(names)
    index = 0
    for item in list(array):
        count = len(read_registers(Table({"item": [str(item)]}, origin.source), "item") or ())
        array[index], *more = as_runs(islice(remaining, count))
        for run in reversed(more):
            array.insert(index + 1, run)
        index += 1 + len(more)
