"""The IR of a few lines of PTX after a pass, as the command prints it."""

import re

from tests.lift.kernels import recipe


class Dump:
    """`nodes` has each node's text without its comment, and `blocks` the same by block."""

    def __init__(self, text):
        self.text = text
        self.blocks = {}
        for line in text.splitlines():
            if header := re.match(r"(block\d+):", line):
                self.blocks[header[1]] = current = []
            elif line.startswith("    "):
                current.append(line.partition("  //")[0].strip())
        self.nodes = sum(self.blocks.values(), [])  # noqa: RUF017

    def of(self, name, nodes=None):
        """The nodes with this operation."""
        return [node for node in (self.nodes if nodes is None else nodes) if operation(node) == name]

    def sequence(self, *names):
        """The names of the nodes that have one of these operations, in order."""
        return [operation(node) for node in self.nodes if operation(node) in names]

    def block_of(self, name):
        (block,) = (block for block, nodes in self.blocks.items() if self.of(name, nodes))
        return block


def operation(node):
    return re.match(r"(?:!\d+ )?(?:.* = )?(\w+)", node)[1]


def dump(splice, folder, step, inside, *options, **kernel):
    path = recipe(folder, inside, **kernel)
    ran = splice("lift", path, "--dump-after", step, "-o", folder / "lifted", "--force", "--json", *options)
    assert ran.code == 0, ran.text
    return Dump(ran.json["cuts"][0]["ir"])
