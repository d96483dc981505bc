"""Edits to printed LLVM IR that make an amdgcn module an NVPTX one with the same meaning.

llvmlite can read and print IR but not change it, so these work on text. LLVM's printer has one spelling for each
construct and puts each instruction on its own line, and the result goes through LLVM's parser and verifier.
"""

import re
from collections.abc import Collection, Iterator

SHIM = "shim."
# LLVM's instruction selection takes more than linear time in a block's length, and bodies are mostly one block.
BLOCK_LENGTH = 128

_NAME = r'(?:[-\w$.]+|"[^"]*")'
_VALUE = rf"%{_NAME}"
_FAST_MATH = r"(?: (?:fast|reassoc|nnan|ninf|nsz|arcp|contract|afn)\b)+"
_CALL = r"(?:tail |musttail |notail )?call"
_SCOPES = {"agent": "device", "workgroup": "block", "wavefront": "block", "singlethread": "singlethread", "": ""}
_RECORD_BYTES = 72  # room for either record of workgroup.h
_SUFFIXES = {
    "half": "f16",
    "float": "f32",
    "double": "f64",
    "<2 x half>": "v2f16",
    "i16": "i16",
    "i32": "i32",
    "i64": "i64",
}


def for_nvptx(text: str, shims: Collection[str]) -> str:
    for edit in (_drop_target, _drop_hints, _constant_to_generic, _kernels, _scopes, _strict_floats, _wrap_shifts):
        text = edit(text)
    text = _call_shims(text, shims)
    return re.sub(r"(?ms)^(define [^\n]*\{\n)(.*?)(?=^\}$)", lambda f: f[1] + _split_blocks(_stack(f[2])), text)


def callees(text: str) -> Iterator[str]:
    """Every function that an instruction calls by name."""
    return (found[1].strip('"') for found in re.finditer(rf"(?m)^  [^@\n]*\bcall [^@\n]*@({_NAME})\(", text))


def foreign_operations(text: str) -> list[str]:
    """Instructions that NVPTX would translate to something else, or not at all."""
    found = {f'asm "{code}"' for code in re.findall(r'(?m)^  .*\bcall .* asm [\w ]*"([^"]*)"', text)}
    found.update(re.findall(r"(?m)^  \S+ = (frem) ", text))
    found.update(re.findall(r"\bptr (addrspace\((?![135]\))\d+\))", text))
    return sorted(found)


def has_fast_math(text: str) -> bool:
    return bool(re.search(r"(?m)^  .* (?:fast|reassoc|arcp|contract|afn) |^declare .*@llvm\.fmuladd\.", text))


def _drop_target(text: str) -> str:
    text = re.sub(
        r"(?m)^(?:target (?:triple|datalayout) |\$\S+ = comdat |@llvm\.(?:compiler\.)?used |@__hip_cuid_).*\n", "", text
    )
    text = re.sub(r"(?m)^!llvm\.module\.flags .*\n", "", text)
    text = re.sub(r"(?m)^((?:@|define ).*?),? comdat(?:\(\S+\))?", r"\1", text)
    # Without `alwaysinline`, a kernel's helpers are compiled once; they mean the same either way.
    dropped = r' (?:"(?:target-|amdgpu-)[\w-]+"(?:="[^"]*")?|optnone\b|alwaysinline\b)'
    text = re.sub(r"(?m)^attributes #\d+ = \{.*", lambda group: re.sub(dropped, "", group[0]), text)
    text = re.sub(r"(?m)^(attributes #\d+ = )\{ \}", r'\1{ "retargeted" }', text)
    text = re.sub(r"(?m)^(@\S+ = )(?:weak|linkonce)(?:_odr)? ", r"\1", text)
    # Clang names the code object version through a constant that the device libraries would define.
    return re.sub(r"(?m)^(@__oclc_ABI_version = ).*", r"\1internal addrspace(4) constant i32 500", text)


def _drop_hints(text: str) -> str:
    """Remove what only steers an optimiser: lifetimes, assumptions, fences and empty inline assembly."""
    hints = r"llvm\.(?:lifetime\.|assume\b|experimental\.noalias\.|invariant\.end|prefetch)"
    text = re.sub(rf"(?m)^  {_CALL} void (?:@{hints}|asm [\w ]*\"\",).*\n", "", text)
    identity = r'(?:@llvm\.arithmetic\.fence\.\w+|asm [\w ]*"", "=[vs],0(?:,~[^"]*)?")'
    return re.sub(rf"(?m)= {_CALL} [^@\n]*? {identity}\((.*?)(?: noundef)?( \S+)\)[^()\n]*$", r"= freeze \1\2", text)


def _constant_to_generic(text: str) -> str:
    """AMD's constant space is part of the flat one, and holds kernel arguments. NVIDIA's is neither."""
    text = re.sub(
        r"(?m)^(define .*\bamdgpu_kernel .*)$",
        lambda line: re.sub(r"\bbyref\(", '"nvvm.grid_constant" byval(', line[0]),
        text,
    )
    text = text.replace(" addrspace(4)", "")
    text = re.sub(r"@llvm\.[\w.]+", lambda name: re.sub(r"\.p4\b", ".p0", name[0]), text)
    text = re.sub(r"(?m)= addrspacecast (ptr (?!addrspace).* to ptr)$", r"= bitcast \1", text)
    text = re.sub(rf"addrspacecast \(ptr (@{_NAME}|null) to ptr\)", r"\1", text)
    # Two intrinsics that differed only in this address space now have one name.
    seen: set[str] = set()

    def once(declaration: re.Match[str]) -> str:
        is_new = declaration[1] not in seen
        seen.add(declaration[1])
        return declaration[0] if is_new else ""

    return re.sub(r"(?m)^declare [^@\n]*@(llvm\.[\w.]+)\(.*\n", once, text)


def _kernels(text: str) -> str:
    return re.sub(r"(?m)^(define .*)\bamdgpu_kernel\b", r"\1ptx_kernel", text)


def _scopes(text: str) -> str:
    def renamed(found: re.Match[str]) -> str:
        scope = _SCOPES.get(found[1].removesuffix("one-as").removesuffix("-"), found[1])
        return f' syncscope("{scope}")' if scope else ""

    return re.sub(r' syncscope\("([^"]*)"\)', renamed, text)


def _strict_floats(text: str) -> str:
    """Each operation is rounded as written. AMD always fuses `llvm.fmuladd`, so that is an fma."""
    text = re.sub(rf"\b(fadd|fsub|fmul|fdiv|fneg|fcmp|fpext|fptrunc|call|select|phi){_FAST_MATH}", r"\1", text)
    for suffix in set(re.findall(r"@llvm\.fmuladd\.(\w+)\(", text)):
        if f"@llvm.fma.{suffix}(" in text:
            text = re.sub(rf"(?m)^declare .*@llvm\.fmuladd\.{suffix}\(.*\n", "", text)
    return text.replace("@llvm.fmuladd.", "@llvm.fma.")


def _wrap_shifts(text: str) -> str:
    """A shift past the width is undefined in IR. AMD wraps the amount; PTX would clamp it and hide the fault."""

    def wrapped(found: re.Match[str]) -> str:
        result, operation, bits, value, amount = found.groups()
        name = _derived("amount", result)
        return f"  {name} = and i{bits} {amount}, {int(bits) - 1}\n  {result} = {operation} i{bits} {value}, {name}"

    return re.sub(
        rf"(?m)^  ({_VALUE}) = (shl|lshr|ashr)(?: nuw| nsw| exact| disjoint)* i(16|32|64) ([^,\n]+), ({_VALUE})",
        wrapped,
        text,
    )


def _call_shims(text: str, shims: Collection[str]) -> str:
    undefined: set[str] = set()

    def unset_operand(found: re.Match[str]) -> str:
        # LLVM may fold `select c, x, poison` to x, which would fill the lanes that hardware leaves undefined.
        result, call, kind = found.groups()
        if kind not in _SUFFIXES:
            return found[0]
        undefined.add(kind)
        name = _derived("old", result)
        return f"  {name} = call {kind} @{SHIM}undefined.{_SUFFIXES[kind]}()\n  {result} = {call}{kind} {name}"

    keeps_old = r"@llvm\.amdgcn\.(?:update\.dpp|permlanex?16)\.\w+\("
    text = re.sub(rf"(?m)^  ({_VALUE}) = ([^@\n]*{keeps_old})([^,\n]*) (?:undef|poison)\b", unset_operand, text)
    text += "".join(f"declare {kind} @{SHIM}undefined.{_SUFFIXES[kind]}()\n" for kind in sorted(undefined))

    # A declaration is stripped to its types: `immarg` is for intrinsics only, and `memory(none)` is not true of a shim.
    replaced = set()

    def declared(found: re.Match[str]) -> str:
        result, name, parameters = found.groups()
        if name not in shims:
            return found[0]
        replaced.add(name)
        return f"declare {result}@{SHIM}{name}({parameters.replace(' immarg', '')})"

    text = re.sub(r"(?m)^declare ([^@\n]*)@([\w.]+)\((.*)\)[^()\n]*$", declared, text)
    text = re.sub(r"@([\w.]+)\(", lambda call: f"@{SHIM}{call[1]}(" if call[1] in replaced else call[0], text)
    return re.sub(rf"(?m)^(.*@{SHIM}llvm\.amdgcn\.(?:implicitarg|dispatch)\.ptr)\(\)", _lend_record, text)


def _lend_record(found: re.Match[str]) -> str:
    if found[1].startswith("declare"):
        return f"{found[1]}(ptr)"
    name = _derived("record", found[1].split()[0])
    call = re.sub(r" dereferenceable\(\d+\)|\btail ", " ", found[1])
    return f"  {name} = alloca [{_RECORD_BYTES} x i8], align 8\n{call}(ptr {name})"


def _stack(body: str) -> str:
    """NVPTX allocates in the generic space only. Records that shims borrow move to the entry, as fixed allocations."""

    def generic(found: re.Match[str]) -> str:
        name = _derived("generic", found[1])
        return f"  {name} = {found[2]}\n  {found[1]} = addrspacecast ptr {name} to ptr addrspace(5)"

    body = re.sub(rf"(?m)^  ({_VALUE}) = (alloca .*), addrspace\(5\).*$", generic, body)
    record = r'(?m)^  %"record\.[^"]*" = alloca .*\n'
    entry = re.match(rf"(?:{_NAME}:.*\n)?", body)
    assert entry
    return entry[0] + "".join(re.findall(record, body)) + re.sub(record, "", body[entry.end() :])


def _split_blocks(body: str) -> str:
    lines: list[str] = []
    last_pieces: dict[str | None, str] = {}  # by block; None is an entry block without a label
    labels: set[str] = set()
    label, length = None, 0
    for line in body.split("\n"):
        if found := re.match(rf"({_NAME}):", line):
            label, length = found[1], 0
            labels.add(found[1])
        elif " = alloca " in line or " = phi " in line:
            length = 0
        elif length >= BLOCK_LENGTH and line.startswith(("  %", "  store ")):
            piece = last_pieces[label] = f"piece.{len(lines)}"
            lines += [f"  br label %{piece}", f"{piece}:"]
            length = 0
        lines.append(line)
        length += 1

    def predecessor(found: re.Match[str]) -> str:
        return f", %{last_pieces.get(found[1] if found[1] in labels else None, found[1])} ]"

    return "\n".join(re.sub(rf", %({_NAME}) \]", predecessor, line) if " = phi " in line else line for line in lines)


def _derived(role: str, value: str) -> str:
    """A name for a new value that serves `value`."""
    return '%"{}.{}"'.format(role, value[1:].strip('"'))
