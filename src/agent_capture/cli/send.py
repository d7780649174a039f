"""`send`: stored records over OTLP, again."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from typing import Annotated, Any

from opentelemetry.sdk.resources import Resource
from opentelemetry.trace import SpanContext
from typer import Option

from agent_capture.cli.options import RecordSource, with_filters
from agent_capture.cli.output import FAILED, CommandError, counted, note, reading
from agent_capture.cli.settings import declared_options
from agent_capture.core.limits import Limits
from agent_capture.otlp.files import Source
from agent_capture.otlp.spans import MAX_NANOSECONDS
from agent_capture.pipeline.delivery import ExporterOutlet, pack
from agent_capture.sdk.exporters import exporters_from_environment
from agent_capture.sdk.otlp import isolated_exporter
from agent_capture.sdk.replies import Replies, is_otlp
from agent_capture.settings import PREFIX, Options, values
from agent_capture.stores.sources import Filter, RecordReader

_STANDARD_ENDPOINTS = ("OTEL_EXPORTER_OTLP_LOGS_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")
_SIZE_LIMITS = ("max_record_bytes", "max_tool_calls", "max_batch_bytes")


@with_filters
def send(
    source: RecordSource,
    wanted: Filter,
    endpoint: Annotated[
        str | None,
        Option(
            metavar="URL",
            help="An OTLP base URL. By default OTEL_AGENT_CAPTURE_RECORD_ENDPOINT, then OTEL_EXPORTER_OTLP_ENDPOINT.",
        ),
    ] = None,
    protocol: Annotated[
        str | None, Option("--protocol", metavar="PROTOCOL", help="For --endpoint: http/protobuf (default) or grpc.")
    ] = None,
    header: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="For --endpoint. Repeat it for several.")
    ] = None,
) -> None:
    """Send stored records over OTLP again, with the same ids.

    It exits with 1 unless the receiver accepted every record.

    Example: `agent-capture send captures --since 6h --endpoint http://localhost:4318`
    """
    send_records(Source([source]), wanted, endpoint, protocol, header)


def send_records(
    source: Source, wanted: Filter, endpoint: str | None, protocol: str | None, headers: list[str] | None
) -> None:
    options = _options()
    if endpoint is None and (protocol or headers):
        raise CommandError("--protocol and --header need --endpoint")
    exporter = _configured_exporter(options) if endpoint is None else _given_exporter(endpoint, protocol, headers)
    limits = Limits(**{name: options[name] for name in _SIZE_LIMITS if name in options})
    replies, outlet, own = Replies(exporter), ExporterOutlet([exporter]), Resource.create()
    origin: Any = None
    resource, cut, confirmed = own, 0, 0
    with closing(outlet), _sdk_silenced(), reading(source):
        for entry in RecordReader(source, wanted).unique():
            if entry.resource != origin:
                origin = entry.resource
                resource = own if origin is None else Resource(origin)
            record, measures = entry.record(), dict(entry.attributes)
            parcel = pack(record, limits, _span_context(record.invocation_id), _nanoseconds(entry.time), measures)
            outlet.send(parcel, limits, resource)
            # Each further batch would wait out its time-out too.
            if outlet.refused or replies.failure:
                break
            cut, confirmed = cut + parcel.cut, outlet.accepted
        else:
            outlet.flush()
    if outlet.refused or replies.failure:
        before = f"after {counted(confirmed - replies.rejected, 'accepted record')}"
        raise CommandError(f"records were not accepted ({replies.failure or 'no reply'}); stopped {before}", FAILED)
    if replies.rejected:
        raise CommandError(
            f"the receiver rejected {replies.rejected:,} of {counted(outlet.accepted, 'record')}", FAILED
        )
    note(f"Sent {counted(outlet.accepted, 'record')}.")
    if cut:
        note(f"Cut {counted(cut, 'record')} to the size limit of a log record.")


def _span_context(invocation_id: str) -> SpanContext:
    ids = re.fullmatch(r"([0-9a-fA-F]{32})-([0-9a-fA-F]{16})", invocation_id)
    trace_id, span_id = (int(ids[1], 16), int(ids[2], 16)) if ids else (0, 0)
    return SpanContext(trace_id, span_id, is_remote=False)


def _nanoseconds(moment: datetime) -> int:
    """A time that OTLP cannot hold would fail its whole batch."""
    return min(max(round(moment.timestamp() * 1e6) * 1000, 0), MAX_NANOSECONDS)


def _options() -> dict[str, Any]:
    """A rule or redactor plays no part here, and its module may not be at hand."""

    def matters(name: str) -> bool:
        return name.lower().removeprefix(PREFIX.lower()) not in ("rule", "redactor")

    given = (
        {name: value for name, value in layer.items() if matters(name)} for layer in (declared_options(), os.environ)
    )
    options = Options(*given)
    if "record_headers" in options.origins:
        options.require("record_endpoint", needed_by="record_headers")
    if options.mistakes:
        raise CommandError(options.mistakes[0])
    return options.values


def _given_exporter(endpoint: str, protocol: str | None, headers: list[str] | None) -> Any:
    def checked(option: str, read: Any, value: Any) -> Any:
        try:
            return read(value)
        except ValueError as error:
            raise CommandError(f"{option} {error}") from None

    return isolated_exporter(
        checked("--endpoint", values.url, endpoint),
        checked("--protocol", values.protocol, protocol or "http/protobuf"),
        dict(pair for header in headers or () for pair in checked("--header", values.headers, header)),
    )


def _configured_exporter(options: dict[str, Any]) -> Any:
    """Where the application would have sent the records. No default address is dialled."""
    if "record_endpoint" in options:
        protocol = options.get("record_protocol", "http/protobuf")
        return isolated_exporter(options["record_endpoint"], protocol, dict(options.get("record_headers", ())))
    if not any(os.environ.get(name, "").strip() for name in _STANDARD_ENDPOINTS):
        raise CommandError(
            f"no destination: give --endpoint, or set {PREFIX}RECORD_ENDPOINT or {_STANDARD_ENDPOINTS[1]}"
        )
    with _sdk_silenced():
        for exporter in filter(is_otlp, exporters_from_environment()):
            return exporter
    raise CommandError("no destination: OTEL_LOGS_EXPORTER gives no OTLP exporter; give --endpoint")


@contextmanager
def _sdk_silenced() -> Iterator[None]:
    """Its messages about retries and bad headers can quote a secret."""
    logger, handler = logging.getLogger("opentelemetry"), logging.NullHandler()
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
