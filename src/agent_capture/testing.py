"""For your own tests: capture in memory, and assert that a text reached no telemetry."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from agent_capture.core.record import RECORD_EVENT_NAME, CaptureRecord
from agent_capture.installation import install
from agent_capture.sdk.logs import InMemoryLogRecordExporter, LoggerProvider, SimpleLogRecordProcessor

__all__ = ["InMemoryCapture", "assert_no_payload", "find_payload"]

_FLUSH_TIMEOUT_MILLIS = 10_000


class InMemoryCapture:
    """Guarded providers of its own that export to memory. `settings` are those of `install()`.

    Give `tracer_provider` and `logger_provider` to the code under test. No global provider is touched.
    """

    def __init__(self, **settings: Any) -> None:
        self._spans = InMemorySpanExporter()
        self._logs = InMemoryLogRecordExporter()  # type: ignore[no-untyped-call,unused-ignore]
        self._records = InMemoryLogRecordExporter()  # type: ignore[no-untyped-call,unused-ignore]
        self._closed = False
        self.tracer_provider = TracerProvider(shutdown_on_exit=False)
        self.tracer_provider.add_span_processor(SimpleSpanProcessor(self._spans))
        self.logger_provider = LoggerProvider(shutdown_on_exit=False)
        self.logger_provider.add_log_record_processor(SimpleLogRecordProcessor(self._logs))
        self.processor = install(self.tracer_provider, self.logger_provider, record_exporter=self._records, **settings)

    def __enter__(self) -> InMemoryCapture:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def spans(self) -> list[ReadableSpan]:
        """The spans as any exporter gets them."""
        return list(self._spans.get_finished_spans())

    @property
    def logs(self) -> list[Any]:
        """The log records as any exporter gets them, without capture's own."""
        return list(self._logs.get_finished_logs())

    @property
    def record_logs(self) -> list[Any]:
        """The `agent_capture.record` log records of every run that has ended. It waits for them."""
        return [item for item in self._records_and_feedback() if item.log_record.event_name == RECORD_EVENT_NAME]

    @property
    def records(self) -> list[CaptureRecord]:
        """The records of every run that has ended. It waits for them."""
        return [CaptureRecord.from_log_body(item.log_record.body) for item in self.record_logs]

    def assert_no_payload(self, *texts: str, in_records: bool = True) -> None:
        """Fail if one of `texts` is in a span, a log record or, unless `in_records` is false, a record."""
        __tracebackhide__ = True
        telemetry = self.spans + self.logs
        if in_records:
            telemetry += self._records_and_feedback()
        assert_no_payload(telemetry, *texts)

    def clear(self) -> None:
        """Forget what was captured so far, for providers that several tests share."""
        self.processor.force_flush(_FLUSH_TIMEOUT_MILLIS)
        for exporter in (self._spans, self._logs, self._records):
            exporter.clear()

    def close(self) -> None:
        """Shut the providers down. What was captured can still be read."""
        if not self._closed:
            self._closed = True
            self.tracer_provider.shutdown()
            self.logger_provider.shutdown()

    def _records_and_feedback(self) -> list[Any]:
        if not self._closed and not self.processor.force_flush(_FLUSH_TIMEOUT_MILLIS):
            raise TimeoutError("runs are still being captured: does a rule, redactor or store hang?")
        return list(self._records.get_finished_logs())


def assert_no_payload(telemetry: Iterable[Any], *texts: str) -> None:
    """Fail, naming each place, if one of `texts` is in these exported spans and log records.

    It also fails when there is no telemetry, which would prove nothing.
    """
    __tracebackhide__ = True
    items = list(telemetry)
    places = find_payload(items, *texts)
    if not items:
        raise AssertionError("there is no telemetry to check: does the code under test use these providers?")
    if places:
        raise AssertionError("\n  ".join(["payload reached telemetry:", *places]))


def find_payload(telemetry: Iterable[Any], *texts: str) -> list[str]:
    """Each place in these spans and log records that holds one of `texts`, as it is or escaped."""
    if not texts or not all(isinstance(text, str) and text for text in texts):
        raise ValueError("give one or more texts to look for, none of them empty")
    spellings = {text: _spellings(text) for text in texts}
    found = []
    for item in telemetry:
        for place, value in _places(item):
            found += [f"{text!r} in {place}" for text in _texts_in(value, spellings)]
    return found


def _texts_in(value: Any, spellings: Mapping[str, set[str]]) -> Iterator[str]:
    """Yield each text of which `value` holds any spelling."""
    leaves = list(_leaves(value))
    for text, forms in spellings.items():
        if any(form in leaf for leaf in leaves for form in forms):
            yield text


def _spellings(text: str) -> set[str]:
    """Return `text` plain, and escaped once and twice: payloads are JSON or a `repr`, often one inside another."""
    forms = {text}
    for _ in range(2):
        for form in list(forms):
            quoted = (json.dumps(form), json.dumps(form, ensure_ascii=False), repr(form))
            forms.update(each[1:-1] for each in quoted)
    return forms


def _places(item: Any) -> Iterator[tuple[str, Any]]:
    """Yield each part of a span or log record that is exported, as a description of its place and its value."""
    if hasattr(item, "log_record"):
        log = item.log_record
        where = f"log record {log.event_name or log.severity_text or ''!r}"
        yield f"{where}, event name", log.event_name
        yield f"{where}, body", log.body
        yield from _attributes(where, log.attributes)
    else:
        where = f"span {item.name!r}"
        yield from _span_places(where, item)
    yield from _attributes(f"{where}, resource", item.resource.attributes)
    yield from _attributes(f"{where}, scope", getattr(item.instrumentation_scope, "attributes", None))


def _span_places(where: str, span: ReadableSpan) -> Iterator[tuple[str, Any]]:
    yield f"{where}, name", span.name
    yield f"{where}, status description", span.status.description
    yield from _attributes(where, span.attributes)
    for event in span.events:
        yield f"{where}, event name", event.name
        yield from _attributes(f"{where}, event {event.name!r}", event.attributes)
    for link in span.links:
        yield from _attributes(f"{where}, link", link.attributes)


def _attributes(where: str, attributes: Mapping[str, Any] | None) -> Iterator[tuple[str, Any]]:
    return ((f"{where}, attribute {key!r}", (key, value)) for key, value in (attributes or {}).items())


def _leaves(value: Any) -> Iterator[str]:
    """Yield every key and scalar in a nested value, as text."""
    if isinstance(value, Mapping):
        yield from _leaves(list(value.items()))
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from _leaves(item)
    elif isinstance(value, bytes):
        yield value.decode(errors="replace")
    elif value is not None:
        yield str(value)
