"""`send`: stored records over OTLP, again."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import fields
from datetime import datetime
from typing import Annotated, Any

from opentelemetry.sdk.resources import Resource
from typer import Option

from agent_capture.cli.options import RecordSource, with_filters
from agent_capture.cli.output import FAILED, CommandError, counted, note, reading
from agent_capture.cli.settings import declared_options, read_option
from agent_capture.core.limits import Limits
from agent_capture.core.record import RECORD_EVENT_NAME, CaptureRecord
from agent_capture.otlp.client import Client, GrpcClient, HttpClient, connect, export_all
from agent_capture.otlp.encoding import LogData, PlainResource, span_ids
from agent_capture.otlp.files import Source
from agent_capture.otlp.spans import MAX_NANOSECONDS
from agent_capture.pipeline.truncate import log_form
from agent_capture.sdk.exporters import clients_from_environment
from agent_capture.settings import PREFIX, Options, values
from agent_capture.stores.entries import Entry
from agent_capture.stores.sources import Filter, RecordReader

_STANDARD_ENDPOINTS = ("OTEL_EXPORTER_OTLP_LOGS_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")
_RETRY_SECONDS = 10.0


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
    files = Source([source])
    options = _options()
    if endpoint is None and (protocol or header):
        raise CommandError("--protocol and --header need --endpoint")
    client = _configured_client(options) if endpoint is None else _given_client(endpoint, protocol, header)
    limits = Limits(**{limit.name: options[limit.name] for limit in fields(Limits) if limit.name in options})
    logs = _LogRecords(limits)
    accepted = rejected = 0
    with closing(client), reading(files):
        for batch in _batches(map(logs.of, RecordReader(files, wanted).unique()), client, limits):
            result = export_all(client, batch, _RETRY_SECONDS)
            accepted += result.accepted
            rejected += result.rejected
            # Each further batch would wait out its time-out too.
            if result.failure:
                stopped = f"stopped after {counted(accepted, 'accepted record')}"
                raise CommandError(f"records were not accepted ({result.failure}); {stopped}", FAILED)
    if rejected:
        raise CommandError(f"the receiver rejected {rejected:,} of {counted(accepted + rejected, 'record')}", FAILED)
    note(f"Sent {counted(accepted, 'record')}.")
    if logs.cut:
        note(f"Cut {counted(logs.cut, 'record')} to the size limit of a log record.")


class _LogRecords:
    """Makes the log records of stored records. One that came from a Collector's file keeps its resource."""

    def __init__(self, limits: Limits) -> None:
        self.cut = 0
        """How many were cut to size."""
        self._limits = limits
        self._own_attributes = Resource.create().attributes
        self._resource = PlainResource({})

    def of(self, entry: Entry) -> LogData:
        record = entry.record()
        form = log_form(record, self._limits)
        self.cut += form.cut
        attributes = entry.resource or self._resource_attributes(record)
        # Neighbours share the object, so that it is sent once for them all.
        if attributes != self._resource.attributes:
            self._resource = PlainResource(attributes)
        log_attributes = {**(entry.attributes or {}), **form.attributes}
        log = LogData(RECORD_EVENT_NAME, form.body, log_attributes, self._resource, _nanoseconds(entry.time), form.size)
        log.trace_id, log.span_id = span_ids(record.invocation_id)
        return log

    def _resource_attributes(self, record: CaptureRecord) -> dict[str, Any]:
        """Return this process's resource attributes, with the record's service and release where it has them."""
        attributes = dict(self._own_attributes)
        if record.service:
            attributes["service.name"] = record.service
        if record.release:
            attributes["service.version"] = record.release
        return attributes


def _batches(logs: Iterable[LogData], client: Client, limits: Limits) -> Iterator[list[LogData]]:
    """Group log records into batches within the client's number of records and `max_batch_bytes`."""
    batch: list[LogData] = []
    size = 0
    for log in logs:
        is_full = len(batch) == client.max_records or size + log.size > limits.max_batch_bytes
        if batch and is_full:
            yield batch
            batch, size = [], 0
        batch.append(log)
        size += log.size
    if batch:
        yield batch


def _nanoseconds(moment: datetime) -> int:
    """Return nanoseconds since 1970, clamped to OTLP's range. A time beyond that would fail its whole batch."""
    microseconds = round(moment.timestamp() * 1e6)
    return min(max(microseconds * 1000, 0), MAX_NANOSECONDS)


def _options() -> dict[str, Any]:
    """Return the settings, without the rule and the redactor: they play no part, and may not be importable here."""
    options = Options(declared_options(), os.environ, may_import=False)
    if "record_headers" in options.origins:
        options.require("record_endpoint", needed_by="record_headers")
    if options.mistakes:
        raise CommandError(options.mistakes[0])
    return options.values


def _given_client(endpoint: str, protocol: str | None, headers: list[str] | None) -> Client:
    """Return a client for `--endpoint`, `--protocol` and `--header`."""
    return connect(
        read_option("--endpoint", values.url, endpoint),
        read_option("--protocol", values.protocol, protocol or "http/protobuf"),
        dict(pair for header in headers or () for pair in read_option("--header", values.headers, header)),
    )


def _configured_client(options: dict[str, Any]) -> Client:
    """Return a client for where the application would have sent the records. It uses no default address."""
    if "record_endpoint" in options:
        protocol = options.get("record_protocol", "http/protobuf")
        return connect(options["record_endpoint"], protocol, dict(options.get("record_headers", ())))
    if not any(os.environ.get(name, "").strip() for name in _STANDARD_ENDPOINTS):
        raise CommandError(
            f"no destination: give --endpoint, or set {PREFIX}RECORD_ENDPOINT or {_STANDARD_ENDPOINTS[1]}"
        )
    with _sdk_silenced():
        for client in clients_from_environment():
            if isinstance(client, (HttpClient, GrpcClient)):
                return client
    raise CommandError("no destination: OTEL_LOGS_EXPORTER gives no OTLP exporter; give --endpoint")


@contextmanager
def _sdk_silenced() -> Iterator[None]:
    """Keep the SDK's log messages off standard error, as those about bad headers can quote a secret."""
    logger, handler = logging.getLogger("opentelemetry"), logging.NullHandler()
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
