"""`list`, `show`, `stats`, `demo` and the start of `view`."""

import os
import socket
import subprocess
import sys
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest
from rich.cells import cell_len

from tests.cli.samples import AWKWARD_TEXT, agent, call, logs, record, record_log, traces, write


@pytest.fixture
def store(cli):
    write(
        "store/2027-01-10.jsonl",
        record("aa1", status="failed", errorType="KeyError", toolCalls=[call(error=True), call("refund")]),
        record("aa2", agentName="billing", capturedAt="2027-01-10T23:30:00-01:00", invocationId="77-1"),
    )
    write(
        "store/2027-01-11.jsonl",
        record("c", capturedAt="2027-01-11T09:00:00Z", status="cancelled", toolCalls=[]),
        record("d", capturedAt="2027-01-11 08:00:00", status="interrupted", invocationId="88-1"),
        record("c", capturedAt="2027-01-11T09:00:00Z", status="cancelled", toolCalls=[]),
    )
    return "store"


@pytest.mark.parametrize(
    ("options", "ids"),
    [
        ("", "aa1 aa2 c d"),
        ("--agent billing", "aa2"),
        ("--status FAILED --status cancelled", "aa1 c"),
        ("--tool refund", "aa1"),
        ("--tool find_order --agent support", "aa1 d"),
        ("--since 2027-01-11T08:00", "c d"),
        ("--since 2027-01-11T10:00+01:00", "c"),
        ("--until 2027-01-10", "aa1"),
        ("--until 2027-01-11T08:00:00Z", "aa1 aa2"),
        ("--id 77 --id c", "aa2 c"),
        ("--limit 2", "d c"),
        ("--limit 3", "aa2 d c"),
        ("--limit 1 --status failed", "aa1"),
    ],
)
def test_filters(cli, store, options, ids):
    assert cli("list", store, "--json", *options.split()).ids == ids.split()


def test_a_time_may_be_counted_back_from_now(cli):
    now = datetime.now(timezone.utc)
    write("f", *(record(str(hours), capturedAt=(now - timedelta(hours=hours)).isoformat()) for hours in (30, 3, 1)))
    assert cli("list", "f", "--json", "--since", "1d", "--until", "90m").ids == ["3"]
    cli("list", "f", "--since", "01/02/2027").assert_refused("--since must be like")


@pytest.mark.parametrize("options", [["--limit", "2"], ["--since", "2027-01-11"]])
def test_older_day_files_are_not_opened(cli, store, options):
    Path("store/2027-01-09.jsonl").write_text("damaged")
    assert "2027-01-09" in cli("list", store).err
    assert cli("list", store, *options).err == ""


@pytest.mark.parametrize("command", ["list store", "list store --limit 1", "show store r1"])
def test_the_first_copy_of_a_record_counts(cli, command):
    write("store/2027-01-10.jsonl", record(inputText="first"), record(inputText="second"))
    write("store/2027-01-11.jsonl", record(inputText="third"))
    assert [each["inputText"] for each in cli(*command.split(), "--json").json] == ["first"]


def test_the_table(cli, store):
    assert cli("list", store, "--id", "aa").out.splitlines() == [
        "ID   TIME (UTC)           AGENT    STATUS             TOOLS               INPUT",
        "aa1  2027-01-10 12:00:00  support  failed (KeyError)  find_order!,refund  Where is order 7?",
        "aa2  2027-01-11 00:30:00  billing  completed          find_order          Where is order 7?",
    ]


def test_a_terminal_gets_the_newest_fifty(cli, monkeypatch):
    write("f", *(record(f"id{number:02}") for number in range(60)))
    assert cli("list", "f").out.count("\n") == 61
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    result = cli("list", "f")
    assert "id10" in result.out and "id09" not in result.out and "newest 50" in result.err


@pytest.mark.parametrize("command", ["list", "list --json", "show", "show --json"])
def test_content_in_a_record_that_is_marked_omitted_is_never_shown(cli, command):
    write(
        "f",
        record(
            content="omitted",
            inputText="SECRET",
            toolCalls=[call(result="SECRET")],
            conversation=conversation(lambda text: "SECRET"),
        ),
    )
    name, *options = command.split()
    result = cli(name, "f", *(["r1"] if name == "show" else []), *options)
    assert "find_order" in result.out and "SECRET" not in result.out


@pytest.mark.parametrize("command", ["list f", "list f --json", "show f r1", "stats f", "stats f --json"])
def test_text_stays_text(cli, command):
    text = "\x1b[2J\x9b\u202e[red]x[/red]:smile:{0}\n"
    write("f", record(agentName=text, errorType=text, inputText=AWKWARD_TEXT, toolCalls=[call(text)]))
    out = cli(*command.split()).out
    assert "[red]x[/red]:smile:{0}" in out
    assert not set(out) & set("\x1b\x9b\u202e")


def test_show_gives_the_whole_record_with_what_its_log_record_knows(cli):
    write("f", logs(record_log(record(outputText="long " * 200 + "END"), {"gen_ai.usage.input_tokens": 22})))
    out = cli("show", "f", "r1").out
    assert all(part in out for part in ("Where is order 7?", 'find_order {"id":7}', "END", "tokens 22 in"))


def conversation(text):
    request = {"name": text("find_order"), "arguments": {"id": 7}}
    return {
        "instructions": text("Be brief.\nBe kind."),
        "historyCut": True,
        "history": [
            {"role": text("user"), "text": text("Hello")},
            {"role": "assistant", "text": "", "toolCalls": [request | {"result": text("packed")}]},
        ],
        "turns": [
            {"agent": text("triage"), "text": "", "errorType": text("TimeoutError")},
            {"text": text("Let me look."), "toolCalls": [request], "finishReason": text("tool_calls")},
        ],
        "documents": [text("Parcels take two days.")],
    }


def test_show_gives_the_whole_conversation(cli):
    assert cli("show", write("f", record(conversation=conversation(str))), "r1").out.splitlines()[3:] == [
        "  system  Be brief.",
        "          Be kind.",
        "  earlier (older messages were cut)",
        "  earlier user: Hello",
        "  earlier assistant:",
        '          └─ find_order {"id":7}',
        "             -> packed",
        "  input   Where is order 7?",
        "  turn 1  triage (TimeoutError)",
        "  turn 2  support (tool_calls): Let me look.",
        '          └─ find_order {"id":7}',
        '  tools   └─ find_order {"id":7}',
        "             -> shipped",
        "  doc 1   Parcels take two days.",
        "  output  Shipped.",
        "",
    ]


def test_a_conversation_stays_text(cli):
    write("f", record(conversation=conversation(lambda text: f"{AWKWARD_TEXT}\n  output  forged")))
    shown = cli("show", "f", "r1").out
    assert shown.count("[red]x[/red] :smile: \\x1b[2J") == 11
    assert not set(shown) & set("\x1b\x9b\x85\r\u2028\u202e") and shown.count("\n  output") == 1


def test_show_finds_by_the_start_of_an_id_and_by_trace(cli, store):
    assert "2027-01-11 00:30:00 UTC" in cli("show", store, "aa2").out
    assert cli("show", store, "ab" * 16, "--json").ids == ["aa1", "c"]
    assert cli("show", store, "aa", "--agent", "billing", "--json").ids == ["aa2"]
    cli("show", store, "aa").assert_refused("fits more than one record or trace, such as aa1 and aa2")
    cli("show", store, "zz").assert_refused("no record with the id zz", code=1)
    cli("show", store, "").assert_refused("must not be empty")


def test_stats(cli, store):
    assert [tuple(row.values()) for row in cli("stats", store, "--json").json] == [
        ("status", "cancelled", 1, 1),
        ("status", "failed", 1, 1),
        ("status", "completed", 1, 0),
        ("status", "interrupted", 1, 0),
        ("agent", "support", 3, 2),
        ("agent", "billing", 1, 0),
        ("tool", "find_order", 3, 1),
        ("tool", "refund", 1, 0),
        ("error_type", "(none)", 1, 1),
        ("error_type", "KeyError", 1, 1),
        ("day", "2027-01-10", 1, 1),
        ("day", "2027-01-11", 3, 1),
    ]
    drawn = [line.split() for line in cli("stats", store).out.splitlines()]
    assert ["support", "3", "2", "█" * 24] in drawn and ["billing", "1", "0"] in drawn


@pytest.mark.parametrize(
    "command",
    [
        "list f",
        "list f --json",
        "show f r1",
        "stats f",
        "issues f",
        "export f -f openai",
        "replay spans",
        "audit spans",
        "--version",
        "--help",
    ],
)
def test_a_closed_pipe_ends_a_command_silently(tmp_path, monkeypatch, command):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    write(tmp_path / "f", record(status="failed"))
    write(tmp_path / "spans", traces(agent(1)))
    reading_end, writing_end = os.pipe()
    os.close(reading_end)
    with open(writing_end, "wb") as pipe:
        arguments = [sys.executable, "-m", "agent_capture", *command.split()]
        done = subprocess.run(arguments, cwd=tmp_path, stdout=pipe, stderr=subprocess.PIPE, check=False)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.parametrize(
    ("command", "closed"),
    [
        ("audit spans", ">&-"),
        ("replay spans --json", ">&-"),
        ("replay spans --json", "2>&-"),
        ("list -", "<&-"),
    ],
)
def test_a_closed_stream_counts_as_the_null_device(tmp_path, command, closed):
    def run(redirection):
        arguments = ["sh", "-c", f'"$0" -m agent_capture {command} {redirection}', sys.executable]
        done = subprocess.run(arguments, cwd=tmp_path, capture_output=True, check=False)
        return done.returncode, done.stdout, done.stderr

    write(tmp_path / "spans", traces(agent(1)))
    assert run(closed) == run(closed.replace("&-", "/dev/null"))


def test_demo(cli):
    result = cli("demo")
    assert result.code == 0 and "<EMAIL_1>" in result.out


def test_version_and_usage(cli):
    assert cli("--version").out.startswith("agent-capture ")
    assert cli("list").code == 2


def test_wide_characters_keep_the_columns_in_line(cli):
    write("f", record("a", agentName="客服"), record("b", agentName="support"))
    rows = cli("list", "f").out.splitlines()[1:]
    assert len({cell_len(row.partition("completed")[0]) for row in rows}) == 1


def test_view_names_the_cause_when_its_port_is_busy(cli):
    write("f", record("a"))
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        result = cli("view", "f", "--port", port)
    assert result == (2, "", f"error: port {port} is already in use: choose another, or leave out --port\n")
