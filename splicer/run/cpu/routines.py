"""The two kinds of compiled code that an op can run."""

from collections.abc import Iterator
from dataclasses import dataclass
from string import ascii_lowercase


@dataclass(frozen=True, eq=False)
class Routine:
    """A function of one of the C files in splicer/run/cpu/runtime. It deals with unset bits itself."""

    library: str
    name: str


@dataclass(frozen=True, eq=False)
class Loop:
    """C expressions to work out in every active lane. The operands are the outputs' slots, then the inputs'."""

    outputs: tuple[tuple[str, int], ...]  # each one's expression and number of words
    inputs: tuple[str, ...]  # C types, such as s16; the expressions call the inputs a, b, c and so on
    tracks_unset: bool = False  # the outputs are unset bits, and ua, ub, uc are those of the inputs

    @property
    def word_count(self) -> int:
        return sum(words for _, words in self.outputs) + sum(map(words_of, self.inputs))

    @property
    def output_words(self) -> Iterator[tuple[str, range]]:
        first = 0
        for expression, words in self.outputs:
            yield expression, range(first, first + words)
            first += words

    @property
    def input_words(self) -> Iterator[tuple[str, str, range]]:
        first = sum(words for _, words in self.outputs)
        for letter, c_type in zip(ascii_lowercase, self.inputs, strict=False):
            yield letter, c_type, range(first, first + words_of(c_type))
            first += words_of(c_type)


def words_of(c_type: str) -> int:
    return 2 if c_type.endswith("64") else 1


Code = Routine | Loop

COPY = Routine("registers", "copy")
FORGET = Routine("registers", "forget")
WATCH = Routine("registers", "watch")
NOTHING = Routine("registers", "nothing")
LOAD = Routine("memory", "load")
STORE = Routine("memory", "store")
ATOMIC = Routine("memory", "atomic")
RUN_BLOCKS = Routine("scheduler", "run_blocks")
STATE_SIZE = Routine("scheduler", "state_size")
