import pytest

from splicer.support import cache
from splicer.support.errors import Diagnostic, SpliceError, suggest
from splicer.support.files import write_files
from splicer.support.source import Source, Span
from splicer.support.tables import read_table
from tests.helpers import splice_process


def test_an_excerpt_of_a_huge_line_is_a_window_with_carets_in_place():
    source = Source("first\r\n" + "x" * 400_000 + "\tHERE\x1b" + "y" * 400_000, "k.ptx")
    start = source.text.index("HERE")
    _, place, line, carets = Diagnostic("syntax", "no", Span(source, start, start + 4)).render().splitlines()
    assert place.endswith("k.ptx:2:400002") and len(line) < 140 and "\x1b" not in line
    assert line[carets.index("^") :].startswith("HERE") and carets.count("^") == 4


def test_a_mistyped_name_gets_the_nearest_or_the_choices():
    assert suggest("Dec44", ["dec4", "enc1"]) == "did you mean `dec4`?"
    assert suggest("zzz", ["dec4", "enc1"]) == "choose from dec4, enc1"


def test_files_are_written_all_or_none_and_never_over_an_input(tmp_path):
    (tmp_path / "kept").write_text("old")
    for files, inputs in (({"new": "", "kept": ""}, [tmp_path / "kept"]), ({"new": "", "kept/inside": ""}, [])):
        with pytest.raises(SpliceError):
            write_files(tmp_path, files, inputs=inputs)
        assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("kept", "old")]


def test_a_damaged_cache_entry_is_made_again(tmp_path, monkeypatch):
    monkeypatch.setenv("SPLICE_CACHE_DIR", str(tmp_path))
    key = cache.digest("ab", "c")
    assert key != cache.digest("a", "bc")
    assert [cache.cached("kind", key, made) for made in (lambda: b"first", lambda: b"second")] == [b"first"] * 2
    (entry,) = tmp_path.glob(f"kind/{key}")
    entry.write_bytes(entry.read_bytes()[:-1])
    assert cache.cached("kind", key, lambda: b"third") == b"third"


def test_a_table_points_at_the_key_and_reads_windows_paths(tmp_path):
    (tmp_path / "t.toml").write_text('file = "new\\table.ptx"\n[[cut]]\nsize = 1\n[[cut]]\nsize = "1"\n')
    table = read_table(tmp_path / "t.toml")
    assert table.path(table.require("file", str)) == tmp_path / "new" / "table.ptx"
    with pytest.raises(SpliceError) as caught:
        table.tables("cut")[1].require("size", int)
    assert caught.value.diagnostic.line == 5


def test_help_imports_nothing_heavy(monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    ran = splice_process("--help")
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in ran.err.splitlines()}
    assert ran.code == 0 and "typer" in imported
    assert not imported & {"llvmlite", "numpy", "lark", "jinja2"}
