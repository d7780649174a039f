"""Plays exported telemetry through a private SDK with capture installed, keeping its ids and times."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from typing import Any

from opentelemetry.context import Context
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON
from opentelemetry.trace import Link, NonRecordingSpan, SpanContext, SpanKind, Status, StatusCode, set_span_in_context

from agent_capture.cli.output import CommandError, progress, reading
from agent_capture.core.json_values import json_safe, json_text
from agent_capture.installation import install
from agent_capture.otlp import decoding as otlp
from agent_capture.otlp.files import Source
from agent_capture.otlp.timeline import Moment, Phase, Timeline
from agent_capture.sdk import logs

# The service that made the telemetry has applied its limits already.
_NO_SDK_LIMITS = {f"OTEL_{name}_COUNT_LIMIT": str(2**31 - 1) for name in ("ATTRIBUTE", "SPAN_EVENT", "SPAN_LINK")}
_LONG_PLAY_ITEMS = 5000
_SCALARS = (str, bool, int, float)


class _GivenIds(RandomIdGenerator):
    trace_id = span_id = 0

    def generate_trace_id(self) -> int:
        return self.trace_id

    def generate_span_id(self) -> int:
        return self.span_id


class Playback:
    def __init__(self, settings: dict[str, Any]) -> None:
        self._ids = _GivenIds()
        resource = Resource.get_empty()
        self.tracer_provider = TracerProvider(ALWAYS_ON, resource, shutdown_on_exit=False, id_generator=self._ids)
        self.logger_provider = logs.private_logger_provider(resource=resource, shutdown_on_exit=False)
        self._tracer = cache(self.tracer_provider.get_tracer)
        self._logger = cache(self.logger_provider.get_logger)
        self._open: dict[str, Any] = {}
        self.timeline: Timeline
        try:
            self.processor = install(self.tracer_provider, self.logger_provider, **settings)
        except ValueError as error:
            name, _, cause = str(error).partition(" ")
            raise CommandError(f"--{name.replace('_', '-')} {cause}") from None

    def play(self, every_version: bool = False) -> Iterator[Moment]:
        """Yields each moment of the timeline once it has been played."""
        for moment in self.timeline.moments(every_version):
            phase, scope, item, _ = moment
            if phase is Phase.START:
                self._start(scope, item)
            elif phase is Phase.END:
                self._end(item)
            else:
                self._emit(scope, item)
            yield moment

    def close(self) -> None:
        # If the command was interrupted, the runs that are open here must not be recorded as abandoned.
        self.processor.configure({"sample_rate": 0})
        self.processor.shutdown()

    def _start(self, scope: str, span: otlp.Span) -> None:
        self._ids.trace_id, self._ids.span_id = int(span.trace_id, 16), int(span.span_id, 16)
        # Where a link leads is no concern of capture's, only what is written on it.
        links = [Link(SpanContext(1, 1, is_remote=True), _settable(link.attributes)) for link in span.links]
        self._open[span.span_id] = self._tracer(scope or "unknown").start_span(
            span.name,
            _context(span.trace_id, span.parent_span_id),
            SpanKind.__members__.get(str(span.kind), SpanKind.INTERNAL),
            _settable(span.attributes),
            links,
            span.start_time_unix_nano,
        )

    def _end(self, span: otlp.Span) -> None:
        live = self._open.pop(span.span_id)
        for event in span.events:
            live.add_event(event.name, _settable(event.attributes), event.time_unix_nano)
        if span.status is not None:
            code = StatusCode[str(span.status.code)]
            live.set_status(Status(code, span.status.message or None if code is StatusCode.ERROR else None))
        live.end(max(span.start_time_unix_nano, span.end_time_unix_nano))

    def _emit(self, scope: str, log: otlp.Log) -> None:
        record = logs.LogRecord(
            timestamp=log.time_unix_nano,
            context=_context(log.trace_id, log.span_id),
            body=log.body.plain() if log.body else None,
            attributes={
                key: json_text(json_safe(value)) if _has_mixed_list(value) else value
                for key, value in otlp.plain(log.attributes).items()
            },
            event_name=log.event_name or None,
        )
        self._logger(scope).emit(record)


@contextmanager
def playing(source: Source, settings: dict[str, Any], quiet: bool = False, **variables: str) -> Iterator[Playback]:
    """`settings` are those of `install()`. `variables` stand in for the shell's `OTEL_*`, which could send data."""
    with ExitStack() as stack:
        stack.enter_context(_only_variables(_NO_SDK_LIMITS | variables))
        playback = Playback(settings)
        stack.callback(playback.close)
        with reading(source):
            timeline = playback.timeline = stack.enter_context(closing(Timeline(source)))
        quiet = quiet or timeline.size < _LONG_PLAY_ITEMS
        stack.enter_context(progress("Playing", timeline.size, lambda: timeline.passed, quiet))
        yield playback


@contextmanager
def _only_variables(variables: dict[str, str]) -> Iterator[None]:
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if name.upper().startswith("OTEL_")}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(hidden)


def _context(trace_id: str, span_id: str) -> Context:
    if not trace_id or not span_id:
        return Context()
    parent = SpanContext(int(trace_id, 16), int(span_id, 16), is_remote=False)
    return set_span_in_context(NonRecordingSpan(parent), Context())


def _settable(attributes: tuple[otlp.Attribute, ...]) -> dict[str, Any]:
    """Older SDKs refuse structured values on a span. The readers take them as JSON text just as well."""
    return {
        key: value if _is_flat(value) else json_text(json_safe(value))
        for key, value in otlp.plain(attributes).items()
        if key and value is not None
    }


def _has_mixed_list(value: Any) -> bool:
    """Older SDKs drop such a list from a log record's attributes, however deep it lies."""
    if isinstance(value, list):
        return len(set(map(type, value))) > 1 or any(map(_has_mixed_list, value))
    return isinstance(value, dict) and any(map(_has_mixed_list, value.values()))


def _is_flat(value: Any) -> bool:
    if isinstance(value, list):
        return all(type(item) is type(value[0]) and isinstance(item, _SCALARS) for item in value)
    return isinstance(value, _SCALARS)
