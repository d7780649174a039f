"""One run in each format that people export. All give the record that its OTLP/JSON gives."""

import gzip
import json
import struct
import sys
from datetime import datetime, timezone
from io import StringIO
from pathlib import Path

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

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


def otlp():
    failure = {"status": {"code": 2}, "events": [{"name": "exception", "attributes": pairs(ERROR)}]}
    return traces(
        *(
            span(id, name, attributes, parent=parent, start=start, **failure if failed else {})
            for id, parent, name, attributes, start, failed in RUN
        )
    )


def tempo():
    [group] = otlp()["resourceSpans"]
    old = [{"instrumentationLibrary": scope["scope"], "spans": scope["spans"]} for scope in group["scopeSpans"]]
    return {"batches": [{"resource": group["resource"], "instrumentationLibrarySpans": old}]}


def jaeger():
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
        for id, parent, name, attributes, start, failed in RUN
    ]
    return {"data": [{"traceID": "1", "spans": spans, "processes": {"p1": {"serviceName": "shop", "tags": None}}}]}


def dump(spell):
    return [
        {
            "name": name,
            "attributes": attributes,
            "resource": {"attributes": {"service.name": "shop"}},
            "start_time": START + start * 10**6,
            "end_time": START + 10**8,
            **spell(id, parent, failed),
        }
        for id, parent, name, attributes, start, failed in RUN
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


SIGNALS = [METRICS, otlp(), logs(log("hello"))]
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


def test_a_dumped_number_beyond_64_bits_is_read_as_text(cli):
    huge = {"order": 2**70, "nested": [{"order": -(2**70)}]}
    spans = [each | {"attributes": each["attributes"] | huge} for each in dump(flat_ids)]
    result = cli("replay", write("f", *spans), "--labels", "order", "--json")
    assert [run["labels"] for run in result.json] == [{"order": str(2**70)}]
    assert "warning" not in result.err


def test_a_dumped_number_that_json_or_otlp_lacks_is_no_payload(cli):
    numbers = {"hash": 2**64 - 1, "ratio": float("nan"), "limit": float("-inf")}
    [chat, tool, _] = dump(flat_ids)
    inside = tool | flat_ids(9, 3, False) | {"name": "lookup", "attributes": numbers}
    Path("f").write_text(json.dumps([chat, inside]))
    assert cli("audit", "f", "--json").json == []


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
