"""What keeps the package readable as a whole: one meaning to a name, and imports that run one way."""

import ast
import re
from collections import defaultdict
from graphlib import TopologicalSorter

import grimp

from tests.helpers import ROOT

TYPE_NAME = re.compile(r"_?[A-Z]\w*[a-z]\w*")  # neither a CONSTANT nor a type variable's letter


def type_names(text):
    """A module's classes and aliases. A leading underscore does not make a name another."""
    module = ast.parse(text)
    names = [node.name for node in ast.walk(module) if isinstance(node, ast.ClassDef)]
    for statement in module.body:
        match statement:
            case ast.Assign(value=ast.Call(func=ast.Name("_record"))):
                pass  # the mirror of a struct in the executor's C, whose name it keeps
            case ast.Assign(targets=[ast.Name(name)]) | ast.AnnAssign(target=ast.Name(name)):
                if TYPE_NAME.fullmatch(name):
                    names.append(name)
    return [name.lstrip("_") for name in names]


def test_classes_and_aliases_are_both_seen():
    assert type_names("class _Row: ...\nRow = list[int]\nROWS = 3\nT = TypeVar('T')") == ["Row", "Row"]


def test_no_type_name_is_defined_twice():
    homes = defaultdict(list)
    for path in (ROOT / "splicer").rglob("*.py"):
        for name in type_names(path.read_text(encoding="utf-8")):
            homes[name].append(path.relative_to(ROOT).as_posix())
    assert "Register" in homes
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}


def test_no_circle_runs_through_a_packages_own_module():
    """The import linter compares siblings, and so misses a circle between an `__init__.py` and a module below it."""
    graph = grimp.build_graph("splicer", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "splicer.ptx.body" in TopologicalSorter(imports).static_order()
