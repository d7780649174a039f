import asyncio
import gzip
import json
import threading
from pathlib import Path

import pytest

from agent_capture import CaptureRecord, LocalCaptureStore
from agent_capture.otlp.encoding import LogData, PlainResource
from agent_capture.stores import forgetting
from agent_capture.stores.outbox import encode_line
from tests.cli.samples import lines, run, verdict, write

ANN, BEN = "a" * 16, "b" * 16


def ann(number):
    return run(number, userHash=ANN, inputText="ANN'S TEXT")


def ben(number):
    return run(number, userHash=BEN)


def unsent(number, kind, body, user_hash=None):
    log = LogData(f"agent_capture.{kind}", body, {}, PlainResource({}), 0, 0)
    return encode_line(number, log, user_hash, run(number)["invocationId"])


def all_bytes():
    files = [path for path in Path("store").rglob("*") if path.is_file()]
    return b"".join(gzip.decompress(p.read_bytes()) if p.suffix == ".gz" else p.read_bytes() for p in files)


def test_every_part_of_a_store_loses_that_user_and_nothing_else(cli):
    day = write("store/2027-01-10.jsonl", ann(1), ben(2) | {"laterKey": 1})
    with day.open("a") as file:
        file.write(json.dumps(ann(3)).partition("userHash")[0] + "\n" + json.dumps(ann(4)))
    Path("store/2027-01-09.jsonl.gz").write_bytes(gzip.compress(("\ufeff" + lines(ann(5), ben(6))).encode()))
    held = write("store/held/1.jsonl", *({"expires": 2e9, "record": each} for each in (ann(7), ben(8))))
    outbox = write("store/outbox/a/1.jsonl")
    bens_unsent = unsent(10, "record", ben(10), BEN) + unsent(2, "feedback", "Ben's")
    outbox.write_bytes(unsent(9, "feedback", "ANN'S COMMENT") + unsent(9, "record", ann(9), ANN) + bens_unsent)
    write("store/.draft-killed.tmp", ann(1))
    feedback = write(
        "store/feedback/2027-01-10.jsonl",
        *(verdict(number, good=False, comment="ANN'S COMMENT") for number in (1, 7, 9, 99)),
        verdict(4, good=False, comment="ANN'S COMMENT", runId=f"{4:032x}"),
        *(verdict(number, good=False, comment="Ben's") for number in (2, 8)),
    )
    result = cli("forget", "store", "--user-hash", ANN.upper())
    assert result.code == 0 and "3 records" in result.err and "4 verdicts" in result.err
    assert ANN.encode() not in all_bytes() and b"ANN'S" not in all_bytes()
    assert day.read_text() == lines(ben(2) | {"laterKey": 1})
    assert (held.read_text(), outbox.read_bytes()) == (lines({"expires": 2e9, "record": ben(8)}), bens_unsent)
    assert [json.loads(line).get("comment") for line in feedback.read_text().splitlines()] == [None, "Ben's", "Ben's"]
    assert cli("list", "store", "--json").ids == [ben(6)["id"], ben(2)["id"]]
    assert cli("forget", "store", "--user-hash", ANN) == (0, "", "store has nothing of that user.\n")


def test_writers_lose_nothing_meanwhile(cli):
    store, stop, written = LocalCaptureStore("store"), threading.Event(), []

    async def keep_appending(first):
        for number in range(first, first + 10**6):
            await store.append(CaptureRecord.from_json(ben(number)))
            written.append(ben(number)["id"])
            await asyncio.sleep(0.0005)
            if stop.is_set():
                return

    writers = [threading.Thread(target=asyncio.run, args=[keep_appending(n * 10**6)]) for n in (1, 2)]
    for writer in writers:
        writer.start()
    try:
        for number in range(1, 11):
            asyncio.run(store.append(CaptureRecord.from_json(ann(number))))
            assert "Deleted 1 record." in cli("forget", "store", "--user-hash", ANN).err
    finally:
        stop.set()
        for writer in writers:
            writer.join()
    result = cli("list", "store", "--json")
    assert (sorted(result.ids), result.err) == (sorted(written), "")


def test_a_file_that_another_process_replaces_during_the_copy_is_copied_again(cli, monkeypatch):
    path, locked = write("store/held/1.jsonl", ann(1), ben(2), ben(3)), forgetting.locked

    def replace_first(name, **options):
        if name == path and ben(2)["id"] in path.read_text():
            write("new", ann(1), ben(3)).replace(path)
        return locked(name, **options)

    monkeypatch.setattr(forgetting, "locked", replace_first)
    assert cli("forget", "store", "--user-hash", ANN).code == 0
    assert path.read_text() == lines(ben(3))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("copy.jsonl", lines(ann(1), ben(2))),
        ("2027-01-10.jsonl", json.dumps([ann(1), ben(2)], indent=2)),
        ("2027-01-10.jsonl", lines(ann(1), ben(2)).replace("\n", "\r")),
    ],
)
def test_a_file_that_the_store_did_not_write_is_named_and_left_whole(cli, name, text):
    path = write(f"store/{name}")
    path.write_bytes(text.encode())
    cli("forget", "store", "--user-hash", ANN).assert_refused(name, code=1)
    assert path.read_bytes() == text.encode()


def test_bad_input(cli):
    cli("forget", "missing", "--user-hash", ANN).assert_refused("not a store directory")
    cli("forget", ".", "--user-hash", "ann@example.com").assert_refused("16 hex digits")
