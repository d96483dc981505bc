"""The cache's size, and what pruning may touch."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from splicer.support import cache
from splicer.support.cache_space import DEFAULT_SIZE, list_files, size_limit
from splicer.support.errors import SpliceError

ENTRY = bytes(8000)  # two blocks on disk


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SPLICE_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("SPLICE_CACHE_SIZE", "80K")
    return tmp_path


def key(number):
    return cache.digest(str(number))


def used(folder):
    return sum(file.size for file in list_files(folder))


def test_the_entries_used_longest_ago_go_first(folder):
    for number in range(10):
        cache.store("kind", key(number), ENTRY)
        os.utime(folder / "kind" / key(number), (number, number))
    assert used(folder) == size_limit()
    assert cache.load("kind", key(0)) == ENTRY
    cache.store("kind", key(10), ENTRY)
    assert [number for number in range(11) if cache.load("kind", key(number))] == [0, 4, 5, 6, 7, 8, 9, 10]


def test_only_our_own_files_are_deleted(folder):
    (folder / "kind").mkdir()
    theirs = [folder / "notes.txt", folder / "kind" / "notes.txt", folder / "kind" / key("a blob of theirs")]
    abandoned = folder / "kind" / f"{key('killed')}.0123456789abcdef.part"
    for path in [*theirs, abandoned]:
        path.write_bytes(ENTRY)
        os.utime(path, (0, 0))
    for number in range(30):
        cache.store("kind", key(number), ENTRY)
    assert all(path.read_bytes() == ENTRY for path in theirs)
    assert not abandoned.exists()


def test_a_cache_with_no_tally_is_counted(folder, monkeypatch):
    for number in range(9):
        cache.store("kind", key(number), ENTRY)
    (folder / ".splice-tally").unlink()
    monkeypatch.setenv("SPLICE_CACHE_SIZE", "32K")
    cache.store("kind", key(9), ENTRY)
    assert 0 < used(folder) <= 32 << 10


def test_entries_stay_whole_while_others_store_and_prune(folder):
    def use(number):
        data = ENTRY + bytes([number % 40])
        return cache.cached("kind", key(number % 40), lambda: data) == data

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(use, range(400)))
    assert used(folder) <= 2 * size_limit()


@pytest.mark.parametrize(
    ("typed", "size"), [("", DEFAULT_SIZE), ("0", 0), ("500M", 500 << 20), (" 1.5 GiB", 3 << 29), ("2gb", 2 << 30)]
)
def test_the_size_as_typed(typed, size, monkeypatch):
    monkeypatch.setenv("SPLICE_CACHE_SIZE", typed)
    assert size_limit() == size


def test_a_size_that_is_none_is_named(monkeypatch):
    monkeypatch.setenv("SPLICE_CACHE_SIZE", "-1")
    with pytest.raises(SpliceError, match="SPLICE_CACHE_SIZE is '-1'"):
        size_limit()
