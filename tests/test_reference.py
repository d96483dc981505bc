"""The reference names every command, flag, environment variable and diagnostic code, and no others."""

import ast
import re
from functools import cache

import pytest
import typer.main

from splicer.cli import app
from splicer.oracle.payload import FLAWS
from tests.helpers import ROOT

PROGRAM = typer.main.get_command(app)
FLAG = r"(?<![\w-])(?:--[a-z][\w-]*|-[A-Za-z]\b)"

# Variables that the source names only to hand them to a tool or a library.
HANDED_ON = {
    "CLANG_NO_DEFAULT_CONFIG", "MALLOC_ARENA_MAX", "OPENBLAS_NUM_THREADS", "PATH", "PYTHONPATH", "SYSTEMROOT", "TEMP",
    "TMP", "TMPDIR",
}  # fmt: skip
READ_BY_LIBRARIES = {"NO_COLOR"}

# What fills the gap in each code that the source builds with an f-string. `different-{}` is read from the source.
FILLINGS = {
    "payload-{}": list(FLAWS),
    "missing-{}": ["live-in", "live-out"],
    "unneeded-{}": ["live-in", "live-out"],
    "{}s-permuted": ["row", "column", "lane", "word"],
    "one-{}": ["block", "warp", "lane", "row", "column"],
}


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def section(heading):
    return page("commands.md").partition(f"\n## {heading}\n")[2].partition("\n## ")[0]


def first_cells(text):
    """For each row of a table, what its first cell quotes."""
    return [re.findall(r"`([^`]+)`", cell) for cell in re.findall(r"(?m)^\| (`.*?) \|", text)]


def flags_of(command):
    """Each flag as the set of its spellings."""
    return [{*p.opts, *p.secondary_opts} for p in command.params if p.param_type_name == "option"]


@cache
def nodes(*kinds):
    if kinds:
        return [node for node in nodes() if isinstance(node, kinds)]
    trees = [ast.parse(path.read_bytes()) for path in (ROOT / "splicer").rglob("*.py")]
    return [node for tree in trees for node in ast.walk(tree)]


@cache
def assigned():
    values = {}
    for node in nodes(ast.Assign, ast.AnnAssign):
        target = node.targets[0] if isinstance(node, ast.Assign) else node.target
        if isinstance(target, ast.Name) and node.value:
            values.setdefault(target.id, []).append(node.value)
    return values


def strings(node):
    """The texts that an expression can be, with `{}` for each gap of an f-string."""
    match node:
        case ast.Constant(value=str(text)):
            return [text]
        case ast.JoinedStr(values=parts):
            return ["".join(part.value if isinstance(part, ast.Constant) else "{}" for part in parts)]
        case ast.IfExp():
            return strings(node.body) + strings(node.orelse)
        case ast.Name(id=name) if name.isupper():
            return [text for value in assigned().get(name, []) for text in strings(value)]
    return []


def first_arguments(*functions):
    calls = [call for call in nodes(ast.Call) if call.args]
    return [call.args[0] for call in calls if getattr(call.func, "attr", getattr(call.func, "id", "")) in functions]


def values_of_locals(places):
    """What is assigned to each of `places` that is a variable, in the function that holds it."""
    variables = {place for place in places if isinstance(place, ast.Name)}
    values = []
    for function in nodes(ast.FunctionDef):
        inside = list(ast.walk(function))
        names = {variable.id for variable in variables.intersection(inside)}
        assignments = [node for node in inside if isinstance(node, ast.Assign)]
        values += [node.value for node in assignments if getattr(node.targets[0], "id", "") in names]
    return values


def codes_in_source():
    takers = ["Diagnostic", "Cause"]
    for function in nodes(ast.FunctionDef):
        parameters = [ast.unparse(argument) for argument in function.args.args if argument.arg != "self"]
        if parameters[:1] == ["code: str"]:
            takers.append(function.name)
    places = first_arguments(*takers) + assigned()["default_code"]
    places += [keyword.value for keyword in nodes(ast.keyword) if keyword.arg == "code"]
    for table in assigned()["_FAULTS"] + assigned()["_WARNINGS"]:  # the executor's
        places += [row.elts[0] for row in table.values]
    places += values_of_locals(places)

    kinds = [kind for place in first_arguments("Difference", "StageDifference") for kind in strings(place)]
    fillings = {**FILLINGS, "different-{}": kinds}
    codes = set()
    for text in {text for place in places for text in strings(place)}:
        assert "{}" not in text or text in fillings, f"say in FILLINGS what `{text}` can be"
        codes.update(text.format(filling) for filling in fillings.get(text, [""]))
    return codes


def variables_in_source():
    places = [keyword.value for keyword in nodes(ast.keyword) if keyword.arg == "envvar"]
    for call in nodes(ast.Call):
        if getattr(call.func, "attr", "") in ("get", "getenv") and ast.unparse(call.func).startswith("os."):
            places.append(call.args[0])
    places += [node.slice for node in nodes(ast.Subscript) if getattr(node.value, "attr", "") == "environ"]
    for name, values in assigned().items():
        if name.endswith("VARIABLES"):
            places += [node for value in values for node in ast.walk(value)]
    return {text for place in places for text in strings(place) if re.fullmatch(r"[A-Z][A-Z0-9_]+", text)}


def test_each_command_has_a_section():
    assert set(re.findall(r"(?m)^## ([a-z-]+)$", page("commands.md"))) == set(PROGRAM.commands)


@pytest.mark.parametrize("name", PROGRAM.commands)
def test_a_usage_line_has_its_commands_flags_and_no_others(name):
    usage = set(re.findall(FLAG, section(name).lstrip("\n").partition("\n\n")[0])) | {"--json"}
    flags = flags_of(PROGRAM.commands[name])
    assert [spellings for spellings in flags if not spellings & usage] == []
    assert usage - set().union(*flags) == set()


def test_every_spelling_of_a_flag_is_named_and_every_row_is_a_flag():
    spellings = {"--help"}
    for command in (PROGRAM, *PROGRAM.commands.values()):
        spellings.update(*flags_of(command))
    assert spellings - set(re.findall(FLAG, page("commands.md"))) == set()
    rows = {quoted.split()[0] for row in first_cells(page("commands.md")) for quoted in row if quoted.startswith("-")}
    assert rows - spellings == set()


def test_the_environment_table_has_the_variables_that_are_read():
    listed = {name for row in first_cells(section("Environment")) for name in row}
    assert listed == (variables_in_source() - HANDED_ON) | READ_BY_LIBRARIES


def test_the_diagnostics_table_has_the_codes_that_can_be_given():
    assert {code for row in first_cells(page("diagnostics.md")) for code in row} == codes_in_source()


def test_the_diagnostics_table_is_in_order_and_has_each_code_once():
    rows = first_cells(page("diagnostics.md"))
    assert rows == sorted(rows)
    codes = [code for row in rows for code in row]
    assert len(codes) == len(set(codes))


def test_pages_that_the_source_names_exist():
    for folder in ("splicer", "templates", "recipes", "extracted/samples", "benchmarks"):
        for path in (ROOT / folder).rglob("*"):
            if path.is_file() and path.suffix != ".pyc":
                for named in re.findall(rb"docs/[\w/-]+\.md", path.read_bytes()):
                    assert (ROOT / named.decode()).is_file(), path
