"""`export`. The real loaders read its files in tests/integration/evals."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from agent_capture.core.event import SIGNALS
from agent_capture.evals.formats import FORMATS
from tests.cli.samples import call, lines, record, write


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
        "warning: 1 case with no target, and Inspect's includes() and match() pass any answer then",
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
    cli("export", "f", "-f", "pydantic-evals", "-o", "link.json", "--id", "b", "--replace")
    assert [case["name"] for case in json.loads(target.read_text())["cases"]] == ["b"]
    assert target.stat().st_mode & 0o777 == 0o644


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("options", [[], ["--replace"]])
def test_a_failure_halfway_leaves_the_old_file(cli, name, options):
    cli("export", write("earlier", record("earlier")), "-f", name, "-o", "old.json")
    before = {file: Path(file).read_bytes() for file in os.listdir()}
    write("store/1.jsonl", record())
    Path("store/2.jsonl").write_bytes(b"\0binary")
    cli("export", "store", "-f", name, "-o", "old.json", *options).assert_refused("binary file")
    assert {file: Path(file).read_bytes() for file in os.listdir() if file != "store"} == before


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


# Merging

FILES = {"pydantic-evals": "c.json", "adk": "c.evalset.json", "inspect": "c.jsonl", "openai": "c.jsonl"}
LAYOUTS = [*FILES.items(), ("inspect", "c.json")]


def asking(*names):
    return write("f", *(record(name, inputText=f"Question {name}?") for name in names))


def load(file):
    text = Path(file).read_text()
    return [json.loads(line) for line in text.splitlines()] if file.endswith(".jsonl") else json.loads(text)


def cases_of(document):
    return document if isinstance(document, list) else document.get("cases", document.get("eval_cases"))


def save(file, document):
    text = lines(*document) if file.endswith(".jsonl") else json.dumps(document, indent=4)
    Path(file).write_text(text)
    return text


def questions(file):
    return re.findall(r"Question (\w)\?", json.dumps(load(file)))


@pytest.mark.parametrize(("name", "file"), LAYOUTS)
def test_exporting_again_adds_new_cases_and_keeps_edits_and_deletions(cli, name, file):
    cli("export", asking("a", "b"), "-f", name, "-o", file)
    document = load(file)
    cases_of(document)[0]["mine"] = "by hand"
    del cases_of(document)[1]
    edited = save(file, document)

    result = cli("export", asking("a", "b", "c", "d"), "-f", name, "-o", file)
    assert questions(file) == ["a", "c", "d"]
    assert Path(file).read_text().startswith(edited[: edited.index("by hand") + 8])
    assert "Left 1 case" in result.err and "since deleted" in result.err and "Wrote 2 cases" in result.err

    before = Path(file).read_bytes()
    assert cli("export", "f", "-f", name, "-o", file).code == 0
    assert Path(file).read_bytes() == before

    cli("export", asking("b", "a"), "-f", name, "-o", file, "--replace")
    assert questions(file) == ["b", "a"] and "by hand" not in Path(file).read_text()
    cli("export", asking("c"), "-f", name, "-o", file)
    assert questions(file) == ["b", "a", "c"]


@pytest.mark.parametrize(("name", "file"), LAYOUTS)
def test_a_file_without_its_note_gets_no_case_twice_and_a_deleted_file_starts_afresh(cli, name, file):
    cli("export", asking("a"), "-f", name, "-o", file)
    Path(f".{file}.exported").unlink()
    cli("export", asking("a", "b"), "-f", name, "-o", file)
    assert questions(file) == ["a", "b"]
    Path(file).unlink()
    cli("export", "f", "-f", name, "-o", file)
    assert questions(file) == ["a", "b"]


def test_two_records_with_one_question_are_two_openai_cases(cli):
    for name in "ab":
        cli("export", write("f", record(name)), "-f", "openai", "-o", "c.jsonl")
    assert len(load("c.jsonl")) == 2


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("cases", ["", '{"inputs": "Question é? ]"}'])
def test_new_cases_go_into_the_list_of_cases_whatever_stands_around_it(cli, encoding, cases):
    text = f'{{"evaluators": [], "x": {{"cases": []}},\r\n "cases" : [ {cases} ], "report_evaluators": []}}'
    Path("c.json").write_bytes(text.encode(encoding))
    cli("export", asking("a"), "-f", "pydantic-evals", "-o", "c.json")
    document = json.loads(Path("c.json").read_bytes().decode())
    assert document["cases"].pop()["name"] == "a"
    assert document == json.loads(text)


@pytest.mark.parametrize(
    ("name", "file", "text", "cause"),
    [
        ("pydantic-evals", "c.json", '{"cases": [{"inputs": "x"},]}', "not valid JSON"),
        ("pydantic-evals", "c.json", '{"eval_cases": []}', "another format"),
        ("inspect", "c.jsonl", '{"messages": []}\n', "another format"),
        ("openai", "c.jsonl", '{"messages": []}\n{"messages"\n', "line 2"),
        ("openai", "c.jsonl", '{"messages": 7}\n', "another format"),
    ],
)
def test_a_file_that_cannot_be_added_to_is_left_as_it_is(cli, name, file, text, cause):
    Path(file).write_text(text)
    cli("export", asking("a"), "-f", name, "-o", file).assert_refused(cause)
    assert Path(file).read_text() == text and sorted(os.listdir()) == [file, "f"]


def test_pytest_cases_are_added_to_a_folder(cli):
    a, b, c = (letter * 32 for letter in "abc")
    cli("export", asking(a, b), "-f", "pytest", "-o", "cases")
    Path(f"cases/{a}.json").write_text("half edited")
    Path(f"cases/{b}.json").unlink()
    Path("cases/mine.json").write_text("mine")
    cli("export", asking(a, b, c), "-f", "pytest", "-o", "cases")
    assert sorted(path.stem for path in Path("cases").glob("*.json")) == [a, c, "mine"]
    assert Path(f"cases/{a}.json").read_text() == "half edited"
    cli("export", asking(a, b), "-f", "pytest", "-o", "cases", "--replace")
    assert sorted(path.stem for path in Path("cases").glob("*.json")) == [a, b, "mine"]
    assert load(f"cases/{a}.json")["record"]["id"] == a
    cli("export", "f", "-f", "pytest").assert_refused("name their folder with -o")
    cli("export", "f", "-f", "pytest", "-o", "cases/mine.json").assert_refused("need a folder")


# What becomes a case

HISTORY = [
    {"role": "user", "text": "I am <EMAIL_1>."},
    {"role": "assistant", "text": "", "toolCalls": [{"name": "find", "arguments": {"id": 7}, "result": "found"}]},
    {"role": "assistant", "text": "Cancel it?"},
]


@pytest.mark.parametrize("conversation", [None, {"history": [], "historyCut": True}])
def test_a_follow_up_without_its_history_is_left_out(cli, conversation):
    write("f", record("a", historyLength=0), record("b", historyLength=1, conversation=conversation))
    result = cli("export", "f", "-f", "inspect")
    assert result.ids == ["a"] and "Skipped 1 record: a follow-up" in result.err
    assert cli("export", "f", "-f", "inspect", "--follow-ups").ids == ["a", "b"]


@pytest.mark.parametrize("name", FORMATS)
def test_history_comes_before_the_input_with_fictional_values(cli, name):
    write("f", record(inputText="Yes.", historyLength=1, conversation={"history": HISTORY}))
    out = cli("export", "f", "-f", name).out
    assert "<EMAIL_1>" not in out and re.search(r"I am user1@example\.com.*Cancel it\?", out) and "Yes." in out
    assert "I am <EMAIL_1>." in cli("export", "f", "-f", name, "--keep-placeholders").out


@pytest.mark.parametrize(
    "fault",
    [{"signals": [signal]} for signal in SIGNALS] + [{"reasons": ["feedback"]}, {"toolCalls": [call(error=True)]}],
)
def test_a_run_with_a_fault_is_not_the_expected_behaviour(cli, fault):
    result = cli(
        "export", write("f", record("good", signals=[]), record("bad", **fault)), "-f", "inspect", "--expected"
    )
    assert [case.get("target") for case in result.json] == ["Shipped.", None]
    assert "too old" not in result.err and "1 case with no target" in result.err


def test_a_record_that_cannot_have_signals_gets_a_warning(cli):
    result = cli("export", write("f", record()), "-f", "inspect", "--expected")
    assert "too old" in result.err and "target" not in result.err


def test_only_the_agents_own_calls_are_expected(cli):
    calls = [
        call("ask billing"),
        call("refund", agent="billing"),
        call("transfer_to_agent", arguments={"agent_name": "returns"}),
        call("label", agent="returns"),
    ]
    write("f", record("a" * 32, toolCalls=calls))
    messages = cli("export", "f", "-f", "openai", "--expected").json[0]["messages"]
    names = [request["function"]["name"] for message in messages for request in message.get("tool_calls", ())]
    assert names == ["ask_billing", "transfer_to_agent"]
    cli("export", "f", "-f", "pytest", "--expected", "-o", "cases")
    expected = load(f"cases/{'a' * 32}.json")["expected"]
    assert [each["name"] for each in expected["tool_calls"]] == ["ask billing", "transfer_to_agent"]
    # ADK's evaluator also sees the calls of an agent that took over.
    [case] = json.loads(cli("export", "f", "-f", "adk", "--expected").out)["eval_cases"]
    uses = case["conversation"][0]["intermediate_data"]["tool_uses"]
    assert [use["name"] for use in uses] == ["ask billing", "transfer_to_agent", "label"]


def test_per_issue_takes_the_first_usable_runs_of_each(cli):
    def failed(name, error, **fields):
        return record(name, status="failed", errorType=error, **fields)

    runs = [failed("cut", "A", truncated=True), *(failed(f"a{n}", "A") for n in range(3)), failed("b", "B"), record()]
    result = cli("export", write("f", *runs), "-f", "inspect", "--per-issue", "2")
    assert result.ids == ["a0", "a1", "b"]
    assert "1 record: more than 2 for one issue" in result.err and "1 record: in no issue" in result.err


def test_an_id_that_matches_nothing_is_named(cli):
    result = cli("export", asking("a1", "b1"), "-f", "inspect", "--id", "a1", "--id", "dead")
    assert result.ids == ["a1"] and re.findall("has the id (.*)", result.err) == ["dead"]
