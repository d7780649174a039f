"""Coverage-guided fuzzing of the library's own parsers.

    pip install atheris
    python tests/fuzz.py TARGET -max_total_time=60 [corpus directory]

Each target checks what its code promises, beyond not crashing. Run it without arguments for the targets' names.
"""

import json
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["agent_capture"]):
    from agent_capture import CaptureRecord, Limits, ToolActivity
    from agent_capture.guard import names, quotes, run_errors
    from agent_capture.guard.values import OMITTED, frames_only, sql_without_literals, url_origin
    from agent_capture.otlp import formats
    from agent_capture.otlp.files import Source, SourceError
    from agent_capture.pipeline.truncate import log_form
    from agent_capture.readers.payloads import Decoder, unflatten
    from agent_capture.settings import values
    from agent_capture.stores.sources import Filter, RecordReader

RECORD = CaptureRecord(
    "0" * 32, "2026-01-01T00:00:00+00:00", "agent", "a-b", ("rule",), "failed", "in", "out",
    (ToolActivity("tool", {"a": [1.5, None]}, "result", True),), "ValueError", "redacted",
)  # fmt: skip
# The fuzzer cannot see into the compiled JSON decoders, so texts are built from their tokens too.
TOKENS = [
    *"{}[]():,\"'\\ \n=",
    *("null", "true", "None", "NaN", "-Infinity", "1e999", "9" * 30, "9" * 5000, "\\ud800", "\\u00e9", "\ud800", "é"),
    *('"a"', '{"a":', "[" * 70, "]" * 70, "b'", "http://", "%0a", "~", "\0", "0.", "chat ", "invoke_agent "),
]
SCRATCH = tempfile.TemporaryDirectory()


def text(data):
    pieces = range(data.ConsumeIntInRange(0, 12))
    return "".join(data.PickValueInList(TOKENS) if data.ConsumeBool() else data.ConsumeUnicode(6) for _ in pieces)


def value(data, depth=3):
    kind = data.ConsumeIntInRange(0, 6 if depth else 4)
    if kind < 5:
        return (lambda: None, data.ConsumeBool, data.ConsumeFloat, lambda: data.ConsumeInt(9), lambda: text(data))[
            kind
        ]()
    items = [value(data, depth - 1) for _ in range(data.ConsumeIntInRange(0, 3))]
    return items if kind == 5 else {text(data): item for item in items}


def mutated(data, original):
    """A JSON value with a few of its parts replaced."""
    if data.ConsumeIntInRange(0, 15) == 1:
        return value(data)
    if isinstance(original, dict):
        return {key: mutated(data, item) for key, item in original.items()}
    return [mutated(data, item) for item in original] if isinstance(original, list) else original


def assert_strict_json(anything):
    json.dumps(anything, allow_nan=False, ensure_ascii=False).encode()


def as_otlp(plain):
    if isinstance(plain, dict):
        return {"kvlistValue": {"values": [{"key": key, "value": as_otlp(item)} for key, item in plain.items()]}}
    if isinstance(plain, list):
        return {"arrayValue": {"values": [*map(as_otlp, plain)]}}
    return {} if plain is None else {{str: "stringValue", bool: "boolValue", int: "intValue"}[type(plain)]: plain}


def records(data):
    for read, form in (
        (CaptureRecord.from_json, RECORD.to_json()),
        (CaptureRecord.from_log_body, RECORD.to_log_body()),
    ):
        try:
            record = read(mutated(data, form))
        except ValueError:
            continue
        written = record.to_json()
        assert_strict_json(written)
        assert CaptureRecord.from_json(written).to_json() == written
        assert CaptureRecord.from_log_body(record.to_log_body()).to_json() == written


def payloads(data):
    payload = text(data)
    decode = Decoder(Limits(max_json_depth=data.ConsumeIntInRange(1, 64)), len(payload) if data.ConsumeBool() else None)
    for read in (decode, decode.text, decode.value):
        assert_strict_json(read(payload))
    unflatten({f"p.{text(data)}": value(data) for _ in range(3)}, "p.")


def error_quotes(data):
    before, message, after = text(data), text(data), text(data)
    errors = run_errors.RunErrors()
    errors.note_exception(ValueError(message), 1)
    search = errors.search(1, run_errors.described_messages(message), ())
    line = before + message + after
    kept = search.cut(line).removesuffix(OMITTED)
    assert line.startswith(kept)
    is_telling = len(message.strip()) >= 40 and not quotes.is_everyday(message) and len(before) < 4000
    assert not is_telling or message not in kept
    search.cut(value(data))


def safe_parts(data):
    sample = text(data)
    for safe_part in (frames_only, url_origin, lambda each: sql_without_literals(each, "postgresql")):
        part = safe_part(sample)
        assert part is None or isinstance(part, str)


def span_names(data):
    keys = ("gen_ai.operation.name", "gen_ai.agent.name", "gen_ai.tool.name", "gen_ai.request.model")
    kept = {key: value(data, 0) for key in keys if data.ConsumeBool()}
    prose = "Zq Wx"
    safe, _ = names.ai_span_name(f"{text(data)} {prose} {text(data)}", kept, {})
    assert safe
    assert prose not in safe or any(word in str(kept) for word in prose.split())


def fitting(data):
    def long_text():
        return text(data)[:50] * data.ConsumeIntInRange(0, 60)

    calls = [
        ToolActivity(long_text(), value(data), long_text(), data.ConsumeBool()) for _ in range(data.ConsumeUInt(1) % 6)
    ]
    record = CaptureRecord(
        RECORD.id, RECORD.captured_at, long_text(), f"{'1' * 32}-{'2' * 16}", ("rule",), "failed", long_text(),
        long_text(), tuple(calls), long_text(), "redacted",
    )  # fmt: skip
    limits = Limits(max_record_bytes=data.ConsumeIntInRange(4096, 9000), max_tool_calls=data.ConsumeIntInRange(1, 6))
    form = log_form(record, limits)
    assert form.size <= limits.max_record_bytes
    back = CaptureRecord.from_log_body(form.body)
    assert back.truncated == form.cut
    assert len(back.tool_calls) <= limits.max_tool_calls
    assert form.cut or back.to_json() == record.to_json()


def settings(data):
    setting = text(data) if data.ConsumeBool() else value(data)
    for name in ("text", "boolean", "number", "rate", "count", "names", "protocol", "directory", "url", "headers"):
        with suppress(ValueError):
            getattr(values, name)(setting)


def sources(data):
    log = {"eventName": "agent_capture.record", "timeUnixNano": "1", "body": as_otlp(RECORD.to_log_body())}
    span = {"traceId": "1" * 32, "spanId": "2" * 16, "kind": 2, "status": {"code": 2}, "endTimeUnixNano": "1"}
    form = data.PickValueInList(
        [
            RECORD.to_json(),
            {"resourceLogs": [{"scopeLogs": [{"logRecords": [log]}]}]},
            {"resourceSpans": [{"scopeSpans": [{"scope": {"name": "app"}, "spans": [span]}]}]},
        ]
    )
    indent, cut, noise = data.PickValueInList([None, 1]), data.ConsumeIntInRange(0, 900), data.ConsumeBytes(3)
    line = json.dumps(mutated(data, form), indent=indent).encode()
    path = Path(SCRATCH.name, "records.jsonl")
    good = json.dumps(RECORD.to_json()).encode()
    path.write_bytes(b"\n".join([good, line, line[:cut] + noise, good, b""]))
    with suppress(SourceError):
        found = [entry.record() for entry in RecordReader(Source([path]), Filter()).entries()]
        assert found[0] == found[-1] == RECORD and len(found) > 1, "a bad line must cost only itself"
        list(Source([path]).read(lambda text: formats.read_json(text, lambda noun, cause: None)))


TARGETS = {
    each.__name__: each
    for each in (records, payloads, error_quotes, safe_parts, span_names, fitting, settings, sources)
}

if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
        sys.exit(f"usage: fuzz.py {{{','.join(TARGETS)}}} [libFuzzer options]")
    target = TARGETS[sys.argv.pop(1)]
    atheris.Setup(sys.argv, lambda raw: target(atheris.FuzzedDataProvider(raw)))
    atheris.Fuzz()
