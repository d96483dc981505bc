"""Edits to printed LLVM IR that make an amdgcn module an NVPTX one with the same meaning.

llvmlite can read and print IR but not change it, so these work on text. LLVM's printer has one spelling for each
construct and puts each instruction on its own line, and the result goes through LLVM's parser and verifier.
"""

import re
from collections.abc import Callable, Collection, Iterator

SHIM = "shim."
# LLVM's instruction selection takes more than linear time in a block's length, and bodies are mostly one block.
BLOCK_LENGTH = 128

_NAME = r'(?:[-\w$.]+|"[^"]*")'
_VALUE = rf"%{_NAME}"
_FAST_MATH = ("fast", "reassoc", "arcp", "contract", "afn", "nnan", "ninf", "nsz")
_SCOPES = {"agent": "device", "workgroup": "block", "wavefront": "block"}
_FP16_OVFL = 1 | 23 << 6  # bit 23 of MODE, as s_setreg names it
_RECORD_BYTES = 72  # room for either record of workgroup.h
_SUFFIXES = {"half": "f16", "float": "f32", "double": "f64", "i16": "i16", "i32": "i32", "i64": "i64"}


class Listing:
    """Lines of IR. A pattern is tried only on those that hold a keyword, which is much faster."""

    def __init__(self, text: str) -> None:
        self.lines = text.split("\n")

    def edit(self, keyword: str, pattern: str, replacement: str | Callable[[re.Match[str]], str]) -> None:
        substitute = re.compile(pattern).sub
        self.lines = [substitute(replacement, line) if keyword in line else line for line in self.lines]

    def find(self, keyword: str, pattern: str) -> set[str]:
        findall = re.compile(pattern).findall
        found: set[str] = set()
        for line in self.lines:
            if keyword in line:
                found.update(findall(line))
        return found

    def __str__(self) -> str:
        return "\n".join(self.lines)


def for_nvptx(text: str, shims: Collection[str]) -> Listing:
    ir = Listing(text)
    for edit in (_drop_target, _drop_hints, _kernels, _constant_to_generic, _stack, _scopes, _floats, _shifts):
        edit(ir)
    _saturating_mode(ir)
    _unset_old_values(ir)
    _call_shims(ir, shims)
    _lend_records(ir)
    _declare_once(ir)
    return Listing("\n".join(_by_function(str(ir).split("\n"))))


def callees(ir: Listing) -> set[str]:
    """Every function that an instruction calls by name."""
    return {name.strip('"') for name in ir.find("call ", rf"^  [^@]*@({_NAME})\(")}


def foreign_operations(ir: Listing) -> list[str]:
    """Instructions that NVPTX would translate to something else, or not at all."""
    assembly = {f"asm {code}" for code in ir.find(" asm ", r'^  .* asm [\w ]*("[^"]*")')}
    spaces = ir.find("addrspace(", r"addrspace\((?![135]\))\d+\)")
    return sorted(assembly | spaces | ir.find("frem", r"= (frem) "))


def has_fast_math(text: str) -> bool:
    """Whether the code generator may fuse, reorder or approximate. Promises about NaN or -0 allow none."""
    flags = [f" {flag} " for flag in _FAST_MATH[:5]]
    return any(mark in text for mark in (*flags, "@llvm.fmuladd.", "!fpmath "))


def _drop_target(ir: Listing) -> None:
    dropped = ("target ", "$", "@llvm.used ", "@llvm.compiler.used ", "@__hip_cuid_", "!llvm.module.flags ")
    ir.lines = [line for line in ir.lines if not line.startswith(dropped)]
    ir.edit(" comdat", r",? comdat(?:\(\S+\))?(?=[ ,]|$)", "")
    # Without `alwaysinline`, a kernel's helpers are compiled once; they mean the same either way.
    ir.edit("attributes #", r' (?:"(?:target-|amdgpu-)[\w-]+"(?:="[^"]*")?|optnone\b|alwaysinline\b)', "")
    ir.edit("attributes #", r"\{ \}", '{ "retargeted" }')
    # Clang names the code object version through a constant that the device libraries would define.
    ir.edit("@__oclc_ABI_version =", r"= .*", "= internal constant i32 500")


def _drop_hints(ir: Listing) -> None:
    """Remove what only steers an optimiser: lifetimes, assumptions, arithmetic fences and empty inline assembly."""
    ir.edit(" void @llvm.", r"^  .*@llvm\.(?:lifetime\.|assume\(|experimental\.noalias\.|prefetch).*", "")
    ir.edit(" void asm ", r'^  .* asm [\w ]*"",.*', "")
    operand = r"\((.*?)(?: noundef)?( \S+)\)[^()]*$"
    ir.edit("@llvm.arithmetic.fence.", rf"= [^@]*@[\w.]+{operand}", r"= freeze \1\2")
    ir.edit(" asm ", rf'= .* asm [\w ]*"", "=[vs],0(?:,~[^"]*)?"{operand}', r"= freeze \1\2")


def _kernels(ir: Listing) -> None:
    """`grid_constant` lets a kernel take a parameter's address without copying it, as on AMD."""
    ir.edit(" amdgpu_kernel ", r" byref\(", ' "nvvm.grid_constant" byval(')
    ir.edit(" amdgpu_kernel ", r" amdgpu_kernel ", " ptx_kernel ")


def _constant_to_generic(ir: Listing) -> None:
    """AMD's constant space is part of the flat one, and holds kernel arguments. NVIDIA's is neither."""
    ir.edit(" addrspace(4)", r" addrspace\(4\)", "")
    ir.edit(".p4", r"@llvm\.[\w.]+", lambda name: re.sub(r"\.p4\b", ".p0", name[0]))
    ir.edit("addrspacecast", rf"addrspacecast \(ptr (@{_NAME}|null) to ptr\)", r"\1")
    ir.edit("addrspacecast", r"= addrspacecast (ptr (?!addrspace).* to ptr)$", r"= bitcast \1")


def _stack(ir: Listing) -> None:
    """NVPTX allocates in the generic space only."""

    def generic(found: re.Match[str]) -> str:
        name = _derived("generic", found[1])
        return f"  {name} = {found[2]}\n  {found[1]} = addrspacecast ptr {name} to ptr addrspace(5)"

    ir.edit(" = alloca ", rf"^  ({_VALUE}) = (alloca .*), addrspace\(5\).*", generic)


def _scopes(ir: Listing) -> None:
    def renamed(found: re.Match[str]) -> str:
        scope = found[1].removesuffix("one-as").removesuffix("-")
        return f' syncscope("{_SCOPES.get(scope, scope)}")' if scope else ""

    ir.edit("  fence ", r'^  fence syncscope\("(?:wavefront|singlethread).*', f"  call void @{SHIM}wave.fence()")
    ir.lines.append(f"declare void @{SHIM}wave.fence()")
    ir.edit(" syncscope(", r' syncscope\("([^"]*)"\)', renamed)


def _floats(ir: Listing) -> None:
    """Each operation is rounded as written. AMD always fuses `llvm.fmuladd`, so that is an fma."""
    for flag in _FAST_MATH:
        ir.edit(f" {flag} ", rf"^(  .*?) {flag} ", r"\1 ")
    ir.edit("@llvm.fmuladd.", r"@llvm\.fmuladd\.", "@llvm.fma.")


def _shifts(ir: Listing) -> None:
    """A shift past the width is undefined in IR. AMD wraps the amount; PTX would clamp it and hide the fault."""

    def wrapped(found: re.Match[str]) -> str:
        result, operation, bits, value, amount = found.groups()
        name = _derived("amount", result)
        return f"  {name} = and i{bits} {amount}, {int(bits) - 1}\n  {result} = {operation} i{bits} {value}, {name}"

    for shift in ("shl", "lshr", "ashr"):
        ir.edit(
            f" {shift} ", rf"^  ({_VALUE}) = ({shift})(?: nuw| nsw| exact)* i(16|32|64) ([^,]+), ({_VALUE})", wrapped
        )


def _saturating_mode(ir: Listing) -> None:
    """A body that sets FP16_OVFL does so first, and for good, so all conversions to e4m3 are taken to saturate.

    That the bit also keeps f16 arithmetic from overflowing shows only in machine code.
    """
    setting = rf"^  .*@llvm\.amdgcn\.s\.setreg\(i32 {_FP16_OVFL}, i32 1\).*"
    if ir.find("s.setreg", setting):
        ir.edit("s.setreg", setting, "")
        ir.edit("cvt.pk.fp8.f32", r"@llvm\.amdgcn\.cvt\.pk\.fp8\.f32\(", "@saturating.cvt.pk.fp8.f32(")


def _unset_old_values(ir: Listing) -> None:
    """LLVM may fold `select c, x, poison` to x, which would fill the lanes that hardware leaves undefined."""

    def unset(found: re.Match[str]) -> str:
        result, call, kind = found.groups()
        name = _derived("old", result)
        return f"  {name} = call {kind} @{SHIM}undefined.{_SUFFIXES[kind]}()\n  {result} = {call}{kind} {name}"

    keeps_old = r"@llvm\.amdgcn\.(?:update\.dpp|permlanex?16)\.\w+\("
    ir.edit("@llvm.amdgcn.", rf"^  ({_VALUE}) = ([^@]*{keeps_old})({'|'.join(_SUFFIXES)}) (?:undef|poison)\b", unset)
    ir.lines = str(ir).split("\n")
    ir.lines += (f"declare {kind} @{SHIM}undefined.{suffix}()" for kind, suffix in _SUFFIXES.items())


def _call_shims(ir: Listing, shims: Collection[str]) -> None:
    replaced = ir.find("declare ", r"^declare [^@]*@([\w.]+)\(") & set(shims)
    ir.edit("@", r"@([\w.]+)\(", lambda call: f"@{SHIM}{call[1]}(" if call[1] in replaced else call[0])
    ir.edit(" immarg", rf"@{SHIM}.*", lambda declaration: declaration[0].replace(" immarg", ""))


def _lend_records(ir: Listing) -> None:
    """The shims that return a pointer to the launch's sizes get room for them on the caller's stack."""

    def lent(found: re.Match[str]) -> str:
        if found[1].startswith("declare"):
            return f"{found[1]}(ptr)"
        name = _derived("record", found[1].split()[0])
        call = re.sub(r" dereferenceable\(\d+\)| tail\b", "", found[1])
        return f"  {name} = alloca [{_RECORD_BYTES} x i8], align 8\n{call}(ptr {name})"

    ir.edit(".ptr()", rf"^(.*@{SHIM}llvm\.amdgcn\.(?:implicitarg|dispatch)\.ptr)\(\).*", lent)


def _declare_once(ir: Listing) -> None:
    """Renaming can give two intrinsics one name."""
    seen: set[str] = set()

    def once(declaration: re.Match[str]) -> str:
        is_new = declaration[1] not in seen
        seen.add(declaration[1])
        return declaration[0] if is_new else ""

    ir.edit("declare ", r"^declare [^@]*@(llvm\.[\w.]+)\(.*", once)


def _by_function(lines: list[str]) -> Iterator[str]:
    remaining = iter(lines)
    for line in remaining:
        yield line
        if line.startswith("define "):
            yield from _split_blocks(_records_first(list(iter(remaining.__next__, "}"))))
            yield "}"


def _records_first(body: list[str]) -> list[str]:
    """An allocation outside the entry block would be a dynamic one."""
    label = 0 if body[0].startswith(" ") else 1
    return body[:label] + sorted(body[label:], key=lambda line: not line.startswith('  %"record.'))


def _split_blocks(body: list[str]) -> list[str]:
    lines: list[str] = []
    last_pieces: dict[str | None, str] = {}  # by block; None is an entry block without a label
    labels: set[str] = set()
    label = None
    length = 0
    for line in body:
        if not line.startswith(" ") and (found := re.match(rf"({_NAME}):", line)):
            label = found[1]
            length = 0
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

    return [re.sub(rf", %({_NAME}) \]", predecessor, line) if " = phi " in line else line for line in lines]


def _derived(role: str, value: str) -> str:
    """A name for a new value that serves `value`."""
    return '%"{}.{}"'.format(role, value[1:].strip('"'))
