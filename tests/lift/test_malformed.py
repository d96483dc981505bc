"""An instruction that ptxas would refuse is translated to well-typed IR or refused, and never crashes a translator."""

import random
import re

import pytest

from splicer.analysis.kernel import Kernel
from splicer.ir.ops import SourceOp
from splicer.ptx import TYPE_BITS, parse_module
from splicer.support.errors import SpliceError
from splicer.translate.instructions import translate
from splicer.translate.thread import Thread, Untranslatable
from splicer.translate.walker import scratch_graph
from tests.run.hardware import forms
from tests.run.hardware.trials import kernel

FAMILIES = ("integers", "bits", "floats", "approximations", "comparisons", "conversions", "across_lanes", "memory")


class TypedThread(Thread):
    def _add(self, op, arguments, *rest):
        assert isinstance(op, SourceOp) or tuple(argument.type for argument in arguments) == op.types()[0], op
        return super()._add(op, arguments, *rest)


def mangled(text, rng):
    """With one instruction's modifiers or operands changed."""
    found = rng.choice(list(re.finditer(r"\b([a-z]\w*(?:\.[\w:]+)+) ([^;]*);", text)))
    parts, operands = found[1].split("."), re.findall(r"(?:\{.*?\}|\[.*?\]|[^,])+", found[2])
    changes = [
        lambda: parts.pop(rng.randrange(1, len(parts))),
        lambda: parts.__setitem__(-1, rng.choice(list(TYPE_BITS))),
        lambda: parts.insert(1, rng.choice(["wide", "hi", "sat", "ftz", "v2", "v4", "and", "approx", "rzi", "pack"])),
        lambda: operands.pop(),
        lambda: operands.append(operands[-1]),
        lambda: operands.__setitem__(rng.randrange(len(operands)), rng.choice(["1", "{1, 2}", "{1, 2, 3}", "[8]"])),
    ]
    rng.choice(changes)()
    return f"{text[: found.start()]}{'.'.join(parts)} {','.join(operands)};{text[found.end() :]}"


@pytest.mark.parametrize("family", [*FAMILIES, "matrices"])
def test_a_mangled_instruction_never_crashes_a_translator(family):
    rng = random.Random(family)
    probes = [probe for probe in getattr(forms, family)() if re.search(r"\w\.\w+ .*;", probe.text)]
    refused = 0
    for probe in rng.choices(probes, k=30):
        text = mangled(probe.text, rng)
        try:
            code = Kernel(parse_module(kernel([forms.Probe(text, probe.outputs, probe.inputs)])).entry("k"))
        except SpliceError:
            continue
        thread = TypedThread(scratch_graph(code))
        for instruction in code.body.instructions:
            try:
                translate(thread, instruction)
            except Untranslatable:
                refused += instruction.text in text
    assert refused
