"""PTX as a model with spans: parsing, the table of instructions, and edits."""

from splicer.ptx.body import Body
from splicer.ptx.declarations import AddressItem, initial_values
from splicer.ptx.edits import Edit, apply_edits
from splicer.ptx.isa import Effect, Form, form_of
from splicer.ptx.module import Function, Module
from splicer.ptx.operands import (
    Address,
    Arguments,
    Immediate,
    Indexed,
    Modified,
    Offset,
    Operand,
    Pair,
    Register,
    Sink,
    Special,
    Symbol,
    Target,
    Variable,
    Vector,
    elements,
)
from splicer.ptx.parser import parse_module, read_module
from splicer.ptx.statements import Declaration, Directive, Instruction, Label, ScopeClose, ScopeOpen, Statement
from splicer.ptx.types import TYPE_BITS, is_float, is_integer, is_signed

__all__ = [
    "TYPE_BITS",
    "Address",
    "AddressItem",
    "Arguments",
    "Body",
    "Declaration",
    "Directive",
    "Edit",
    "Effect",
    "Form",
    "Function",
    "Immediate",
    "Indexed",
    "Instruction",
    "Label",
    "Modified",
    "Module",
    "Offset",
    "Operand",
    "Pair",
    "Register",
    "ScopeClose",
    "ScopeOpen",
    "Sink",
    "Special",
    "Statement",
    "Symbol",
    "Target",
    "Variable",
    "Vector",
    "apply_edits",
    "elements",
    "form_of",
    "initial_values",
    "is_float",
    "is_integer",
    "is_signed",
    "parse_module",
    "read_module",
]
