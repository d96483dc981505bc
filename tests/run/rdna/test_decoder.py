"""The decoder against LLVM's disassembly of what we and ZLUDA emit, and against AMD's opcode numbers."""

import csv
import re
import struct
from dataclasses import replace

import pytest

from splicer.run import read_code_object
from splicer.run.rdna.decoder import decode
from splicer.run.rdna.instructions import NULL
from splicer.run.rdna.lower import lower
from splicer.run.rdna.opcodes import opcode_names
from tests.helpers import DATA, OUTSIDE, needs_outside_data
from tests.run.rdna.assembly import GPUS
from tests.run.rdna.test_objects import OBJECTS

GENERATIONS = {"gfx1100": 11, "gfx1201": 12}
AMDS_ENCODINGS = {"VOP3SD": "VOP3", "MIMG": "IMAGE", "VIMAGE": "IMAGE", "VSAMPLE": "IMAGE", "MUBUF": "BUFFER"}
AMDS_ENCODINGS |= {f"V{name}": name for name in ("BUFFER", "FLAT", "GLOBAL", "SCRATCH")}
MODIFIER = re.compile(r" (\w+):(\[.*?\]|\S+)| (clamp|glc|slc|dlc|unorm)\b")
# They concern caches, or images without a sampler, and the executor has no use for them.
IGNORED = ("th", "slc", "dlc", "unorm")
NAMED_VALUES = {"SCOPE_SE": 1, "SCOPE_DEV": 2, "SCOPE_SYS": 3, "SQ_RSRC_IMG_2D": 1}


def table(path):
    lines = [line for line in path.read_text().splitlines() if not line.startswith("#")]
    return list(csv.DictReader(lines, delimiter="\t"))


def listings(gpu):
    rows = [row for row in table(DATA / "rdna" / "listings.tsv") if row["gpu"] == gpu]
    return [(tuple(int(word, 16) for word in row["words"].split()), row["text"]) for row in rows]


def bare(mnemonic):
    return re.sub(r"(_e32|_e64)?(_dpp)?$", "", mnemonic)


def canonical(operand):
    """Without `.l`, and with whole numbers in one notation."""
    operand = operand.removesuffix(".l").replace(".l|", "|").removeprefix("lit(").removesuffix(")")
    return str(int(operand, 0) % 2**32) if re.fullmatch(r"-?(\d+|0x\w+)", operand) else operand


def our_operands(instruction):
    operands = [operand for operand in instruction.operands if not operand.is_implicit]
    if re.search("d16_hi|mixhi|v_cvt_pk_.*[fb][pf]8", instruction.name):  # there LLVM writes no `.h`
        operands = [operand._replace(high=False) for operand in operands]
    if instruction.name.startswith("v_pk_"):
        operands = [operand._replace(negated=False) for operand in operands]
    if instruction.name == "v_dual_cndmask_b32":  # nor its `vcc_lo`
        operands.pop()
    operands = [item._replace(literal=item.literal % 2**16) if item.is_half else item for item in operands]
    texts = [str(operand) for operand in operands]
    match instruction.encoding:
        case "SMEM" if operands[-1].code == NULL:
            return [*texts[:-1], str(instruction["offset"])]
        case "SOPP" if "branch" in instruction.name:
            return [str(instruction["offset"] % 2**16)]
        case "SOPP" | "SOPK" if not instruction.result and not instruction.flag:
            return [*texts, str(instruction["value"])]
    return texts


def llvms_operands(instruction, text):
    if instruction.encoding == "IMAGE":  # a pair of coordinates, and no level of detail
        data, address, rest = re.fullmatch(r"(\S+), (v\[.*?\]|\[.*?\]), (.*)", text).groups()
        x, y = re.findall(r"\d+", address)[:2]
        text = f"{data}, v{x}, v{y}, {rest}"
    operands = [operand for operand in text.split(", ") if operand not in ("", "off")]
    if instruction.encoding == "SMEM" and operands[-1] == "null":
        operands[-1] = "0"
    if instruction.encoding == "SOPP" and not operands:
        return ["0"]
    return operands


def llvms_fields(modifiers):
    fields = {}
    for name, value in modifiers.items():
        if name == "quad_perm":
            fields["control"] = sum(int(lane) << 2 * place for place, lane in enumerate(value[1:-1].split(",")))
        elif name == "row_xmask":
            fields["control"] = 0x160 + int(value)
        elif name not in IGNORED and not value.startswith("["):
            fields[name] = NAMED_VALUES[value] if value in NAMED_VALUES else int(value, 0)
    return {name: value for name, value in fields.items() if value}


def our_lists(instruction):
    """The modifiers that have a bit for each operand."""
    sources = [source for source in instruction.sources if not source.is_implicit]
    if not instruction.name.startswith("v_pk_"):
        return {"op_sel": [operand.high for operand in (*sources, instruction.result or instruction.flag)]}
    return {
        "op_sel": [source.high for source in sources],
        "op_sel_hi": [source.upper[0] for source in sources],
        "neg_lo": [source.negated for source in sources],
        "neg_hi": [source.upper[1] for source in sources],
    }


def agrees(instruction, text):
    text, _, second = text.partition(" :: ")
    if bool(second) != bool(instruction.partner) or (second and not agrees(instruction.partner, second)):
        return False
    modifiers = {name or flag: value or "1" for name, value, flag in MODIFIER.findall(text)}
    mnemonic, _, operands = MODIFIER.sub("", text).partition(" ")
    if bare(mnemonic) != instruction.name:
        return False
    if instruction.encoding == "SOPP" and "(" in operands:  # test_checks.py tries what the counters mean
        return instruction["value"] == instruction.words[0] & 0xFFFF
    for name, value in modifiers.items():
        if value.startswith("[") and name != "quad_perm":
            stated = [bit == "1" for bit in value[1:-1].split(",")]
            if our_lists(instruction)[name][: len(stated)] != stated:
                return False
    fields = {name: value for name, value in instruction.fields.items() if name not in ("dpp", "value")}
    if instruction.encoding not in ("SMEM", "SOPP") and fields != llvms_fields(modifiers):
        return False
    ours = our_operands(instruction)
    return list(map(canonical, ours)) == list(map(canonical, llvms_operands(instruction, operands.strip())))


def with_code(gpu, words):
    """An object and its kernel, which has all 256 vector registers and these words for its code."""
    code = read_code_object(OBJECTS / "whole-loop" / f"{gpu}.hsaco")
    (kernel,) = code.kernels.values()
    image = code.image + bytes(-len(code.image) % 4)
    place = range(len(image), len(image) + 4 * len(words))
    kernel = replace(kernel, code=place, resources=(kernel.resources[0] | 31, kernel.resources[1]))
    return replace(code, image=image + struct.pack(f"<{len(words)}I", *words), kernels={kernel.name: kernel}), kernel


@pytest.mark.parametrize("gpu", GPUS)
def test_every_encoding_decodes_to_llvms_text(gpu):
    wrong = []
    for words, text in listings(gpu):
        instruction = decode(words, GENERATIONS[gpu])
        if instruction.words != words or not agrees(instruction, text):
            wrong.append(f"{text}  is not  {instruction}")
    assert len(listings(gpu)) > 1000
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize(
    ("right", "wrong"),
    [("add", "sub"), ("v38", "v39"), ("v4,", "v5,"), ("neg_lo:[0,1]", "neg_lo:[1,0]"), (" neg_hi", " clamp neg_hi")],
)
def test_a_wrong_text_is_noticed(right, wrong):
    words, text = next(row for row in listings("gfx1201") if row[1].startswith("v_pk_add_f16 v38, v4, v43 neg"))
    assert not agrees(decode(words, 12), text.replace(right, wrong))


@pytest.mark.parametrize("gpu", GPUS)
def test_every_encoding_is_lowered(gpu):
    rows = listings(gpu)
    program = lower(*with_code(gpu, [word for words, _ in rows for word in words]))
    assert [item.instruction.words for item in program.instructions] == [words for words, _ in rows]


@pytest.mark.parametrize("gpu", GPUS)
def test_every_opcode_that_is_emitted_is_among_those_encodings(gpu):
    emitted = {bare(row["opcode"]) for row in table(DATA / "rdna" / "census.tsv") if row["gpu"] == gpu}
    listed = {bare(half.split()[0]) for _, text in listings(gpu) for half in text.split(" :: ")}
    assert len(emitted) > 250
    assert emitted - listed == set()


@needs_outside_data
def test_our_opcode_numbers_are_amds():
    theirs = {}
    for row in table(OUTSIDE / "rdna" / "opcodes.tsv"):
        encoding = AMDS_ENCODINGS.get(row["encoding"], row["encoding"])
        theirs.setdefault((int(row["generation"]), encoding), {})[int(row["number"])] = bare(row["name"])
    compared = 0
    wrong = []
    for (generation, encoding), names in theirs.items():
        ours = opcode_names(generation, encoding)
        numbers = {name: number for number, name in names.items()}
        for number, name in ours.items():
            compared += number in names
            if names.get(number, name) != name or (number not in names and name in numbers):
                wrong.append(f"gfx{generation} {encoding} {number}: {name}, not {names.get(number)}")
    assert not wrong, "\n".join(wrong)
    assert compared > 2000
