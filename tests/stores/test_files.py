import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from agent_capture.stores import files
from agent_capture.stores.files import append_lines, atomic_write, locked


def test_a_lock_is_exclusive_and_ends_with_its_block(tmp_path):
    path = tmp_path / "file"
    with locked(path):
        with pytest.raises(TimeoutError, match="another writer"), locked(path, timeout=0.01):
            pass
    with locked(path, timeout=0):
        assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_missing_file_is_made_only_if_asked(tmp_path):
    with pytest.raises(FileNotFoundError), locked(tmp_path / "file", create=False):
        pass


def test_a_file_that_is_replaced_between_opening_and_locking_is_opened_again(tmp_path, monkeypatch):
    path, try_lock = tmp_path / "file", files._try_lock

    def replace_first(descriptor):
        monkeypatch.setattr(files, "_try_lock", try_lock)
        with atomic_write(path) as new:
            new.write(b"new\n")
        return try_lock(descriptor)

    monkeypatch.setattr(files, "_try_lock", replace_first)
    with locked(path) as file:
        append_lines(file, b"appended\n")
    assert path.read_bytes() == b"new\nappended\n"


def test_rewrites_under_the_lock_lose_no_update(tmp_path):
    path = tmp_path / "file"

    def add_one(_):
        with locked(path) as old, atomic_write(path) as new:
            new.write(old.read() + b"x")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_one, range(20)))
    assert path.read_bytes() == b"x" * 20


def test_a_write_that_fails_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "file"
    path.write_bytes(b"old")
    with pytest.raises(KeyError), atomic_write(path) as file:
        file.write(b"new")
        raise KeyError
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]
