"""PTX as editors, shells and cuobjdump save it."""

import pytest

from splicer.ptx import read_module
from splicer.support.errors import SpliceError
from splicer.support.files import encode
from tests.helpers import CASES

CLEAN = CASES / "syntax" / "multiline-call" / "kernel.ptx"
TEXT = CLEAN.read_text()
BANNER = """
Fatbin elf code:
================
arch = sm_89

Fatbin ptx code:
================
arch = sm_89
code version = [8,7]
compressed
ptxasOptions = -O3

"""
SAVED = {
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "bom": TEXT.encode("utf-8-sig"),
    "powershell": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": TEXT.encode("utf-16-be"),
    "latin-1": TEXT.replace("\n", " // größe\n").encode("latin-1"),
    "nuls": TEXT.encode() + b"\0" * 7,
    "nul-then-newline": TEXT.encode() + b"\0\r\n",
    "no-final-newline": TEXT.rstrip().encode(),
    "banner": (BANNER + TEXT + BANNER).encode(),
    "archive-banner": ("\nmember lib.a:a.o:\n" + BANNER + TEXT).replace("\n", "\r\n").encode("utf-16"),
}


def listing(path):
    return [(i.line, str(i)) for function in read_module(path).functions.values() for i in function.body.instructions]


@pytest.mark.parametrize("kind", SAVED)
def test_each_reads_as_the_clean_file_with_its_own_line_numbers(tmp_path, kind):
    path = tmp_path / "ma copie é.ptx"
    path.write_bytes(SAVED[kind])
    shift = {"banner": BANNER.count("\n"), "archive-banner": BANNER.count("\n") + 2}.get(kind, 0)
    assert listing(path) == [(line + shift, text) for line, text in listing(CLEAN)]


@pytest.mark.parametrize("kind", ["crlf", "latin-1"])
def test_bytes_survive(tmp_path, kind):
    (tmp_path / "k.ptx").write_bytes(SAVED[kind])
    assert encode(read_module(tmp_path / "k.ptx").source.text) == SAVED[kind]


@pytest.mark.parametrize(
    ("data", "code"),
    [
        (b"", "empty"),
        (b"// nothing\n", "empty"),
        (("// made by hand\n" + TEXT).replace("\n", "\r").encode(), "line-endings"),
        (TEXT.replace("\n", "\r").encode() + b"\n", "line-endings"),
        (b"MZ\x90\x00\x03\x00\x00\x00", "not-ptx"),
        (TEXT.encode()[:-20], "cut-off"),
        (TEXT.encode() + b"/* and then", "cut-off"),
        (TEXT.encode("utf-16")[:-1], "not-text"),
        ((BANNER + TEXT + BANNER + TEXT).encode(), "several-modules"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_names_the_cause(tmp_path, data, code):
    (tmp_path / "k.ptx").write_bytes(data)
    with pytest.raises(SpliceError) as caught:
        read_module(tmp_path / "k.ptx")
    assert caught.value.diagnostic.code == code
