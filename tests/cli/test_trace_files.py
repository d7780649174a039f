"""One run in each format that people export. All give the record that its OTLP/JSON gives."""

import gzip
import json
import struct
import sys
from contextlib import closing
from datetime import datetime, timezone
from io import StringIO
from pathlib import Path

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

from agent_capture.otlp.files import Source
from agent_capture.otlp.formats import read_json
from agent_capture.otlp.sorting import SortedTraces
from tests.cli.samples import agent, lines, log, logs, pairs, record, record_log, span, traces, write
from tests.support import runs
from tests.support.gateway import encoded

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

START = 1_800_000_000 * 10**9
ERROR = {"exception.type": "KeyError", "exception.message": "no such order"}
QUESTION = json.dumps([{"role": "user", "content": "Where is it? é"}])
# Each span's id, parent, name, attributes, start in milliseconds, and whether it failed.
RUN = [
    (3, 2, "chat", {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 7}, 2, False),
    (4, 2, "execute_tool find", {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "find"}, 3, True),
    (2, 1, "invoke_agent a", {"gen_ai.operation.name": "invoke_agent", "gen_ai.input.messages": QUESTION}, 1, True),
]
METRICS = {"resourceMetrics": [{"scopeMetrics": [{"metrics": [{"name": "sixteen.letters!", "sum": {}}]}]}]}


def otlp(run=RUN):
    failure = {"status": {"code": 2}, "events": [{"name": "exception", "attributes": pairs(ERROR)}]}
    return traces(
        *(
            span(id, name, attributes, parent=parent, start=start, **failure if failed else {})
            for id, parent, name, attributes, start, failed in run
        )
    )


def tempo():
    [group] = otlp()["resourceSpans"]
    old = [{"instrumentationLibrary": scope["scope"], "spans": scope["spans"]} for scope in group["scopeSpans"]]
    return {"batches": [{"resource": group["resource"], "instrumentationLibrarySpans": old}]}


def jaeger(run=RUN):
    def tags(attributes):
        return [{"key": key, "type": "any", "value": value} for key, value in attributes.items()]

    spans = [
        {
            "traceID": "1",
            "spanID": f"{id:x}",
            "operationName": name,
            "references": [{"refType": "CHILD_OF", "traceID": "1", "spanID": f"{parent:x}"}],
            "startTime": START // 1000 + start * 1000,
            "duration": (100 - start) * 1000,
            "tags": tags(attributes | {"otel.scope.name": "app", "span.kind": "internal", "error": failed}),
            "logs": [{"timestamp": START // 1000, "fields": tags({"event": "exception"} | ERROR)}] * failed,
            "processID": "p1",
            "warnings": None,
        }
        for id, parent, name, attributes, start, failed in run
    ]
    return {"data": [{"traceID": "1", "spans": spans, "processes": {"p1": {"serviceName": "shop", "tags": None}}}]}


def dump(spell, run=RUN):
    return [
        {
            "name": name,
            "attributes": attributes,
            "resource": {"attributes": {"service.name": "shop"}},
            "start_time": START + start * 10**6,
            "end_time": START + 10**8,
            **spell(id, parent, failed),
        }
        for id, parent, name, attributes, start, failed in run
    ]


def nested_ids(id, parent, failed):
    return {
        "context": {"trace_id": 1, "span_id": id},
        "parent": {"trace_id": 1, "span_id": parent},
        "status": {"status_code": "error" if failed else "ok", "description": None},
        "events": [{"name": "exception", "attributes": ERROR, "timestamp": START}] * failed,
    }


def flat_ids(id, parent, failed):
    return {
        "trace_id": f"{1:032x}",
        "span_id": f"{id:016x}",
        "parent_span_id": f"{parent:016x}",
        "scope": {"name": "app"},
        "status": {"code": "ERROR" if failed else "UNSET"},
        "span_events": [{"event_name": "exception", "attributes": ERROR}] * failed,
    }


def framed(*messages):
    return b"".join(struct.pack(">I", len(message)) + message for message in messages)


def text(value, **options):
    return json.dumps(value, **options).encode()


SIGNALS = [METRICS, otlp(), logs(log("hello", span=3))]
FORMATS = {
    "tempo": text(tempo()),
    "tempo's api v2": text({"trace": otlp()}),
    "jaeger": text(jaeger(), indent=4),
    "one jaeger trace": text(jaeger()["data"][0]),
    "jaeger's api v3": text({"result": otlp()}),
    "a dump with nested ids": text({"spans": dump(nested_ids), "other": 1}, indent=2),
    "a dump with flat ids": text(dump(flat_ids), indent=2),
    "protobuf": framed(*map(encoded, SIGNALS)),
    "protobuf, each batch in zstd": framed(*(zstd.compress(encoded(each)) for each in SIGNALS)),
    "protobuf in zstd": zstd.compress(framed(*map(encoded, SIGNALS))),
    "protobuf in gzip": gzip.compress(framed(*map(encoded, SIGNALS))),
    "json, each batch in zstd": framed(*(zstd.compress(text(each)) for each in SIGNALS)),
    "json in zstd": b"".join(zstd.compress(lines(each).encode()) for each in SIGNALS),
}


def replayed(cli, path):
    result = cli("replay", path, "--redactor", "keep_all", "--error-text", "--json")
    assert result.code == 0 and "warning" not in result.err, result.err
    return result.json


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_gives_the_same_record_and_findings(cli, name):
    Path("f").write_bytes(FORMATS[name])
    [expected] = replayed(cli, write("otlp", otlp()))
    assert (expected["errorType"], expected["inputText"], expected["inputTokens"]) == ("KeyError", "Where is it? é", 7)
    assert replayed(cli, "f") == [expected]
    places = [[(row["place"], row["key"]) for row in cli("audit", path, "--json").json] for path in ("f", "otlp")]
    assert places[0] == places[1] != []


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("command", ["audit", "audit --text order", "replay --redactor keep_all --json"])
def test_a_second_copy_in_any_format_changes_nothing(cli, name, command):
    Path("copy").write_bytes(FORMATS[name])
    alone = cli(*command.split(), write("otlp", *SIGNALS))
    assert "3 spans and 1 log record" in alone.err
    assert cli(*command.split(), "otlp", "copy") == cli(*command.split(), "copy", "otlp") == alone


@pytest.mark.parametrize("nanoseconds_apart", [0, 1])
@pytest.mark.parametrize("encode", [text, lambda request: framed(encoded(request))], ids=["json", "protobuf"])
@pytest.mark.parametrize("exports", [1, 2])
def test_a_message_that_was_said_twice_is_no_copy(cli, nanoseconds_apart, encode, exports):
    events = [
        log({"content": words}, span=2, eventName=f"gen_ai.{role}.message", timeUnixNano=START + nanoseconds_apart * n)
        for n, (role, words) in enumerate([("user", "yes"), ("assistant", "Sure?"), ("user", "yes")])
    ]
    Path("logs").write_bytes(encode(logs(*events)) * exports)
    root = span(1, "invoke_agent a", {"gen_ai.operation.name": "invoke_agent"})
    write("spans", traces(root, span(2, "chat", {"gen_ai.operation.name": "chat"}, parent=1)))
    result = cli("replay", "spans", "logs", "--redactor", "keep_all", "--json")
    assert [(run["inputText"], run["historyLength"]) for run in result.json] == [("yes", 1)]
    assert "3 log records" in result.err


@pytest.mark.parametrize("span_id", [None, 3])
@pytest.mark.parametrize("origin", ["service", "scope"])
def test_the_same_line_from_two_origins_counts_twice(cli, span_id, origin):
    said = log("SECRET", span=span_id, eventName="gen_ai.user.message")
    result = cli("audit", write("f", logs(said), logs(said, **{origin: "other"})))
    assert "2 log records, and found payloads in 2" in result.err


def test_a_log_record_counts_once_however_it_was_batched(cli):
    attributes = {"gen_ai.system": "openai", "note": "SECRET"}
    earlier, said = log("hello", span=3, time=10), log("SECRET", attributes, span=3)
    reordered = log("SECRET", dict(reversed(attributes.items())), span=3)
    alone = cli("audit", write("f", logs(earlier, said)), "--text", "secret")
    assert "2 log records, and found payloads in 1, and the text in 2 places" in alone.err
    assert cli("audit", write("f", logs(reordered), logs(earlier, said)), "--text", "secret") == alone


def test_a_log_record_as_the_console_exporter_prints_it(cli):
    printed = {"body": "SECRET", "severity_number": 9, "timestamp": "2027-01-15T08:00:00.050001Z", "trace_id": "0x0"}
    result = cli("audit", write("f", printed | {"event_name": "gen_ai.user.message"}))
    assert "1 log record, and found payloads in 1" in result.err


def test_log_records_in_no_trace_stay_in_their_batches(tmp_path):
    batch = logs(*(log("hello", time=time) for time in range(50)))
    with closing(SortedTraces(Source([write(tmp_path / "f", batch, batch)]))) as batches:
        assert [len(each.logs) for each in batches] == [50, 50]


def test_a_text_in_a_metric_that_was_exported_twice_counts_once(cli):
    result = cli("audit", write("f", METRICS, METRICS), "--text", "sixteen", "--json")
    assert [row["count"] for row in result.json] == [1]


def test_what_the_sdks_console_exporter_prints(cli):
    printed, provider = StringIO(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(out=printed)))
    runs.run(provider.get_tracer("app"), question="Where is it?", error=KeyError("b-7"))
    Path("f").write_text(printed.getvalue())
    [run] = replayed(cli, "f")
    assert (run["status"], run["errorType"], run["inputText"]) == ("failed", "KeyError", "Where is it?")
    assert abs(datetime.fromisoformat(run["capturedAt"]) - datetime.now(timezone.utc)).total_seconds() < 600


def test_a_dumped_time_in_another_unit_is_not_guessed_at(cli):
    seconds = [each | {"start_time": 1_800_000_000.5} for each in dump(flat_ids)]
    cli("replay", write("f", *seconds)).assert_refused("a time is neither in nanoseconds nor in ISO 8601")


@pytest.mark.parametrize("time", [float("nan"), float("inf")])
def test_a_dumped_time_that_is_no_number_is_refused(cli, time):
    cli("replay", write("f", dump(flat_ids)[0] | {"end_time": time})).assert_refused("a time is out of range")


WRITERS = {
    "otlp": otlp,
    "jaeger": jaeger,
    "a list of spans": lambda run: dump(flat_ids, run),
    "an object with spans": lambda run: {"spans": dump(flat_ids, run)},
}
NUMBERS = [2**63, 2**64, -(2**70), pytest.param(10**400, id="1e400"), float("nan"), float("inf"), float("-inf")]
ARGUMENTS = "gen_ai.tool.call.arguments"


def run_with(more):
    return [(id, parent, name, attributes | more, *rest) for id, parent, name, attributes, *rest in RUN]


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("number", NUMBERS)
def test_any_number_inside_a_run_is_no_payload_and_its_text_is_one(cli, name, number):
    attributes = {"app.number": number, "app.numbers": [1, number], "app.text": str(number)}
    result = cli("audit", write("f", WRITERS[name]([*RUN, (5, 4, "lookup", attributes, 4, False)])), "--json")
    assert [row["key"] for row in result.json if row["key"].startswith("app.")] == ["app.text"]
    assert "warning" not in result.err


@pytest.mark.parametrize("name", WRITERS)
def test_a_record_has_large_integers_exactly_and_is_strict_json(cli, name):
    arguments = {"order": -(2**70) - 1, "ratio": float("nan"), "note": "half \ud83d"}
    write("f", WRITERS[name](run_with({ARGUMENTS: arguments, "order": 2**70 + 1, "limit": float("inf")})))
    printed = cli("replay", "f", "--redactor", "keep_all", "--labels", "order,limit", "--json").out
    run = json.loads(printed, parse_constant=pytest.fail)
    assert run["toolCalls"][0]["arguments"] == arguments | {"ratio": "nan", "note": "half \ufffd"}
    assert run["labels"] == {"order": str(2**70 + 1)}


@pytest.mark.parametrize("name", ["otlp", "jaeger", "an object with spans"])
def test_a_byte_that_is_not_utf_8_costs_only_its_span(cli, name):
    document = WRITERS[name]([*RUN, (5, 4, "lookup", {"place": "café"}, 4, False)])
    Path("f").write_bytes(text(document).replace(rb"caf\u00e9", b"caf\xe9"))
    result = cli("replay", "f", "--redactor", "keep_all", "--error-text", "--json")
    assert result.json == replayed(cli, write("otlp", otlp()))
    assert "skipped 1 bad span (line 1: not UTF-8 text)" in result.err


@pytest.mark.parametrize("name", ["otlp", "jaeger"])
def test_a_byte_that_is_not_utf_8_in_a_resource_costs_no_span(cli, name):
    Path("f").write_bytes(text(WRITERS[name](RUN)).replace(b"shop", b"caf\xe9"))
    result = cli("replay", "f")
    assert "skipped 1 bad resource (line 1: not UTF-8 text)" in result.err and "1 run in 3 spans" in result.err


def test_a_lone_dumped_span_that_is_not_utf_8_is_refused_as_that(cli):
    Path("f").write_bytes(text(dump(flat_ids)[0]).replace(b"shop", b"caf\xe9"))
    cli("replay", "f").assert_refused("not UTF-8 text")


def test_a_large_integer_in_a_resource_or_a_log_record(cli):
    write("f", traces(agent(1), service=2**70), logs(log([2**70], span=1), service=2**70))
    assert [run["service"] for run in replayed(cli, "f")] == [str(2**70)]


@pytest.mark.parametrize("name", ["otlp", "jaeger", "an object with spans"])
def test_every_format_has_the_same_limit_on_depth(name):
    deep = json.loads("[" * 100 + '{"a": [1]}' + "]" * 100)
    batch = read_json(text(WRITERS[name](run_with({"deep": deep}))), pytest.fail)
    assert batch.spans[0].attributes["deep"] == json.loads("[" * 100 + json.dumps('{"a":[1]}') + "]" * 100)


@pytest.mark.parametrize("beside", [1, float("nan")])
@pytest.mark.parametrize("depth", [99, 101, 600, 850, *range(900, 1000, 7), 100_000])
def test_a_deep_dumped_value_is_read_whole_or_reported(cli, depth, beside):
    deep = "[" * depth + '"BOTTOM"' + "]" * depth
    Path("f").write_text(json.dumps(dump(flat_ids, run_with({ARGUMENTS: "HERE", "x": beside}))).replace('"HERE"', deep))
    audit = cli("audit", "f", "--text", "bottom", "--json")
    replay = cli("replay", "f", "--redactor", "keep_all", "--json")
    for result, sign in ((audit, "text in span attribute"), (replay, "BOTTOM")):
        if depth <= 850 or result.out:
            assert sign in result.out
        else:
            result.assert_refused("nested too deeply")


def test_a_cut_protobuf_file_gives_what_it_holds(cli):
    Path("f").write_bytes(framed(encoded(otlp()), encoded(otlp()))[:-5])
    result = cli("replay", "f", "--json")
    assert len(result.json) == 1 and "line 2: the message is cut short" in result.err


def test_records_in_a_protobuf_file(cli):
    Path("f").write_bytes(framed(encoded(otlp()), encoded(logs(record_log(record("a")), scope="agent_capture"))))
    assert cli("list", "f", "--json").ids == ["a"]


def test_every_file_below_a_folder_is_read_or_reported(cli):
    write("top/a.json", traces(span(1, "GET", {})))
    write("top/team/deep/no-suffix", traces(agent(1, trace=2)))
    Path("top/team/loop").symlink_to(Path("top").absolute())
    assert cli("audit", "top").code == 1
    Path("top/team/deep/no-suffix").write_bytes(b"PK\x03\x04")
    result = cli("audit", "top")
    assert result.code == 2 and "no-suffix: skipped 1 bad file" in result.err


@pytest.mark.parametrize(("child_ends", "agents"), [(900, ["parent", "child"]), (101, ["parent"])])
def test_an_agent_that_a_tool_leaves_at_work_is_a_run_of_its_own(cli, child_ends, agents):
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "start_job"}
    spans = [
        span(1, "invoke_agent parent", runs.agent_attributes("parent")),
        span(2, "execute_tool start_job", tool, parent=1, start=10, end=20),
        span(3, "invoke_agent child", runs.agent_attributes("child"), parent=2, start=15, end=child_ends),
    ]
    assert [run["agentName"] for run in replayed(cli, write("f", traces(*spans)))] == agents
