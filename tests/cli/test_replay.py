"""`replay` on made-up telemetry. test_recordings.py has the real frameworks'."""

import base64
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest

from tests.cli.samples import agent, log, logs, span, tool, traces, write
from tests.support.receivers import receiver

ERROR = {"code": 2, "message": "no ada@example.com"}


def replayed(cli, *requests):
    result = cli("replay", write("f", *requests), "--redactor", "keep_all", "--json")
    assert result.code == 0, result.err
    return result.json


def tools_of(records):
    return [[call["name"] for call in record["toolCalls"]] for record in records]


def test_ids_and_times_are_the_original_ones(cli):
    [record] = replayed(cli, traces(agent(0xBEEF, "Hello", trace=0xCAFE, end=1500)))
    assert record["invocationId"] == f"{0xCAFE:032x}-{0xBEEF:016x}"
    assert (record["capturedAt"], record["inputText"]) == ("2027-01-15T08:00:01.500000+00:00", "Hello")


def test_rule_redactor_and_store(cli):
    write("f", traces(agent(1), agent(2, "I am ada@example.com", trace=2, status=ERROR)))
    old = write("store/2001-01-01.jsonl")
    result = cli("replay", "f", "--rule", "failed", "--redactor", "mask", "--error-text", "--store", "store")
    assert result == (0, "", "Found 2 runs in 2 spans and 0 log records, and kept 1 in store.\n")
    [record] = cli("list", "store", "--json").json
    assert (record["inputText"], record["outputText"]) == ("I am <EMAIL_1>", "no <EMAIL_1>")
    assert old.exists()


def test_without_a_redactor_it_shows_structure_only(cli):
    out = cli("replay", write("f", traces(agent(1, "SECRET"), tool(2, parent=1, result="SECRET")))).out
    assert "find_order" in out and "SECRET" not in out


def test_order_and_repeats_in_the_files_do_not_matter(cli):
    first, second = tool(2, "first", parent=1, start=10, end=90), tool(3, "second", parent=1, start=20, end=30)
    other = traces(agent(1, trace=2, start=5), tool(2, "other", parent=1, trace=2, start=6))
    records = replayed(cli, traces(agent(1)), traces(second), other, traces(first), traces(second), other)
    assert tools_of(records) == [["first", "second"], ["other"]]


@pytest.mark.parametrize(("start", "end"), [(-1, 50), (50, 101), (0, 0), (100, 100)])
def test_a_child_whose_clock_is_a_little_off_stays_in_its_run(cli, start, end):
    [record] = replayed(cli, traces(tool(2, parent=1, start=start, end=end, status=ERROR), agent(1)))
    assert [call["error"] for call in record["toolCalls"]] == [True]


def test_each_service_gives_its_own_runs(cli):
    caller = traces(agent(1), tool(2, "ask_billing", parent=1, start=10, end=90))
    callee = traces(agent(3, parent=2, start=20, end=80), tool(4, parent=3, start=30, end=40), service="billing")
    assert sorted(tools_of(replayed(cli, caller, callee))) == [["ask_billing"], ["find_order"]]


def test_content_in_a_separate_file_of_logs(cli):
    run = span(1, "invoke_agent support", {"gen_ai.operation.name": "invoke_agent"})
    chat = span(2, "chat", {"gen_ai.operation.name": "chat"}, parent=1, end=40)
    answer = {"gen_ai.output.messages": [{"role": "assistant", "parts": [{"type": "text", "content": "Shipped."}]}]}
    details = log(None, answer, span=2, time=41, eventName="gen_ai.client.inference.operation.details")
    files = write("logs", logs(details, service="unnamed")), write("traces", traces(chat, run))
    assert cli("replay", *files, "--redactor", "keep_all", "--json").json[0]["outputText"] == "Shipped."


def test_a_list_of_mixed_types_in_a_log_attribute_is_kept(cli):
    run = span(1, "invoke_agent support", {"gen_ai.operation.name": "invoke_agent"})
    chat = span(2, "chat", {"gen_ai.operation.name": "chat"}, parent=1, end=40)
    asked = {"type": "tool_call", "id": "c1", "name": "plot", "arguments": {"row": ["May", 7]}}
    answer = {"gen_ai.output.messages": [{"role": "assistant", "parts": [asked]}]}
    details = log(None, answer, span=2, time=30, eventName="gen_ai.client.inference.operation.details")
    [record] = replayed(cli, logs(details), traces(run, chat, tool(3, "plot", parent=1, start=50, end=60)))
    assert [call["arguments"] for call in record["toolCalls"]] == [{"row": ["May", 7]}]


def test_protobufs_own_json_and_a_span_that_is_its_own_parent(cli):
    run = agent(1, parent=1, kind="SPAN_KIND_CLIENT", events=None, status={"code": "STATUS_CODE_ERROR"})
    run |= {key: base64.b64encode(bytes.fromhex(run[key])).decode() for key in ("traceId", "spanId")}
    [record] = replayed(cli, traces(run))
    assert (record["status"], record["invocationId"]) == ("failed", f"{1:032x}-{1:016x}")


def test_nothing_is_lost_to_a_live_processors_limits(cli):
    calls = [tool(number, parent=1) for number in range(2, 1003)]
    small, large = replayed(cli, traces(agent(1, trace=2, start=-1), agent(1, "word " * 300_000), *calls))
    assert (len(large["inputText"].split()), len(large["toolCalls"])) == (300_000, 1001)
    assert "truncated" not in large and "truncated" not in small


def test_the_shells_settings_have_no_effect(cli, monkeypatch):
    with receiver() as backend:
        for name, value in {
            "SDK_DISABLED": "true",
            "ATTRIBUTE_VALUE_LENGTH_LIMIT": "5",
            "AGENT_CAPTURE_RULE": "failed",
            "AGENT_CAPTURE_STORE_DIRECTORY": "store",
            "AGENT_CAPTURE_RECORD_ENDPOINT": backend.endpoint,
        }.items():
            monkeypatch.setenv(f"OTEL_{name}", value)
        assert [record["inputText"] for record in replayed(cli, traces(agent(1)))] == ["Where is it?"]
    assert not backend.requests and not Path("store").exists()


def test_a_policy_that_is_wrong_or_raises(cli):
    write("f", traces(agent(1, "SECRET")))
    cli("replay", "f", "--rule", "faild").assert_refused("--rule 'faild' is neither a built-in name")
    cli("replay", "f", "--sample-rate", "2").assert_refused("--sample-rate must be from 0 to 1")
    cli("replay", "f", "--store", "f").assert_refused("--store must be a directory")
    Path("raising_policy.py").write_text("def redact(record):\n    raise ValueError(record.input_text)\n")
    result = cli("replay", "f", "--redactor", "raising_policy:redact")
    assert result.code == 1 and "redactor_error (1)" in result.err and "SECRET" not in result.err


def test_a_store_that_cannot_be_written_fails_the_command(cli):
    write("f", traces(agent(1)))
    cli("replay", "f", "--store", "f/below").assert_refused("f/below: Not a directory")
    today = datetime.now(timezone.utc).date()
    for day in today, today + timedelta(days=1):
        Path(f"store/{day}.jsonl").mkdir(parents=True)
    result = cli("replay", "f", "--store", "store")
    assert result.code == 1 and "store_error (1)" in result.err and "in store" not in result.err


def test_it_warns_when_an_earlier_replay_hides_this_one(cli):
    write("f", traces(agent(1)))
    assert "warning" not in cli("replay", "f", "--redactor", "keep_all", "--store", "store").err
    write("f", traces(agent(1), agent(2, trace=2)))
    assert "store already had 1 record of" in cli("replay", "f", "--redactor", "mask", "--store", "store").err


def chat(id, **more):
    messages = [{"role": "user", "content": "Hello"}]
    return span(id, "chat", {"gen_ai.operation.name": "chat", "gen_ai.input.messages": messages}, **more)


def test_an_agent_that_starts_after_its_parent_run_has_ended_is_a_run_of_its_own(cli):
    later = agent(3, name="mailer", parent=2, start=200, end=300), tool(4, "send", parent=3, start=210, end=220)
    records = replayed(cli, traces(agent(1), tool(2, parent=1), *later, tool(5, "late", parent=1, start=200, end=210)))
    assert tools_of(records) == [["find_order"], ["send"]]


def test_a_very_deep_trace_and_parents_in_a_circle(cli):
    chain = [span(id, "step", {}, parent=id - 1) for id in range(2, 3000)]
    assert tools_of(replayed(cli, traces(agent(1), *chain, tool(3000, parent=2999)))) == [["find_order"]]
    assert len(replayed(cli, traces(agent(1, parent=2), span(2, "step", {}, parent=1)))) == 1


@pytest.mark.parametrize("request_span", [[span(1, "checkout", {})], []], ids=["with the span", "without it"])
def test_bare_calls_under_one_span_are_one_run(cli, request_span):
    calls = chat(2, parent=1, end=10), tool(3, parent=1, start=20, end=30), chat(4, parent=1, start=40)
    write("f", traces(*request_span, *calls, tool(1, trace=2)))
    assert "--bare-calls" in cli("replay", "f").err
    [record] = cli("replay", "f", "--bare-calls", "--json").json
    assert (record["agentName"], tools_of([record])) == ("checkout" if request_span else "shop", [["find_order"]])
    assert record["invocationId"].endswith(f"-{1:016x}")


@pytest.mark.parametrize(
    ("request_", "remark"),
    [
        (logs(log("hello")), "There are no spans"),
        (traces(span(1, "GET", {})), "No span is from an AI library"),
        (traces(tool(1)), "none is an agent, a workflow or a model call"),
        (traces(chat(2, parent=1)), "lack their parent"),
        (traces(span(1, "a", {"gen_ai.operation.name": "invoke_agent", "agent_capture.guarded": True})), "a guard has"),
    ],
)
def test_it_says_why_there_is_no_run(cli, request_, remark):
    result = cli("replay", write("f", request_))
    assert (result.code, result.out) == (0, "") and "Found 0 runs" in result.err and remark in result.err


def test_the_conversation_needs_a_redactor(cli):
    write("f", traces(agent(1), chat(2, parent=1)))
    cli("replay", "f", "--conversation").assert_refused("--conversation needs a redactor")
    [record] = cli("replay", "f", "--conversation", "--redactor", "mask", "--json").json
    assert len(record["conversation"]["turns"]) == 1
