"""`export`. The real loaders read its files in tests/integration/evals."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from agent_capture.evals.formats import FORMATS
from tests.cli.samples import call, record, write


def test_it_says_what_it_left_out_and_why(cli):
    write(
        "f",
        record("a", content="omitted"),
        record("a"),
        record("a"),
        record("b", content="omitted"),
        record("c", truncated=True),
        record("d", inputText=" "),
    )
    result = cli("export", "f", "--format", "inspect")
    assert (result.code, result.ids) == (0, ["a"])
    assert [line.partition(" (")[0].rstrip(".") for line in result.err.splitlines()] == [
        "Skipped 2 records: content omitted",
        "Skipped 1 record: truncated",
        "Skipped 1 record: no input text",
        "Skipped 1 record: duplicate of an exported record",
        "Wrote 1 case to standard output",
    ]


@pytest.mark.parametrize(
    ("name", "mark"),
    [("pydantic-evals", "expected_output"), ("adk", "final_response"), ("inspect", "target"), ("openai", "assistant")],
)
def test_an_answer_is_expected_only_on_request_and_only_from_a_completed_run(cli, name, mark):
    write("good", record())
    write("failed", record(status="failed", outputText="rate limit exceeded"))
    assert mark not in cli("export", "good", "-f", name).out
    assert mark in cli("export", "good", "-f", name, "--expected").out
    result = cli("export", "failed", "-f", name, "--expected")
    assert mark not in result.out and "No expected answer in 1 case" in result.err


def test_openai_messages(cli):
    write("f", record(toolCalls=[call(result={"state": "shipped"})]))
    request = {"id": "call_1", "type": "function", "function": {"name": "find_order", "arguments": '{"id":7}'}}
    assert cli("export", "f", "-f", "openai", "--expected").json[0]["messages"] == [
        {"role": "user", "content": "Where is order 7?"},
        {"role": "assistant", "content": None, "tool_calls": [request]},
        {"role": "tool", "tool_call_id": "call_1", "content": '{"state":"shipped"}'},
        {"role": "assistant", "content": "Shipped."},
    ]


def test_a_new_file_is_for_its_owner_and_an_old_one_keeps_its_mode_and_links(cli):
    write("f", record("a"), record("b"))
    assert cli("export", "f", "-f", "pydantic-evals", "-o", "new/prod.json").code == 0
    target = Path("new/prod.json")
    assert target.stat().st_mode & 0o777 == 0o600
    target.chmod(0o644)
    Path("link.json").symlink_to(target)
    cli("export", "f", "-f", "pydantic-evals", "-o", "link.json", "--id", "b")
    assert [case["name"] for case in json.loads(target.read_text())["cases"]] == ["b"]
    assert target.stat().st_mode & 0o777 == 0o644


@pytest.mark.parametrize("name", FORMATS)
def test_a_failure_halfway_leaves_the_old_file(cli, name):
    write("store/1.jsonl", record())
    Path("store/2.jsonl").write_bytes(b"\0binary")
    Path("old.json").write_text("old")
    cli("export", "store", "-f", name, "-o", "old.json").assert_refused("binary file")
    assert Path("old.json").read_text() == "old"
    assert sorted(os.listdir()) == ["old.json", "store"]


def test_no_case_means_no_file(cli):
    result = cli("export", write("f", record(content="omitted")), "-f", "adk", "-o", "out.json")
    assert result.code == 1 and "nothing was written" in result.err and not Path("out.json").exists()


def test_a_bad_destination(cli):
    write("store/a.jsonl", record())
    cli("export", "store", "-f", "adk", "-o", "./store/a.jsonl").assert_refused("part of the source")
    cli("export", "store", "-f", "adk", "-o", "store").assert_refused("store: Is a directory")
    cli("export", "store", "-f", "adk", "-o", "store/a.jsonl/x").assert_refused("a.jsonl/x: Not a directory")
    Path("loop").symlink_to("loop")
    cli("export", "store", "-f", "adk", "-o", "loop").assert_refused("loop: Too many levels of symbolic links")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk_under_standard_output_gets_one_line(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    command = [sys.executable, "-m", "agent_capture", "export", write(tmp_path / "f", record()), "-f", "adk"]
    with open("/dev/full", "wb") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert (done.returncode, done.stderr) == (2, "error: [Errno 28] No space left on device\n")
