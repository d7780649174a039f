import asyncio
import errno
import io
import json
import os
import resource
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import date, datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

import agent_capture
from agent_capture import CaptureStore, LocalCaptureStore
from agent_capture.redactors import mask
from agent_capture.stores import files, layout
from tests.redactors.samples import record
from tests.support.pipeline import Pipeline

TODAY = date(2026, 3, 4)


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "today", lambda: TODAY)
    return LocalCaptureStore(tmp_path / "a" / "records", retention_days=2)


def named(name, **fields):
    return replace(record("in\u2028é", "out", {"a": 2**70}), id=name, **fields)


def line(name, **fields):
    return json.dumps(named(name, **fields).to_json()).encode()


def append(store, *records):
    async def append_all():
        for each in records:
            await store.append(each)

    asyncio.run(append_all())


def listed(store, **options):
    return [each.id for each in asyncio.run(store.list(**options))]


def write(store, day, content):
    store.directory.mkdir(parents=True, exist_ok=True)
    (path := store.directory / f"{day}.jsonl").write_bytes(content)
    return path


def test_records_come_back_last_first_from_a_file_for_the_owner(store):
    assert isinstance(store, CaptureStore)
    assert listed(store) == [] and not store.directory.exists()
    append(store, named("a"), named("b"))
    assert asyncio.run(LocalCaptureStore(store.directory).list()) == [named("b"), named("a")]
    [path] = store.directory.iterdir()
    assert path.name == "2026-03-04.jsonl"
    assert list(map(json.loads, path.read_bytes().splitlines())) == [named("a").to_json(), named("b").to_json()]
    assert [stat.S_IMODE(each.stat().st_mode) for each in (store.directory, path)] == [0o700, 0o600]


def test_an_existing_file_is_closed_to_others_and_a_link_is_refused(store, tmp_path):
    (path := write(store, TODAY, b"")).chmod(0o644)
    append(store, named("a"))
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    path.rename(tmp_path / "elsewhere")
    path.symlink_to(tmp_path / "elsewhere")
    with pytest.raises(OSError, match="symbolic link"):
        append(store, named("b"))


def test_an_omitted_record_is_written_without_content(store):
    append(store, replace(record("secret", "secret", "secret", "secret"), content="omitted"))
    assert b"secret" not in (store.directory / f"{TODAY}.jsonl").read_bytes()


def test_since_and_limit_over_days_and_records_out_of_order(store):
    write(store, "2026-03-02", line("old", captured_at="2026-03-02T23:00:00Z"))
    write(store, "2026-03-03", line("yesterday", captured_at="2026-03-03T12:00:00"))
    append(
        store,
        named("ahead", captured_at="2026-03-09T01:00:00+01:00"),
        named("late", captured_at="2026-03-01T00:00:00Z"),
    )
    assert listed(store, limit=3) == ["late", "ahead", "yesterday"]
    assert listed(store, since=datetime(2026, 3, 3, 12)) == ["ahead", "yesterday"]
    assert listed(store, since=datetime(2026, 3, 3, 12, 0, 0, 1)) == ["ahead"]
    assert listed(store, since=datetime(2026, 3, 9)) == ["ahead"]
    east = timezone(timedelta(hours=2))
    assert listed(store, since=datetime(2026, 3, 3, 1, tzinfo=east), limit=10**30) == ["ahead", "yesterday", "old"]


def test_list_reads_no_further_than_it_must(store, caplog):
    write(store, "2026-03-03", b"bad\n")
    write(store, TODAY, line("a") + b"\n")
    assert listed(store, limit=1) == listed(store, since=datetime(2026, 3, 4)) == ["a"]
    write(store, TODAY, b"bad\n" + line("a"))
    assert listed(store, limit=1) == ["a"]
    assert not caplog.records


def test_bad_lines_cost_only_themselves_and_are_not_quoted(store, caplog):
    bad = [b'{"inputText": "secret', b"[1]", b"null", b"\xff\xfe\x00", b"[" * 100_000, line("new", schema_version=2)]
    write(store, TODAY, b"\r\n".join([b"\xef\xbb\xbf" + line("a"), b"", *bad, b" ", line("b")]))
    assert listed(store) == listed(store, since=datetime.min) == ["b", "a"]
    assert len(caplog.records) == 2 and "secret" not in caplog.text


@pytest.mark.parametrize(("tail", "kept"), [(line("torn")[:50], []), (line("whole"), ["whole"])])
def test_an_append_after_another_writers_unfinished_line_is_readable(store, tail, kept):
    append(store, named("a"))
    with (store.directory / f"{TODAY}.jsonl").open("ab") as file:
        file.write(tail)
    append(store, named("b"))
    assert listed(store) == ["b", *kept, "a"]


def test_a_write_that_runs_out_of_room_raises_and_harms_no_other(store):
    append(store, named("a", input_text="x" * 2**21))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**21 + 1000, limits[1]))
    try:
        with pytest.raises(OSError, match=os.strerror(errno.EFBIG)):
            append(store, named("b", input_text="x" * 2000))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    append(store, named("c"))
    assert listed(store) == ["c", "a"]


def test_retention_deletes_expired_day_files_and_nothing_else(store, monkeypatch):
    for day in ("2026-03-01", "2026-03-02", "2026-03-09", "2020-13-45", "20200101", "x2020-01-01", "notes"):
        write(store, day, b"")
    (store.directory / "2020-01-01.jsonl").mkdir()
    (store.directory / "2020-01-02.jsonl.gz").touch()
    before = set(os.listdir(store.directory))
    asyncio.run(store.start())
    assert before - set(os.listdir(store.directory)) == {"2026-03-01.jsonl"}
    append(store, named("a"))
    monkeypatch.setattr(layout, "today", lambda: date(2026, 3, 5))
    append(store, named("b"))
    changed = before ^ set(os.listdir(store.directory))
    assert changed == {f"2026-03-0{day}.jsonl" for day in (1, 2, 4, 5)}


def test_appends_go_on_after_the_directory_is_moved_away(store, tmp_path):
    append(store, named("a"))
    store.directory.rename(tmp_path / "shipped")
    append(store, named("b"))
    assert listed(store) == ["b"]


@pytest.mark.parametrize(("value", "error"), [(0, ValueError), (True, TypeError), (1.0, TypeError), ("1", TypeError)])
def test_bad_counts_are_refused(store, value, error):
    with pytest.raises(error, match="retention_days"):
        LocalCaptureStore("x", retention_days=value)
    with pytest.raises(error, match="limit"):
        listed(store, limit=value)


def test_a_held_lock_blocks_no_event_loop(store):
    async def append_while_locked():
        with files.locked(write(store, TODAY, b"")):
            task = asyncio.create_task(store.append(named("a")))
            await asyncio.sleep(0.01)
            assert not task.done()
        await task

    asyncio.run(append_while_locked())
    assert listed(store) == ["a"]


def test_threads_append_at_once(store):
    batches = [[named(f"{thread}-{n}", input_text="x" * 20_000) for n in range(25)] for thread in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda batch: append(store, *batch), batches))
    written = (store.directory / f"{TODAY}.jsonl").read_bytes().splitlines()
    assert sorted(json.loads(each)["id"] for each in written) == sorted(r.id for batch in batches for r in batch)


WRITER = """
import asyncio, os, signal, sys
from agent_capture import CaptureRecord, LocalCaptureStore
from agent_capture.stores import files

class Dying(files.FileIO):
    def write(self, data):
        super().write(data[:40_000])
        os.kill(os.getpid(), signal.SIGKILL)

async def main(directory, name):
    store = LocalCaptureStore(directory)
    await store.start()
    print("ready", flush=True)
    sys.stdin.read()
    for n in range(40):
        if name == "killed" and n == 10:
            files.FileIO = Dying
        await store.append(CaptureRecord(f"{name}-{n}", "", "", "", (), "", "x" * 70_000, "", content="redacted"))
        print(f"{name}-{n}", flush=True)
        await asyncio.sleep(0.001)

asyncio.run(main(*sys.argv[1:]))
"""


def test_four_processes_lose_nothing_when_one_is_killed_in_mid_write(tmp_path):
    writers = [
        subprocess.Popen([sys.executable, "-c", WRITER, tmp_path, name], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        for name in ("killed", "a", "b", "c")
    ]
    assert [writer.stdout.readline() for writer in writers] == [b"ready\n"] * 4
    for writer in writers:
        writer.stdin.close()
    acknowledged = [name for writer in writers for name in writer.stdout.read().decode().split()]
    assert [writer.wait() for writer in writers] == [-9, 0, 0, 0]
    store = LocalCaptureStore(tmp_path)
    append(store, named("next"))
    assert len(acknowledged) == 130
    assert sorted(listed(store, limit=1000)) == sorted([*acknowledged, "next"])


@given(st.lists(st.sampled_from([b"\n", b"a", b"bcdefg"])).map(b"".join), st.integers(1, 9))
def test_lines_backwards_with_any_block_size(content, size):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "_BLOCK_BYTES", size)
        assert list(files.lines_backwards(io.BytesIO(content))) == content.split(b"\n")[::-1]


def test_the_pipeline_stores_what_it_logs(store):
    pipeline = Pipeline(store=store, redactor=mask)
    with agent_capture.invocation("support", "I am ann@example.com", tracer_provider=pipeline.tracer_provider):
        pass
    [logged] = pipeline.records()
    assert logged.input_text == "I am <EMAIL_1>"
    assert asyncio.run(store.list()) == [logged]
