"""Files as people save them, and bad input."""

import gzip
import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_capture.otlp.splitting import Splitter
from tests.cli.samples import agent, call, lines, log, logs, record, record_log, traces, write

RECORDS = [record("a", inputText='braces } { "quoted" \\ é'), record("b", toolCalls=[call(), call()]), record("c")]
CLEAN = lines(*RECORDS)
SAVED_AS = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "blank lines": "\n" + CLEAN.replace("\n", "\n \t\n\n"),
    "no last newline": CLEAN.rstrip(),
    "byte order mark": "\ufeff" + CLEAN,
    "pretty-printed": "\n".join(json.dumps(each, indent=2) for each in RECORDS),
    "pretty-printed with tabs and crlf": "".join(json.dumps(r, indent="\t") for r in RECORDS).replace("\n", "\r\n"),
    "array": json.dumps(RECORDS),
    "pretty-printed array": json.dumps(RECORDS, indent=2),
    "array with one to a line": "[\n" + ",\n".join(map(json.dumps, RECORDS)) + "\n]",
    "collector": lines(traces(agent(1)), logs(log("hello"), *map(record_log, RECORDS))),
    "pretty-printed collector": json.dumps(logs(*map(record_log, RECORDS)), indent=2),
}


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_reads_like_a_clean_one(cli, form, pack):
    Path("f").write_bytes(pack(SAVED_AS[form].encode()))
    result = cli("list", "f", "--json")
    assert (result.code, result.err, result.json) == (0, "", RECORDS)


VALUES = st.recursive(
    st.none() | st.text('{}[]",\\\n a'),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text('{}"\\', max_size=2), inner, max_size=3),
    max_leaves=8,
)


@given(VALUES, st.sampled_from([None, 2]), st.data())
def test_a_torn_object_costs_only_itself(value, indent, data):
    whole = json.dumps({"key": value}, indent=indent)
    torn = whole[: data.draw(st.integers(1, len(whole) - 1))]
    skipped = []
    splitter = Splitter(lambda line, cause: skipped.append(line))
    text = f"{whole}\n{torn}\n{whole}\n".encode()
    found = [each for numbered in enumerate(text.splitlines(True), 1) for _, each in splitter.feed(*numbered)]
    assert found == [whole.encode()] * 2
    assert skipped == [whole.count("\n") + 2]


def test_bad_lines_are_counted_with_their_numbers(cli):
    good = [json.dumps(record(name)).encode() for name in "abc"]
    bad = [good[0][:40], b"SECRET", json.dumps(record(schemaVersion=2)).encode(), b'{"id": "\xff"}', b"\0\0\0"]
    deep = b'{"a":' * 5000 + b"1" + b"}" * 5000
    Path("f").write_bytes(b"\n".join([good[0], *bad[:3], good[1], *bad[3:], deep, good[2], b'{"id":']))
    result = cli("list", "f", "--json")
    assert (result.code, result.ids) == (0, ["a", "b", "c"])
    assert "f: skipped 7 bad lines: 2, 3, 4, 6, 7, 8, 10 (" in result.err
    assert "line 4: schemaVersion 2 is unknown" in result.err
    assert "SECRET" not in result.err


def test_a_bad_record_in_a_batch_costs_only_itself(cli):
    write("f", logs(record_log(record("a", content="raw")), record_log(record("b"))))
    result = cli("list", "f", "--json")
    assert result.ids == ["b"]
    assert "skipped 1 bad log record (line 1: 'content' must be" in result.err


def test_what_pythons_json_writes_is_read(cli):
    write("f", record(inputText="half \ud83d", toolCalls=[call(result=float("nan"), arguments=2**70)], reasons=None))
    [read] = cli("list", "f", "--json").json
    assert (read["inputText"], read["reasons"]) == ("half \ufffd", [])
    assert read["toolCalls"] == [call(result="nan", arguments=2**70)]


def test_a_day_file_that_a_power_cut_zeroed_costs_only_its_lost_records(cli):
    write("store/2027-01-10.jsonl", record("a"))
    Path("store/2027-01-11.jsonl").write_bytes(bytes(4096))
    Path("store/2027-01-12.jsonl").write_bytes(bytes(4096) + b"\n" + lines(record("b")).encode())
    result = cli("list", "store", "--json")
    assert (result.code, result.ids, result.err.count("skipped 1 bad line")) == (0, ["a", "b"], 2)


def test_a_cut_gzip_file_gives_what_it_holds(cli):
    Path("f.gz").write_bytes(gzip.compress(CLEAN.encode(), compresslevel=0)[:-30])
    result = cli("list", "f.gz", "--json")
    assert result.ids == ["a", "b"]
    assert "line 3: the compressed data is cut short" in result.err


@pytest.mark.parametrize("command", [["list"], ["stats"], ["export", "-f", "adk"], ["replay"], ["audit"]])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "f does not exist"),
        (b"id,status\n1,failed\n", "line 1: not a JSON object"),
        (b'{"name": "cases", "cases": []}', "f holds no "),
        (b"\x89PNG\r\n\x1a\n\0\0\0\r", "binary file"),
        (b"\0\0\n\x10\n\x8d\x14", "the message is cut short"),
        (CLEAN.encode("utf-16"), "UTF-16"),
        (b"[1, 2, 3]", "not a JSON object"),
    ],
    ids=["missing", "csv", "other json", "image", "protobuf", "utf-16", "numbers"],
)
def test_the_wrong_kind_of_file_gets_one_line(cli, command, content, cause):
    if content is not None:
        Path("f").write_bytes(content)
    cli(*command, "f").assert_refused(cause)


def test_traces_and_records_are_not_taken_for_each_other(cli):
    cli("list", write("traces", traces(agent(1)))).assert_refused("not capture records: try `replay`")
    cli("audit", write("records", record())).assert_refused("holds no traces or logs")


def test_directories(cli):
    Path("store").mkdir()
    assert cli("list", "store") == (0, "", "No records.\n")
    Path("store/notes.txt").write_text("x")
    cli("list", "store").assert_refused("no .jsonl or .json file")
    write("store/2027-01-11.JSONL", record("b"))
    Path("store/2027-01-10.jsonl.gz").write_bytes(gzip.compress(lines(record("a")).encode()))
    assert cli("list", "store", "--json").ids == ["a", "b"]


def test_standard_input_is_read_without_loading_the_sdk_or_rich():
    command = [sys.executable, "-X", "importtime", "-m", "agent_capture", "list", "-", "--json"]
    done = subprocess.run(command, input=gzip.compress(CLEAN.encode()), capture_output=True, check=True)
    assert [json.loads(line) for line in done.stdout.splitlines()] == RECORDS
    assert b"opentelemetry" not in done.stderr and b" rich" not in done.stderr
