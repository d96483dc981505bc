"""Fences that AMD's code generator must honour.

It weighs the waits of a release fence when it first meets them, and drops those that seem idle. In a loop it has not
yet seen the stores that come round from the trip before, so a barrier can be passed with stores in flight.

It also sinks a load to the later block that uses it, unless a store follows the load in its own. A fence or a barrier
does not count as one, so the load can come to read what another wave has since overwritten.
"""

import re

from splicer.support.gpus import Gpu

_RELEASE = re.compile(r'^  fence (?!syncscope\("(?:wavefront|singlethread))\S* ?(?:release|acq_rel|seq_cst)\b')
_ANY_RELEASE = re.compile(r"^  fence .*\b(?:release|acq_rel|seq_cst)\b")
# A store to the code generator, and none to the analyses that make loads scalar.
_LOAD_STOP = '  call void asm sideeffect "", "~{memory}"() nounwind willreturn memory(inaccessiblemem: readwrite)'
_GLOBAL_STORE = re.compile(r"^  store .*, ptr (?:addrspace\(1\) )?[%@]")
_NAME = r'[-\w$.]+|"[^"]*"'
_LABEL = re.compile(rf"^({_NAME}):")
_TARGET = re.compile(rf"label %({_NAME})")
_LDS_IDLE = 0xFC07  # gfx11's s_waitcnt lgkmcnt(0)
_WAITS = {
    11: [f"  call void @llvm.amdgcn.s.waitcnt(i32 {_LDS_IDLE})"],
    12: ["  call void @llvm.amdgcn.s.wait.dscnt(i16 0)", "  call void @llvm.amdgcn.s.wait.storecnt(i16 0)"],
}


def with_firm_waits(function: str, gpu: Gpu) -> str:
    lines: list[str] = []
    labels: dict[str, int] = {}
    last_release = last_store = -1
    for line in function.split("\n"):
        if _ANY_RELEASE.match(line):
            lines.append(_LOAD_STOP)
        if label := _LABEL.match(line):
            labels[label[1]] = len(lines)
        elif _GLOBAL_STORE.match(line):
            last_store = len(lines)
        elif _RELEASE.match(line):
            last_release = len(lines)
            lines += _WAITS[gpu.generation]
        elif gpu.generation == 11 and line.startswith("  br "):
            # No intrinsic waits for gfx11's global stores, but a fence at the loop's end has seen them.
            heads = [labels[target] for target in _TARGET.findall(line) if target in labels]
            if heads and min(heads) < min(last_release, last_store):
                lines.append('  fence syncscope("workgroup") release')
        lines.append(line)
    return "\n".join(lines)
