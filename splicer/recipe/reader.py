"""Reading a recipe file. What needs the kernel to check is left to `plan`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from splicer.recipe.bodies import BODIES_BY_WORD, CutBody, D4rSource, Generated, HandWritten, SwinShader, SwinTemplate
from splicer.recipe.model import (
    FORMAT,
    REWRITES,
    STAGE_TYPES,
    CutSpec,
    ProbeSpec,
    Recipe,
    RewriteSpec,
    StageSpec,
)
from splicer.recipe.names import IDENTIFIER, name_problem
from splicer.recipe.registers import read_registers
from splicer.recipe.scalars import SCALAR_KEYS, read_scalars
from splicer.recipe.template import read_template, read_tolerance
from splicer.support import limits
from splicer.support.arithmetic import ARITHMETICS, EXACT
from splicer.support.tables import Table, read_table

_CUT_KEYS = (
    "name", "phases", "lines", "whole", "live_in", "live_out", "environment",
    "body", "source", "template", "language", "include", "defines", "arithmetic", "prepare", *SCALAR_KEYS,
)  # fmt: skip


def read_recipe(path: Path) -> Recipe:
    return recipe_of(read_table(path), path)


def recipe_of(table: Table, path: Path) -> Recipe:
    if table.require("format", int) != FORMAT:
        raise table.error("format", f"this release reads recipes of format {FORMAT} only", "upgrade ptx-splicer")
    table.allow(["format", "launch", "kernel", "expect", "cut", "rewrite", "stage", "probe", "tolerance"])
    table.require("kernel", dict)
    kernel = table.table("kernel")
    expect = table.table("expect")
    kernel.allow(["entry", "file", "sha256", "max_threads", "block"])
    expect.allow(["phases", "mma"])
    cuts = tuple(map(_cut, table.tables("cut")))
    recipe = Recipe(
        table=table,
        path=path,
        launch=_path(table, "launch"),
        entry=kernel.require("entry", str).strip(),
        file=_path(kernel, "file"),
        sha256=kernel.get("sha256", str, "").strip() or None,
        max_threads=_max_threads(kernel),
        expect={key: expect.require(key, int) for key in expect},
        cuts=cuts,
        rewrites=tuple(map(_rewrite, table.tables("rewrite"))),
        stages=tuple(map(_stage, table.tables("stage"))),
        probe=_probe(table.table("probe")) if "probe" in table else None,
        tolerance=read_tolerance(table, may_differ=any(cut.template or cut.is_generated for cut in cuts)),
        block=_block(kernel),
        is_for_any_block=isinstance(kernel.values.get("block"), str),
    )
    if not recipe.cuts and not recipe.rewrites:
        raise table.error(None, "the recipe changes nothing", "add a [[cut]] or a [[rewrite]]; `splice new` writes one")
    if recipe.template and recipe.rewrites:
        raise table.error("rewrite", "a template leaves no PTX to rewrite", "remove [[rewrite]]")
    _require_distinct(recipe.cuts)
    _require_distinct(recipe.stages)
    for index, rewrite in enumerate(recipe.rewrites):
        if any(earlier.use == rewrite.use for earlier in recipe.rewrites[:index]):
            raise rewrite.table.error("use", f"the recipe uses `{rewrite.use}` twice", "keep one")
    return recipe


def _cut(table: Table) -> CutSpec:
    table.allow(_CUT_KEYS)
    name = table.require("name", str)
    if problem := name_problem(name):
        raise table.error("name", problem, "choose another, of letters, digits and `_`, as in `network`")
    whole = table.get("whole", bool, False)
    _one_of(table, ["phases", "lines", "whole"], absent=[] if whole else ["whole"])
    kind = _one_of(table, ["body", "source", "template"], default="body")
    for key in ("include", "defines"):
        if key in table and kind == "body":
            raise table.error(key, f"`{key}` is for a `source` or `template` body", "remove it")
    is_generated = kind == "body" and BODIES_BY_WORD[table.choice("body", list(BODIES_BY_WORD), "auto")].is_generated
    for key in ("arithmetic", "prepare"):
        if key in table and not is_generated:
            raise table.error(key, f"`{key}` is for a generated body", "remove it")
    if table.get("prepare", bool, False) and not whole:
        raise table.error("prepare", "only a whole entry can have a prep kernel", "write `whole = true`, or remove it")
    return CutSpec(
        table=table,
        name=name,
        phases=_bounds(table, "phases"),
        lines=_bounds(table, "lines"),
        whole=whole,
        live_in=read_registers(table, "live_in"),
        live_out=read_registers(table, "live_out"),
        environment=tuple(table.list_of("environment", str)) if "environment" in table else (),
        body=_body(table),
    )


def _body(table: Table) -> CutBody:
    word = table.choice("body", list(BODIES_BY_WORD), "auto")
    source = _path(table, "source")
    template = read_template(table)
    include = tuple(map(table.path, table.list_of("include", str))) if "include" in table else ()
    defines = _defines(table.table("defines"))
    scalars = read_scalars(table)
    if template:
        return (SwinShader if template.is_shader else SwinTemplate)(template, include, defines)
    if source and scalars:
        return D4rSource(source, include, defines, scalars=scalars)
    if source:
        return HandWritten(source, include, defines)
    body = BODIES_BY_WORD[word]
    if isinstance(body, Generated):
        arithmetic = table.choice("arithmetic", ARITHMETICS, EXACT)
        return replace(body, arithmetic=arithmetic, prepares=table.get("prepare", bool, True))
    return body


def _rewrite(table: Table) -> RewriteSpec:
    table.allow(["use", "count"])
    if table.get("count", int, 0) < 0:
        raise table.error("count", "`count` is negative", "give the number of statements that must match")
    return RewriteSpec(table, table.choice("use", REWRITES), table.optional("count", int))


def _stage(table: Table) -> StageSpec:
    table.allow(["name", "phase", "line", "registers", "type"])
    name = table.require("name", str)
    if not IDENTIFIER.fullmatch(name):
        raise table.error("name", f"the stage name {name!r:.60} is not an identifier", "use letters, digits and `_`")
    registers = read_registers(table, "registers") or ()
    if (_one_of(table, ["phase", "line"]) == "line") != bool(registers):
        raise table.error(None, "a stage has a `phase`, or a `line` with `registers`")
    if "type" in table and not registers:
        raise table.error("type", "a phase's stage has the type of its mma", "remove `type`")
    type_name = table.choice("type", STAGE_TYPES) if "type" in table else None
    return StageSpec(table, name, table.optional("phase", int), table.optional("line", int), registers, type_name)


def _probe(table: Table) -> ProbeSpec:
    table.allow(["param", "pointer", "offset", "size"])
    numbers = {key: table.get(key, int, 0) for key in ("param", "pointer")}
    numbers |= {key: table.require(key, int) for key in ("offset", "size")}
    for key, number in numbers.items():
        if number < 0:
            raise table.error(key, f"`{key}` is {number}", "it cannot be negative")
    return ProbeSpec(table, **numbers)


def _one_of(table: Table, keys: list[str], *, default: str | None = None, absent: Sequence[str] = ()) -> str:
    given = [key for key in keys if key in table and key not in absent]
    if len(given) > 1:
        raise table.error(given[1], f"`{given[0]}` and `{given[1]}` exclude each other", "keep one")
    if given or default:
        return given[0] if given else str(default)
    raise table.error(None, f"{table.title} needs one of " + ", ".join(f"`{key}`" for key in keys))


def _bounds(table: Table, key: str) -> tuple[int, int] | None:
    if key not in table:
        return None
    bounds = table.list_of(key, int)
    if len(bounds) != 2 or not 1 <= bounds[0] <= bounds[1]:
        raise table.error(key, f"`{key}` must be [first, last], counted from 1", "both ends are included")
    return bounds[0], bounds[1]


def _defines(table: Table) -> dict[str, str]:
    for name, value in table.values.items():
        if not IDENTIFIER.fullmatch(name) or isinstance(value, dict | list) or not str(value).isprintable():
            raise table.error(name, "a define is an identifier with a number, a boolean or one line of text")
    return {name: str(int(value) if isinstance(value, bool) else value) for name, value in table.values.items()}


def _block(kernel: Table) -> tuple[int, int, int] | None:
    written = kernel.values.get("block", "any")
    if isinstance(written, list):
        return kernel.extent("block", limits.BLOCK_THREADS)
    if str(written).strip().lower() != "any":
        raise kernel.error("block", f"`block` is {written!r:.60}", 'write `block = [x, y, z]`, or "any"')
    return None


def _max_threads(kernel: Table) -> int | None:
    threads = kernel.optional("max_threads", int)
    if threads is not None and not 1 <= threads <= limits.BLOCK_THREADS.most:
        raise kernel.error("max_threads", f"a block has 1 to {limits.BLOCK_THREADS.most} threads")
    return threads


def _path(table: Table, key: str) -> Path | None:
    return table.path(table.require(key, str)) if key in table else None


def _require_distinct(parts: Sequence[CutSpec | StageSpec]) -> None:
    seen = set()
    for part in parts:
        if part.name.lower() in seen:  # they name files, and Windows ignores case
            raise part.table.error("name", f"the name `{part.name}` is used twice", "give each its own")
        seen.add(part.name.lower())
