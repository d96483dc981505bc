"""Which functions a launch can reach, and which of their calls are recursive."""

from splicer.ptx import AddressItem, Function, Instruction, Module, Symbol, initial_values


def callee_of(function: Function, call: Instruction) -> Function | None:
    """None for a call through a pointer."""
    name = next((atom.name for atom in call.atoms if type(atom) is Symbol), "")
    return function.module.functions.get(name)


def function_address(module: Module, name: str) -> int:
    """A function's address is its number, from 1, so that a call through a pointer is an indexed branch."""
    return 1 + list(module.functions).index(name)


class CallGraph:
    def __init__(self, entry: Function) -> None:
        self._callees: dict[Function, list[Function]] = {}
        self.pointed_to: list[Function] = []  # what a call through a pointer may go to
        self.functions = [entry]
        for function in self.functions:  # which grows
            calls = (item for item in function.body.instructions if item.shape.form.opcode == "call")
            callees = dict.fromkeys(callee_of(function, call) for call in calls)
            if None in callees:
                self.pointed_to = self.pointed_to or _with_address_taken(entry)
                callees.update(dict.fromkeys(self.pointed_to))
            self._callees[function] = [callee for callee in callees if callee and _can_run(callee)]
            self.functions += [callee for callee in self._callees[function] if callee not in self.functions]

    def leads_back(self, callee: Function, caller: Function) -> bool:
        reached = [callee]
        for function in reached:
            reached += [other for other in self._callees[function] if other not in reached]
        return caller in reached

    @property
    def has_recursion(self) -> bool:
        for caller, callees in self._callees.items():
            if any(self.leads_back(callee, caller) for callee in callees):
                return True
        return False


def _can_run(function: Function) -> bool:
    return function.body_span is not None and not function.is_entry


def _with_address_taken(entry: Function) -> list[Function]:
    module = entry.module
    defined = [function for function in module.functions.values() if _can_run(function)]
    names: set[str] = set()
    for function in (entry, *defined):
        for instruction in function.body.instructions:
            if instruction.shape.form.opcode != "call":
                names.update(atom.name for atom in instruction.atoms if type(atom) is Symbol)
    for variable in module.variables.values():
        names.update(str(item.place.base) for item in initial_values(variable) if isinstance(item, AddressItem))
    return [function for function in defined if function.name in names]
