"""The functions that code can come to run."""

from collections.abc import Iterable, Iterator
from itertools import chain

from splicer.ptx import Function, Instruction, Module, Symbol


def called_functions(module: Module, instructions: Iterable[Instruction]) -> list[Function]:
    """Every defined function that the instructions name, directly or through others, callees before their callers."""
    found: list[Function] = []
    seen: set[Function] = set()
    stack: list[tuple[Function | None, Iterator[Function]]] = [(None, iter(named_functions(module, instructions)))]
    while stack:
        function = next((each for each in stack[-1][1] if each not in seen), None)
        if function:
            seen.add(function)
            stack.append((function, iter(named_functions(module, function.body.instructions))))
        elif finished := stack.pop()[0]:
            found.append(finished)
    return found


def named_functions(module: Module, instructions: Iterable[Instruction]) -> list[Function]:
    if len(module.functions) == 1:
        return []
    atoms = chain.from_iterable(instruction.atoms for instruction in instructions)
    names = dict.fromkeys(atom.name for atom in atoms if type(atom) is Symbol)
    return [function for name in names if (function := module.functions.get(name)) and function.body_span]
