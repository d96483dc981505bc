"""What a record of reads notices, and what it need not read again."""

import os
from pathlib import Path

import pytest

from splicer.support import reads
from splicer.support.files import read_bytes


@pytest.fixture
def large(tmp_path):
    path = tmp_path / "large.bin"
    path.write_bytes(bytes(1 << 20))
    return path


def test_a_large_file_is_known_by_its_stamp(large, monkeypatch):
    monkeypatch.setattr(reads, "_SETTLED_SECONDS", 0)
    os.utime(large, (1, 1))
    with reads.recording() as record:
        read_bytes(large)
    with monkeypatch.context() as patched:
        patched.delattr(Path, "read_bytes")
        assert record.are_unchanged()
    large.touch()
    assert record.are_unchanged()
    large.write_bytes(b"\1" * (1 << 20))
    assert not record.are_unchanged()


def test_a_new_file_has_no_stamp(large):
    with reads.recording() as record:
        read_bytes(large)
    assert record.hashes
    assert not record.stamps


@pytest.mark.parametrize("name", ["large.bin", "another.bin"])
def test_a_listing_changes_with_a_name_or_a_size(name, large, tmp_path):
    with reads.recording() as record:
        reads.note_listing(tmp_path)
    assert record.are_unchanged()
    (tmp_path / name).write_bytes(b"1")
    assert not record.are_unchanged()
