"""`audit`: plays telemetry through the guard itself, and reports where that changed it."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Annotated, Any

from opentelemetry.sdk.trace import SpanProcessor
from typer import Option

from agent_capture.cli.options import AsJson, TelemetryFiles
from agent_capture.cli.output import FAILED, CommandError, counted, note, print_json_lines, print_table
from agent_capture.cli.playback import playing
from agent_capture.guard.errors import OMITTED
from agent_capture.guard.names import is_identifier
from agent_capture.guard.policy import OTHER_TYPE, Policy
from agent_capture.otlp import decoding as otlp
from agent_capture.otlp.files import Source
from agent_capture.otlp.timeline import Phase
from agent_capture.settings import PREFIX, values

_Place = tuple[str, str]
"""The part of a span or log record, and the attribute's key, if it is one."""

_COLUMNS = ("scope", "place", "key", "count")
_DESCRIPTION = ("span status description", "")
# What the guard writes from a live traceback. A second guard, which has no traceback, would remove it.
_FRAMES_ONLY = re.compile(r'Traceback \(most recent call last\):\n(?:  File "[^"\n]*", line \d+, in \S+\n)*[\w.<>]+')


class _Witness(SpanProcessor):
    """Holds the latest span or log record, as the guard passed it on."""

    latest: Any = None

    def on_end(self, span: Any) -> None:
        self.latest = span

    def on_emit(self, log_record: Any) -> None:
        self.latest = log_record.log_record

    def enabled(self, **about: Any) -> bool:
        return True


def audit(
    files: TelemetryFiles,
    keep_attributes: Annotated[
        list[str] | None,
        Option(metavar="GLOBS", help="Attributes that you allow. By default OTEL_AGENT_CAPTURE_KEEP_ATTRIBUTES."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Find payloads in exported traces and logs.

    It names the scope and key of all that the guard would remove, and never a value. It exits with 1 if there is any.
    """
    audit_telemetry(Source(files), keep_attributes, as_json)


def audit_telemetry(source: Source, keep_attributes: list[str] | None, as_json: bool) -> None:
    allowed = keep_attributes or [os.environ.get(f"{PREFIX}KEEP_ATTRIBUTES", "")]
    settings = {"keep_attributes": [glob for globs in allowed for glob in values.names(globs)]}
    findings: Counter[tuple[str, str, str]] = Counter()
    holders = 0
    with playing(source, settings, False, **{f"{PREFIX}ENABLED": "false"}) as playback:
        witness: Any = _Witness()
        playback.tracer_provider.add_span_processor(witness)
        playback.logger_provider.add_log_record_processor(witness)
        for phase, scope, item, _ in playback.play(every_version=True):
            if phase is not Phase.START:
                places = set((_span_changes if phase is Phase.END else _log_changes)(item, witness.latest))
                if phase is Phase.END and _has_stray_description(scope, item, playback.processor.engine.policy):
                    places.add(_DESCRIPTION)
                findings.update((scope, *place) for place in places)
                holders += bool(places)
    timeline = playback.timeline
    rows = [(*finding, number) for finding, number in sorted(findings.items())]
    if as_json:
        print_json_lines(dict(zip(_COLUMNS, row, strict=True)) for row in rows)
    elif rows:
        print_table([column.upper() for column in _COLUMNS], rows)
    checked = f"{counted(timeline.spans, 'span')} and {counted(timeline.logs, 'log record')}"
    if rows:
        note(f"Checked {checked}, and found payloads in {holders:,}.")
        raise SystemExit(FAILED)
    if source.skipped:
        raise CommandError(f"there is no payload in {checked}, but what was skipped could not be checked")
    if not timeline.size:
        raise CommandError(f"{source.name} holds no span and no log record, so nothing was checked")
    note(f"Checked {checked}, and found no payload.")


def _span_changes(span: otlp.Span, guarded: Any) -> Iterator[_Place]:
    if guarded.name != span.name:
        yield "span name", ""
    if span.status and span.status.code == "ERROR" and span.status.message != (guarded.status.description or ""):
        yield _DESCRIPTION
    yield from _attribute_changes("span attribute", span.attributes, guarded.attributes)
    for event, kept in zip(span.events, guarded.events, strict=False):
        if event.name and event.name != kept.name:
            yield "span event name", ""
        yield from _attribute_changes(f"span event {_as_name(kept.name)}", event.attributes, kept.attributes)
    for link, kept in zip(span.links, guarded.links, strict=False):
        yield from _attribute_changes("span link", link.attributes, kept.attributes)


def _has_stray_description(scope: str, span: otlp.Span, policy: Policy) -> bool:
    """Other SDKs export a description with any status. Python's drops it before the guard could see it."""
    if span.status is None or span.status.code == "ERROR" or not span.status.message:
        return False
    return policy.is_ai(scope, (each.key for each in span.attributes), (event.name for event in span.events))


def _log_changes(log: otlp.Log, guarded: Any) -> Iterator[_Place]:
    if log.event_name != (guarded.event_name or ""):
        yield "log event name", ""
    if log.body and _was_changed(log.body.plain(), guarded.body):
        yield "log body", _as_name(guarded.event_name or "")
    yield from _attribute_changes("log attribute", log.attributes, guarded.attributes)


def _attribute_changes(place: str, attributes: tuple[otlp.Attribute, ...], kept: Mapping[str, Any]) -> Iterator[_Place]:
    for key, value in otlp.plain(attributes).items():
        if _was_changed(value, kept.get(key)) and not (
            key == "exception.stacktrace" and _FRAMES_ONLY.fullmatch(str(value))
        ):
            yield place, _as_name(key)


def _was_changed(value: Any, kept: Any) -> bool:
    """The guard removes a value, replaces it or marks where it cut it. An empty one is no payload."""
    if kept is None:
        return value not in (None, "", [], {})
    if kept == OTHER_TYPE:
        return value not in ("", OTHER_TYPE)
    return kept is not value and str(kept).count(OMITTED) > str(value).count(OMITTED)


@lru_cache(4096)
def _as_name(key: str) -> str:
    """A key can be made from users' text too. Indexes become `N`, so that a conversation gives one row."""
    return re.sub(r"(?<=\.)\d+(?=\.|$)", "N", key) if not key or is_identifier(key) else "(not an identifier)"
