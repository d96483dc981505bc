"""How many machine instructions a kernel executes, without an AMD GPU.

The optimised IR goes two ways. AMD's code generator says which instructions each of its basic blocks becomes. The CPU
executor runs it with a marker in every block, and says how many waves entered each.
"""

import re
from collections import Counter
from dataclasses import dataclass, field

from splicer.launch import Launch
from splicer.ptx import Immediate, Module, parse_module
from splicer.retarget import retarget
from splicer.run import Options
from splicer.run.served import execute_served
from splicer.support.gpus import Gpu
from splicer.support.source import Source
from splicer.toolchain import llvm_jobs
from splicer.toolchain.codegen import MachineCode
from splicer.toolchain.process import isolated

_MARK = 0x5EED0000  # plus a block's number
_LABEL = re.compile(r"(?:; %bb\.\d+|(\.LBB\d+_\d+)):\s*(?:; %(?:block(\d+)$)?)?")


@dataclass
class MachineBlock:
    label: str | None
    origin: int | None  # the IR block that it came from; None for one that the code generator added
    mix: Counter[str] = field(default_factory=Counter)
    targets: set[str] = field(default_factory=set)
    falls_through: bool = True


def executed_mix(code: MachineCode, gpu: Gpu, launch: Launch, block: int) -> Counter[str]:
    """By mnemonic, summed over the waves of one block of the launch. A prep kernel runs, and is not counted."""
    assembly, marked = isolated(_both_ways, code.kernel_ir, code.bitcodes, gpu.name)
    module = parse_module(Source(retarget(marked).ptx, "marked.ptx"))
    outcome = execute_served(module, launch, Options(blocks=[block], count_statements=True))
    counts = {name: ran for name, ran in outcome.statement_counts.items() if name != f"{launch.entry}_prep"}
    return weighted(machine_blocks(assembly), _entries(module, counts))


def machine_blocks(assembly: str) -> list[MachineBlock]:
    blocks: list[MachineBlock] = []
    for line in assembly.partition(".amdgpu_metadata")[0].splitlines():
        if label := _LABEL.match(line):
            blocks.append(MachineBlock(label[1], int(label[2]) if label[2] else None))
        elif instruction := re.match(r"\t([a-z]\w+)", line):
            blocks[-1].mix[instruction[1]] += 1
            blocks[-1].targets.update(re.findall(r"\.LBB\d+_\d+", line))
            blocks[-1].falls_through &= not instruction[1].startswith(("s_branch", "s_endpgm", "s_setpc"))
    return blocks


def weighted(blocks: list[MachineBlock], entries: Counter[int]) -> Counter[str]:
    """An added block, which only moves masks or registers, runs as often as the busiest one that leads to it."""
    runs: list[int] = []
    for index, block in enumerate(blocks):
        leading = (
            runs[earlier]
            for earlier, other in enumerate(blocks[:index])
            if block.label in other.targets or (earlier == index - 1 and other.falls_through)
        )
        runs.append(max(leading, default=0) if block.origin is None else entries[block.origin])
    total: Counter[str] = Counter()
    for block, times in zip(blocks, runs, strict=True):
        total.update({mnemonic: count * times for mnemonic, count in block.mix.items() if times})
    return total


def _entries(module: Module, statement_counts: dict) -> Counter[int]:
    entries: Counter[int] = Counter()
    for name, counts in statement_counts.items():
        for instruction in module.functions[name].body.instructions:
            if "volatile" in instruction.form and isinstance(mark := instruction.operands[1], Immediate):
                entries[mark.value - _MARK] += int(counts[instruction.position])
    return entries


def _both_ways(kernel_ir: str, bitcodes: tuple[bytes, ...], gpu_name: str) -> tuple[str, bytes]:
    import llvmlite.binding as llvm

    machine, module = llvm_jobs.optimise(kernel_ir, bitcodes, gpu_name)
    for number, block in enumerate(block for function in module.functions for block in function.blocks):
        block.name = f"block{number}"
    marked = llvm.parse_assembly(_with_markers(_without_image_unit(str(module))))
    machine.set_asm_verbosity(True)
    return str(machine.emit_assembly(module)), marked.as_bitcode()


def _with_markers(ir: str) -> str:
    def marked(start: re.Match[str]) -> str:
        return f"{start[0]}  store volatile i32 {_MARK + int(start[1])}, ptr addrspace(1) @marker\n"

    marker = "@marker = addrspace(1) global i32 0\n"
    return re.sub(r"^block(\d+):.*\n(?:  \S+ = phi .*\n)*", marked, ir, flags=re.MULTILINE) + marker


def _without_image_unit(ir: str) -> str:
    """Its instructions cannot be retargeted. Every texel reads as zero, which steers no branch in these layers."""
    ir = re.sub(
        r"= (?:tail )?call [\w ]*?(<\d x \w+>|float|half) @llvm\.amdgcn\.image\..*", r"= freeze \1 zeroinitializer", ir
    )
    return re.sub(r"^  .*call void @llvm\.amdgcn\.image\..*\n", "", ir, flags=re.MULTILINE)
