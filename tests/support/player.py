"""Plays a recording through a real SDK as the instrumentation made it: late attributes late, logs in their spans.

A recording is `<scenario>.traces.jsonl` and perhaps `<scenario>.logs.jsonl`: OTLP/JSON with one span or log record on
each line, spans in the order in which they ended. `startAttributeKeys` and `startName` say how a span began. Those of
other languages have whole export requests on their lines, and do not say that.
"""

import base64
import json
from functools import cache
from pathlib import Path

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import Link, NonRecordingSpan, SpanContext, SpanKind, Status, StatusCode, TraceFlags

from agent_capture.sdk.logs import LogRecord

RECORDINGS = Path(__file__).resolve().parents[1] / "recordings"
_STATUS_CODES = (StatusCode.UNSET, StatusCode.OK, StatusCode.ERROR)


def play(scenario, tracer_provider, logger_provider=None):
    """`scenario` is a path without its suffixes, such as `RECORDINGS / "strands" / "ok"`."""
    spans, logs = load(scenario)
    recorded = {span["spanId"]: span for span in spans}
    live = {}

    def context_of(item, key):
        span_id = item.get(key)
        if not span_id:
            return Context()
        span = start(recorded[span_id]) if span_id in recorded else NonRecordingSpan(_context(item["traceId"], span_id))
        return trace.set_span_in_context(span, Context())

    def start(span):
        if span["spanId"] not in live:
            live[span["spanId"]] = tracer_provider.get_tracer(span["scope"]).start_span(
                span.get("startName") or span["name"],
                context_of(span, "parentSpanId"),
                SpanKind(span.get("kind", 1) - 1),
                {key: value for key, value in span["attributes"].items() if key in span["startAttributeKeys"]},
                [Link(_context(link["traceId"], link["spanId"]), _map(link)) for link in span.get("links", ())],
                _start_time(span),
            )
        return live[span["spanId"]]

    def emit(log):
        if logger_provider is not None:
            record = LogRecord(
                context=context_of(log, "spanId"),
                event_name=log.get("eventName"),
                body=_value(log.get("body")),
                attributes=log["attributes"],
            )
            logger_provider.get_logger(log["scope"]).emit(record)

    waiting = [(_start_time(span), start, span) for span in spans] + [(_log_time(log), emit, log) for log in logs]
    waiting.sort(key=lambda action: action[0])
    for span in spans:
        while waiting and waiting[0][0] <= int(span["endTimeUnixNano"]):
            _, act, item = waiting.pop(0)
            act(item)
        _end(start(span), span)
    for _, act, item in waiting:
        act(item)


@cache
def load(scenario):
    """The recording's spans and log records, with their attributes decoded."""
    return _read(f"{scenario}.traces.jsonl", "Spans", "spans"), _read(f"{scenario}.logs.jsonl", "Logs", "logRecords")


def _end(live, span):
    live.set_attributes({k: value for k, value in span["attributes"].items() if k not in span["startAttributeKeys"]})
    live.update_name(span["name"])
    for event in span.get("events", ()):
        live.add_event(event["name"], _map(event))
    status = span.get("status", {})
    live.set_status(Status(_STATUS_CODES[status.get("code", 0)], status.get("message")))
    live.end(int(span["endTimeUnixNano"]))


def _read(path, signal, key):
    items = []
    for line in Path(path).read_bytes().splitlines() if Path(path).exists() else ():
        request = json.loads(line)
        for resource in request.pop(f"resource{signal}"):
            for scoped in resource[f"scope{signal}"]:
                about = {"startAttributeKeys": (), **request, "scope": scoped["scope"].get("name", "")}
                items += [{**item, **about, "attributes": _map(item)} for item in scoped[key]]
    return items


def _start_time(span):
    return int(span["startTimeUnixNano"])


def _log_time(log):
    return int(log.get("observedTimeUnixNano") or log["timeUnixNano"])


def _context(trace_id, span_id):
    return SpanContext(int(trace_id, 16), int(span_id, 16), False, TraceFlags(TraceFlags.SAMPLED))


def _map(item, key="attributes"):
    return {pair["key"]: _value(pair.get("value")) for pair in item.get(key, ())}


def _value(any_value):
    if not any_value:
        return None
    [(kind, value)] = any_value.items()
    if kind == "arrayValue":
        return [_value(item) for item in value.get("values", ())]
    if kind == "kvlistValue":
        return _map(value, "values")
    return {"intValue": int, "doubleValue": float, "bytesValue": base64.b64decode}.get(kind, lambda same: same)(value)
