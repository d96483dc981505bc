"""Random words and damaged objects end in a clear error or a run. `SPLICE_FUZZ_SEED` picks other ones."""

import os
import random
from collections import Counter

import pytest

from splicer.launch import read_launch
from splicer.run import Options, execute, parse_code_object
from splicer.run.rdna.decoder import decode
from splicer.run.rdna.lower import lower
from splicer.support.errors import SpliceError
from tests.run.rdna.assembly import GPUS
from tests.run.rdna.test_decoder import GENERATIONS, listings, with_code
from tests.run.rdna.test_objects import OBJECTS

CASE = OBJECTS / "whole-loop"


@pytest.fixture
def chance(gpu):
    return random.Random(f"{gpu} {os.environ.get('SPLICE_FUZZ_SEED', '0')}")


def random_instructions(chance, gpu, count):
    """Half are noise, and half are real ones with a few bits flipped, which get further."""
    real = [words for words, _ in listings(gpu)]
    for _ in range(count // 2):
        yield decode([chance.getrandbits(32) for _ in range(3)], GENERATIONS[gpu])
        words = list(chance.choice(real))
        for _ in range(chance.randint(1, 4)):
            words[chance.randrange(len(words))] ^= 1 << chance.randrange(32)
        yield decode(words, GENERATIONS[gpu])


def flipped(chance, data, places):
    damaged = bytearray(data)
    place = chance.choice(places)
    damaged[place] ^= 1 << chance.randrange(8)
    return bytes(damaged)


def ending(step, *arguments):
    """The error's code, or "done". Any other exception fails the test."""
    try:
        step(*arguments)
    except SpliceError as error:
        assert error.diagnostic.message
        return error.diagnostic.code
    return "done"


def load_and_run(data):
    options = Options(checks=True, step_limit=20_000, threads=1)
    execute(parse_code_object(data, "k.hsaco"), read_launch(CASE / "launch.toml"), options)


@pytest.mark.parametrize("gpu", GPUS)
def test_random_words_are_lowered_or_refused(chance, gpu):
    endings = Counter()
    for _ in range(4):
        instructions = list(random_instructions(chance, gpu, 400))
        assert all(map(str, instructions))
        words = [word for instruction in instructions for word in instruction.words]
        endings[ending(lower, *with_code(gpu, words[:-1]))] += 1  # the last may be cut short
    assert set(endings) == {"unsupported"}


@pytest.mark.parametrize("gpu", GPUS)
def test_a_truncated_object_is_refused(chance, gpu):
    data = (CASE / f"{gpu}.hsaco").read_bytes()
    lengths = [0, 3, 4, 63, 64, len(data) - 1, *chance.sample(range(len(data)), 40)]
    assert {ending(parse_code_object, data[:length], "k.hsaco") for length in lengths} == {"bad-object"}


@pytest.mark.parametrize("gpu", GPUS)
@pytest.mark.parametrize("part", ["tables", pytest.param("code", marks=pytest.mark.slow)])
def test_an_object_with_a_flipped_bit_runs_or_is_refused(chance, gpu, part):
    """Flipped code is slow to try, since a new opcode has the host's compiler build its routine."""
    data = (CASE / f"{gpu}.hsaco").read_bytes()
    code = parse_code_object(data, "k.hsaco")
    (kernel,) = code.kernels.values()
    start = data.index(code.image[kernel.code.start : kernel.code.stop])
    in_code = range(start, start + len(kernel.code))
    elsewhere = [place for place in range(len(data)) if place not in in_code and any(data[place & ~7 : place + 1])]
    places, count = (in_code, 40) if part == "code" else (elsewhere, 50)
    endings = Counter(ending(load_and_run, flipped(chance, data, places)) for _ in range(count))
    assert endings["done"]
    assert len(endings) > 1
