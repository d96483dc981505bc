import hashlib
import io
import json
import os
import random
import shutil
import subprocess
import tracemalloc
import zipfile
from pathlib import Path

import pytest

from splicer.extract import fatbin as scanner
from splicer.extract.binaries import Binary
from splicer.extract.index import find_entries, read_index
from splicer.support import limits
from splicer.support.errors import SpliceError
from tests import wheels
from tests.extract.containers import dll, elf, entry, fatbin, module
from tests.helpers import SAMPLES

MODULES = [module("first", "second", mma=2), module(), module("k" * 2020), module("_Z$odd").replace(b"\n", b"\r\n")]
FILES = ["0001-first.ptx", "0002-no-entry.ptx", f"0003-{'k' * 128}.ptx", "0004-_Z_odd.ptx"]
LONE_SIGNATURE = fatbin()[:8] + b"\xff" * 80
CONTENTS = (
    fatbin(entry(b"\x7fELF" + fatbin(entry(module("inside_a_cubin"))), kind=2), entry(MODULES[0], "zstd"))
    + LONE_SIGNATURE
    + fatbin(entry(MODULES[1]), entry(MODULES[2], "lz4"), entry(MODULES[3], "lz4", states_length=False))
)


def wheel(**members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(f"../lib/{name}", content)
    return data.getvalue()


def held(folder="extracted"):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.fixture
def extract(splice):
    def run(data, *flags):
        Path("input").write_bytes(data)
        return splice("extract", "input", *flags)

    return run


@pytest.mark.parametrize("wrap", [bytes, dll, elf, lambda data: wheel(readme=b"text", library=elf(data))])
@pytest.mark.parametrize("chunk", [5, 1 << 20])
def test_every_container_and_packing_gives_the_exact_bytes(extract, monkeypatch, wrap, chunk):
    monkeypatch.setattr(scanner, "_CHUNK", chunk)
    ran = extract(wrap(CONTENTS), "--json")
    files = held()
    index = json.loads(files.pop("index.json"))
    assert ran.code == 0 and not ran.err
    assert files == dict(zip(FILES, MODULES, strict=True))
    assert index["modules"] == ran.json["modules"]
    assert [item["sha256"] for item in index["modules"]] == [hashlib.sha256(data).hexdigest() for data in MODULES]
    assert index["modules"][0]["entries"] == [{"name": "first", "mma": 2}, {"name": "second", "mma": 2}]


def test_one_library_of_a_wheel_is_numbered_by_itself(extract):
    both = wheel(blas=fatbin(entry(module("a"))), blasLt=fatbin(entry(module("b"))))
    assert "modules 2 to 2 are from ../lib/blasLt" in extract(both).out
    assert extract(both, "--member", "Lt", "-o", "one").code == 0
    assert set(held("one")) == {"0001-b.ptx", "index.json"}
    assert "did you mean `blasLt`" in extract(both, "--member", "blaslt").err


@pytest.mark.parametrize(
    ("data", "code"),
    [
        (b"", "empty"),
        (dll(bytes(999)), "no-ptx"),
        (MODULES[0], "no-ptx"),
        (fatbin(entry(b"code", kind=2)), "no-ptx"),
        (CONTENTS[:-9], "cut-off"),
        (dll(CONTENTS + bytes(99))[:-9], "cut-off"),
        (elf(CONTENTS)[:-9], "cut-off"),
        (wheel(library=CONTENTS)[:-30], "damaged"),
        (fatbin(entry(MODULES[0]), entry(MODULES[0])[:-8]), "damaged"),
        (fatbin(entry(MODULES[0], "zstd", unpacked=20)), "damaged"),
        (fatbin(entry(MODULES[0], "lz4", unpacked=500_000_000)), "damaged"),
        (fatbin(entry(b"\x01\x02\x03")), "damaged"),
        (fatbin(entry(MODULES[0], "zstd", unpacked=1 << 60)), "limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_exits_2_and_changes_nothing(extract, data, code):
    ran = extract(data, "--json", "-o", "new/folder")
    assert (ran.code, ran.json["error"]["code"]) == (2, code) and not Path("new").exists()
    extract(fatbin(entry(module("old"))))
    before = held()
    assert extract(data).code == 2 and held() == before


def test_the_unpacked_total_is_limited(extract, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", limits.Limit("bytes", 1000))
    assert extract(CONTENTS, "--json").json["error"]["code"] == "limit"


def test_a_module_that_does_not_parse_is_still_written(extract):
    ran = extract(fatbin(entry(MODULES[0][:-4])))
    assert ran.code == 0 and "warning[unparsed]" in ran.err and held()["0001-no-entry.ptx"] == MODULES[0][:-4]


def test_a_second_extraction_leaves_nothing_stale_and_loses_nothing(extract):
    extract(fatbin(*(entry(module(name)) for name in ("same", "edited", "gone", "edited_and_gone"))))
    own = {"0002-edited.ptx": b"mine 1", "0004-edited_and_gone.ptx": module("x"), "notes.txt": b"mine 2"}
    own |= {"0003-new.ptx": b"mine 3", "0009-copied.ptx": b"mine 4", "0002-edited.ptx.edited": b"mine 5"}
    for name, data in own.items():
        Path("extracted", name).write_bytes(data)
    ran = extract(fatbin(*(entry(module(name, mma=1)) for name in ("same", "edited", "new"))))
    assert set(own.values()) <= set(held().values())
    assert [name for _, name in find_entries(Path("extracted"), "*")] == ["same", "edited", "new"]
    assert ran.err.count("edited-module") == 3 and "0009-copied.ptx is not from input" in ran.err


def test_an_index_cannot_delete_outside_its_folder_and_anothers_is_kept(extract):
    extract(fatbin(entry(module("a"))))
    index = Path("extracted/index.json")
    Path("outside.ptx").write_bytes(module("a"))
    index.write_text(index.read_text().replace("0001-a.ptx", "../outside.ptx"))
    assert extract(CONTENTS).code == 0 and Path("outside.ptx").exists()
    index.write_text("[1]")
    assert extract(CONTENTS).code == 2 and index.read_text() == "[1]"


def test_entries_are_found_by_the_index_only_while_it_is_current(extract):
    extract(CONTENTS)
    folder = Path("extracted")
    first, index = folder / FILES[0], folder / "index.json"
    index.write_text(index.read_text().replace('"second"', '"listed"'))
    assert find_entries(folder, "l?sted") == [(first, "listed")]
    first.write_bytes(MODULES[0].replace(b"second", b"edited"))
    os.utime(first, ns=(0, index.stat().st_mtime_ns + 10**10))
    (folder / "own.ptx").write_bytes(module("editor").decode().encode("utf-16"))
    assert [name for _, name in find_entries(folder, "[eh]*")] == ["edited", "editor"]
    assert find_entries(folder / "absent", "*") == []


def test_memory_does_not_grow_with_the_file(tmp_path):
    (tmp_path / "big").write_bytes(wheel(library=bytes(40 << 20) + fatbin(entry(bytes(40 << 20), kind=2)) + CONTENTS))
    seen = []
    tracemalloc.start()
    found = list(Binary(tmp_path / "big", progress=lambda *both: seen.append(both)).modules())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(found) == 4 and peak < 10 << 20
    assert len(seen) > 50 and seen == sorted(seen) and seen[-1][0] == seen[-1][1]


@pytest.mark.parametrize("whole", [dll(CONTENTS), elf(CONTENTS), wheel(library=CONTENTS)], ids=["dll", "elf", "wheel"])
def test_fuzzed_files_give_modules_or_an_error(tmp_path, whole):
    chance, refused = random.Random(len(whole)), 0
    for _ in range(600):
        data = bytearray(whole)
        for _ in range(chance.randint(1, 3)):
            at, piece = chance.randrange(len(data)), chance.choice([b"\xff" * 8, bytes(4), chance.randbytes(1)])
            data[at : at + chance.choice([len(piece), len(piece), 0])] = piece
        (tmp_path / "fuzzed").write_bytes(data)
        try:
            list(Binary(tmp_path / "fuzzed").modules())
        except SpliceError:
            refused += 1
    assert 0 < refused < 600


@pytest.mark.parametrize("packing", ["none", "speed", "size"])
def test_nvidias_own_packer(splice, packing):
    packer = shutil.which("fatbinary") or pytest.skip("needs fatbinary, from the CUDA toolkit")
    image = f"--image3=kind=ptx,sm=89,file={SAMPLES / 'mlp.ptx'}"
    subprocess.run([packer, "--create=k.fatbin", f"--compress-mode={packing}", image], check=True)
    (found,) = splice("extract", "k.fatbin", "--json").json["modules"]
    assert found["packing"] == {"none": "plain", "speed": "lz4", "size": "zstd"}[packing]
    assert splice("diff", SAMPLES / "mlp.ptx", f"extracted/{found['file']}", "--ignore-comments", "--json").json[
        "identical"
    ]


@pytest.mark.wheels
@pytest.mark.parametrize(("library", "packing"), [(wheels.NVJPEG_DLL, "zstd"), (wheels.NVJPEG_SO, "lz4")])
def test_nvjpeg(splice, library, packing):
    modules = splice("extract", library.wheel(), "--json").json["modules"]
    assert [found["packing"] for found in modules] == [packing] * 10


@pytest.mark.wheels
def test_cublaslt():
    modules = read_index(wheels.CUBLASLT.extracted())
    assert (len(modules), sum(found.mma for found in modules)) == (288, 14_416 + 128)  # grep: `mma`, `wmma.mma`
    assert (wheels.FP8_GEMM, 64) in [(found.name, found.mma) for found in modules[285].entries]
