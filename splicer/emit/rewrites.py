"""The PTX that stands in for rewritten statements."""

import re
from collections.abc import Iterator
from itertools import groupby

from splicer.analysis.calls import called_functions
from splicer.plan import Plan
from splicer.plan.float_modes import modes_of_body
from splicer.plan.kernel_modes import KernelModes
from splicer.plan.rewrites import Call, Match
from splicer.plan.rewrites.stock import is_oddly_initialised
from splicer.ptx import Declaration, Edit, Function, Immediate, Instruction, Label, Module, initial_values
from splicer.ptx.syntax import without_comments
from splicer.support.templates import macros, render

# ZLUDA takes the alignment of what a pointer points to for the parameter's own.
_POINTER_ATTRIBUTES = re.compile(r"\s*\.ptr\b(?:\s*\.(?:const|global|local|shared)\b)?(?:\s*\.align\s+\w+)?\s*")
_PRAGMA = re.compile(r'\.pragma\s*"[^"]*"\s*;')
_DEFAULT_TEXTURE_MODE = re.compile(r",\s*texmode_unified\b")
_LINKAGE = re.compile(r"\.(?:visible|weak)\s")
_VARIABLE_LIST = re.compile(r"(?!\.reg\b)(?P<kind>(?:\s*\.\w+|\s+\d\w*)++)(?P<names>[^;=(),]*,[^;=()]*);")
_RUN_IN_A_LIST = re.compile(r"(?P<kind>\.reg(?:\s*\.\w+)++)\s*(?=[^;(){}]*<)(?P<names>[^;(){},]*,[^;(){}]*);")


def replacements(plan: Plan, modes: KernelModes) -> dict[Instruction, str]:
    texts = {}
    for rewrite in plan.rewrites:
        for match in rewrite.matches:
            texts[match.instruction] = _replacement(match, rewrite.spec.use, modes)
    return texts


def helper_declarations(plan: Plan) -> Iterator[Edit]:
    """Before the first function that calls any."""
    callers = []
    for rewrite in plan.rewrites:
        callers += [match.function for match in rewrite.matches if isinstance(match.replacement, Call)]
    at = min((function.span.start for function in callers), default=0)
    return (Edit(at, at, render("ptx/extern.ptx.j2", signature=helper.signature)) for helper in plan.helpers)


def rewrite_edits(plan: Plan, rewritten: dict[Instruction, str]) -> Iterator[Edit]:
    """For all but the statements that move into a PTX function with their cut."""
    moved: set[Instruction] = set()
    for cut in plan.cuts:
        if not cut.spec.body.is_native:
            moved.update(cut.range.instructions)
    return (Edit(old.start, old.end, text) for old, text in rewritten.items() if old not in moved)


def respelling_edits(plan: Plan) -> Iterator[Edit]:
    """For the directives outside cuts that stock ZLUDA cannot read, and the parameters that it misplaces."""
    kernel = plan.kernel
    header = kernel.function.header_span
    for found in _POINTER_ATTRIBUTES.finditer(header.text):
        yield Edit(header.start + found.start(), header.start + found.end(), " ")
    yield from _module_edits(kernel.module)
    yield from _variable_edits(kernel.module)
    for function in (kernel.function, *called_functions(kernel.module, kernel.body.instructions)):
        yield from _function_edits(function)
        for statement in function.body.statements:
            is_cut = function is kernel.function and any(statement.position in cut.range for cut in plan.cuts)
            if isinstance(statement, Declaration) and not is_cut:
                text = _with_variables_apart(with_runs_apart(statement.text))
                if text != statement.text:
                    yield Edit(statement.start, statement.end, text)


def _module_edits(module: Module) -> Iterator[Edit]:
    """Neither changes what the kernel computes."""
    for found in _DEFAULT_TEXTURE_MODE.finditer(module.source.text, 0, module.header_end):
        yield Edit(found.start(), found.end(), "")
    for pragma in module.pragmas:
        yield Edit(pragma.start, pragma.end, "")


def _function_edits(function: Function) -> Iterator[Edit]:
    """ZLUDA reads a pragma only inside a body, and needs a `ret` where control runs off its end."""
    header, body = function.header_span, function.body_span
    for found in _PRAGMA.finditer(header.text):
        yield Edit(header.start + found.start(), header.start + found.end(), "")
    if body is None:
        return
    if _runs_off_its_end(function):
        yield Edit(body.end, body.end, "ret; ")
    may_not_return = any(i.form.opcode == "trap" and not i.guard for i in function.body.instructions)
    if may_not_return and not function.is_entry:  # it crashes on a call to a function that reaches no `ret`
        yield Edit(body.start, body.start, str(macros("ptx/expansions.ptx.j2").idle_return()))


def _runs_off_its_end(function: Function) -> bool:
    for statement in reversed(function.body.statements):
        if isinstance(statement, Label):
            return True
        if isinstance(statement, Instruction):
            return bool(statement.guard) or statement.form.opcode not in ("ret", "exit", "trap", "bra", "brx")
    return True


def _variable_edits(module: Module) -> Iterator[Edit]:
    """A list is taken apart, and a variable with an odd initializer becomes a flat array of plain numbers."""
    for span, declared in groupby(module.variables.values(), key=lambda variable: variable.span):
        if not is_oddly_initialised(span.text):
            if (text := _with_variables_apart(span.text)) != span.text:
                yield Edit(span.start, span.end, text)
            continue
        values = {variable: initial_values(variable) for variable in declared}
        if all(isinstance(value, Immediate) for each in values.values() for value in each):
            linkage = "".join(_LINKAGE.findall(span.text))
            flat = (render("ptx/flat_variable.ptx.j2", linkage=linkage, variable=v, values=values[v]) for v in values)
            yield Edit(span.start, span.end, " ".join(text.strip() for text in flat))


def _with_variables_apart(declaration: str) -> str:
    """`.shared .b32 s[4], t[4];` as one declaration for each name."""
    found = _VARIABLE_LIST.fullmatch(without_comments(declaration))
    return _apart(found) if found else declaration


def with_runs_apart(ptx: str) -> str:
    """`.reg .b32 t<3>, x;` as one declaration for each name."""
    return _RUN_IN_A_LIST.sub(_apart, ptx)


def _apart(found: re.Match[str]) -> str:
    names = without_comments(found["names"]).split(",")
    return " ".join(f"{found['kind']} {name.strip()};" for name in names)


def _replacement(match: Match, use: str, modes: KernelModes) -> str:
    instruction = match.instruction
    new = match.replacement
    expansions = macros("ptx/expansions.ptx.j2")
    if isinstance(new, Call):
        requests = modes.requests(modes_of_body(new.helper))
        inner = expansions.call(new.helper.signature, new.inputs, new.outputs, requests)
    else:
        inner = getattr(expansions, new.macro)(**new.values)
    return str(expansions.scope(use, instruction, inner)).rstrip("\n")
