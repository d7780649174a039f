"""`issues`, the filters on issues, and feedback joined to its record."""

import subprocess
import sys
from pathlib import Path

import pytest

from agent_capture import CaptureRecord
from tests.cli.samples import call, lines, log, logs, record, record_log, run, verdict, write


def evaluation(trace, label, *, span=1, time=50, **attributes):
    attributes |= {"gen_ai.evaluation.name": "user_feedback", "gen_ai.evaluation.score.label": label}
    return log(None, attributes, span=span, trace=trace, time=time, eventName="gen_ai.evaluation.result")


@pytest.fixture
def store(cli):
    lookup = {"issue": "a" * 12, "status": "failed", "errorType": "KeyError", "errorSite": "shop.orders:find"}
    lookup["toolCalls"] = [call(error=True, errorType="KeyError", result="no key 'Straße'")]
    write(
        "store/2027-01-10.jsonl",
        run(1, **lookup, release="1.10", userHash="1" * 16, capturedAt="2027-01-10T12:00:00.000001+00:00"),
        run(2, **lookup, release="1.9", userHash="1" * 16, capturedAt="2027-01-10T01:00:00+01:00"),
        run(3, **lookup, release="1.10", userHash="2" * 16),
        run(3, **lookup, release="1.10", userHash="2" * 16),
        run(4, issue="b" * 12, signals=["tool_loop"], conversation={"history": [{"role": "user", "text": "Earlier"}]}),
        run(5),
        run(6, agentName="billing"),
        run(7),
        run(8, reasons=["feedback"]),
    )
    write(
        "store/feedback/2027-01-11.jsonl",
        verdict(1, good=False),
        verdict(5, good=False, comment="Not what I asked"),
        verdict(6, good=False),
        verdict(7, good=True, minute=2),
        verdict(7, good=False, minute=1),
    )
    write("store/held/1.jsonl", {"expires": 2e9, "record": run(9, status="failed")})
    return "store"


def numbers(result):
    return [int(each, 16) for each in result.ids]


def test_each_cause_is_one_row_with_true_counts(cli, store):
    rows = cli("issues", store, "--json").json
    assert rows[0] == {
        "issue": "a" * 12,
        "title": "support: KeyError in find_order at shop.orders:find",
        "runs": 3,
        "users": 2,
        "firstSeen": "2027-01-10T00:00:00.000000+00:00",
        "lastSeen": "2027-01-10T12:00:00.000001+00:00",
        "releases": ["1.9", "1.10"],
    }
    assert {row["title"]: (row["runs"], row["users"], row["releases"]) for row in rows[1:]} == {
        "support: bad feedback": (2, None, []),
        "billing: bad feedback": (1, None, []),
        "support: tool_loop": (1, None, []),
    }
    assert numbers(cli("list", store, "--json", "--issue", rows[1]["issue"])) == [5, 8]


def test_the_table_has_a_trend_for_each_row(cli, store):
    result = cli("issues", store, "--limit", "1")
    assert result.out.splitlines()[1].split()[:6] == ["a" * 12, "3", "2", "▄··········█", "1.9", "support:"]
    assert "largest of 4 issues" in result.err
    assert cli("issues", store, "--id", f"{7:032x}") == (0, "", "No issues.\n")


def test_records_of_release_0_1_get_their_issues_when_they_are_read(cli):
    failed = {"status": "failed", "errorType": "TimeoutError"}
    write("f", record("a", **failed), record("b", **failed), record("c", toolCalls=[call(error=True)]), record("d"))
    rows = [(row["title"], row["runs"]) for row in cli("issues", "f", "--json").json]
    assert rows == [("support: TimeoutError", 2), ("support: tool_error in find_order", 1)]
    assert cli("list", "f", "--json", "--signal", "tool_error").ids == ["c"]


@pytest.mark.parametrize(
    ("options", "found"),
    [
        ("--issue aaa", [1, 2, 3]),
        ("--release 1.9", [2]),
        ("--signal tool_loop", [4]),
        ("--error-type KeyError --release 1.10", [1, 3]),
        ("--grep STRASSE", [1, 2, 3]),
        ("--grep earlier --grep asked", [4, 5]),
        ("--grep .*", []),
        ("--grep agentName", []),
    ],
)
def test_filters(cli, store, options, found):
    assert numbers(cli("list", store, "--json", *options.split())) == found


def test_a_search_works_where_content_is_otherwise_skipped(cli, store):
    assert [row["runs"] for row in cli("issues", store, "--json", "--grep", "no key").json] == [3]


def test_feedback_is_shown_and_survives_a_copy_of_the_records(cli, store):
    shown = cli("show", store, f"{5:032x}").out
    assert "bad  Not what I asked" in shown and "redacted" not in shown
    assert "completed (disliked)" in cli("list", store, "--id", f"{5:032x}").out
    Path("copy.jsonl").write_text(cli("list", store, "--json").out)
    assert cli("issues", "copy.jsonl", "--json") == cli("issues", store, "--json")


def test_every_field_of_a_record_is_read_and_printed(cli):
    conversation = {"instructions": "Help", "history": [], "documents": ["d"], "historyCut": True}
    conversation["turns"] = [{"text": "", "toolCalls": [{"name": "f", "arguments": {"a": [1]}}]}]
    fields = {"durationMs": 1.5, "labels": {"a": 1}, "models": ["m"], "historyLength": 0, "truncated": True}
    data = CaptureRecord.from_json(run(1, conversation=conversation, **fields)).to_json()
    assert cli("list", write("f", data), "--json").json == [data]
    [stripped] = cli("list", write("f", data | {"content": "omitted"}), "--json").json
    assert stripped == CaptureRecord.from_json(data | {"content": "omitted"}).to_json()


def test_in_the_collectors_files_feedback_may_stand_anywhere(cli):
    write("out/a.jsonl", logs(evaluation(1, "bad")), logs(*(record_log(run(n)) for n in (1, 2, 3))))
    late = [evaluation(2, "bad", **{"gen_ai.evaluation.explanation": "RAW"}), evaluation(3, "bad", time=40)]
    write("out/b.jsonl", logs(*late, evaluation(3, "good")))
    for options in ([], ["--limit", "5"]):
        result = cli("list", "out", "--json", *options)
        assert [each["feedback"]["good"] for each in result.json] == [False, False, True]
        assert "RAW" not in result.out


@pytest.mark.parametrize(
    ("scope", "span", "disliked"),
    [("other", 1, [1]), ("other", 9, [1, 2]), ("agent_capture", 1, [1]), ("agent_capture", 9, [])],
)
def test_an_event_under_any_span_means_the_trace_unless_it_names_a_run(cli, scope, span, disliked):
    runs = [run(1), run(2, invocationId=f"{1:032x}-{2:016x}")]
    write("f", logs(*map(record_log, runs)), logs(evaluation(1, "bad", span=span), scope=scope))
    write("store/2027-01-10.jsonl", *runs)
    write("store/feedback/2027-01-10.jsonl", verdict(1, good=False, span=span, anySpan=scope == "other"))
    for source in ("f", "store"):
        assert [int(each["id"], 16) for each in cli("list", source, "--json").json if "feedback" in each] == disliked


def test_late_feedback_on_standard_input_counts():
    command = [sys.executable, "-m", "agent_capture", "issues", "-", "--json"]
    text = lines(logs(record_log(run(1))), logs(evaluation(1, "bad")))
    assert "bad feedback" in subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout


def test_a_bad_line_of_feedback_is_named_and_costs_only_itself(cli, store):
    path = Path("store/feedback/2027-01-11.jsonl")
    path.write_bytes(b'{"runId": "torn\n' + path.read_bytes().rstrip())
    result = cli("issues", store, "--json")
    assert len(result.json) == 4 and "skipped 1 bad line" in result.err and path.name in result.err


def test_a_store_that_only_holds_runs_is_empty(cli):
    write("store/held/1.jsonl", {"expires": 2e9, "record": run(1, status="failed")})
    assert cli("issues", "store") == (0, "", "No records.\n")
