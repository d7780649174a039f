"""The SDK's log exporters as clients, and the exporters that the standard `OTEL_*` variables name."""

from __future__ import annotations

import logging
import math
import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from agent_capture.composing import name_of
from agent_capture.otlp.client import (
    Client,
    GrpcClient,
    HttpClient,
    Outcome,
    Reply,
    credentials_of,
    identity,
    instrumentation_suppressed,
)
from agent_capture.otlp.encoding import LogData
from agent_capture.sdk import logs
from agent_capture.sdk.export_lock import turn_at_exporter
from agent_capture.settings import values

logger = logging.getLogger("agent_capture")

_OTLP_PACKAGE = "opentelemetry.exporter.otlp.proto."
_OTLP_GRPC_PORT = 4317
_SEARCH_DEPTH = 5
_MAX_MEMBERS = 32
# An exporter does not say whether a retry may help, and one batch that never can must not hold up the rest for ever.
_GIVE_UP_SECONDS = 900.0


def client_for(exporter: Any, processor: Any = None) -> Client:
    """The way to send to an exporter's destination. `processor` is the stock processor that owns it, if one does."""
    if isinstance(exporter, Client):
        return exporter
    kind = type(exporter)
    # Only exactly these: a subclass or a wrapper may do anything.
    if kind.__name__ == "OTLPLogExporter" and kind.__module__.startswith(_OTLP_PACKAGE):
        with suppress(AttributeError):  # A version or a transport that keeps its settings elsewhere.
            return _grpc_client(exporter) if hasattr(exporter, "_stub") else _http_client(exporter)
    return ExporterClient(exporter, processor)


def _http_client(exporter: Any) -> HttpClient:
    session = _session_of(exporter)
    if hasattr(exporter, "_session"):
        tls = {"verify": exporter._certificate_file, "cert": exporter._client_cert}
        return HttpClient(exporter._endpoint, session, {}, _finite(exporter._timeout), **tls)
    client = exporter._client
    return HttpClient(exporter._endpoint, session, client._headers, _finite(client._timeout), verify=session.verify)


def _session_of(exporter: Any) -> Any:
    """Return the requests session of the SDK's OTLP/HTTP exporter. Raises `AttributeError` for any other."""
    if hasattr(exporter, "_session"):  # Up to 1.44.
        return exporter._session
    return exporter._client._transport._session


def _grpc_client(exporter: Any) -> GrpcClient:
    # Version 1.39 keeps no compression, and has credentials only if the channel is secure.
    credentials = None if getattr(exporter, "_insecure", False) else getattr(exporter, "_credentials", None)
    compression = getattr(exporter, "_compression", None)
    timeout = _finite(exporter._timeout)
    headers = tuple(exporter._headers)
    return GrpcClient(exporter._endpoint, headers, credentials, timeout, compression, exporter._channel_options)


def _finite(timeout: float) -> float | None:
    return None if math.isinf(timeout) else timeout


class ExporterClient(Client):
    """Calls any log record exporter, under its batch processor's lock. Without a processor it owns the exporter."""

    def __init__(self, exporter: Any, processor: Any) -> None:
        super().__init__(name_of(exporter), _identity_of(exporter))
        self._exporter = exporter
        self._processor = processor
        self._batch_processor = getattr(processor, "_batch_processor", None)
        self._failing_since: float | None = None
        self.max_records = getattr(self._batch_processor, "_max_export_batch_size", self.max_records)
        # A processor that was made before gevent's patch has a native thread and lock, which no greenlet may wait for.
        self.blocks_green_threads = type(getattr(self._batch_processor, "_export_lock", None)).__module__ == "_thread"

    def export(self, logs_to_send: Sequence[LogData], /) -> Reply:
        if self._processor is not None and logs.is_shut_down(self._processor):
            # Not a refusal: what is in the outbox is for the next process to send.
            return Reply(Outcome.RETRY, "its processor was shut down")
        batch = logs.readable_log_records(logs_to_send)
        try:
            with turn_at_exporter(self._batch_processor), instrumentation_suppressed():
                result = self._exporter.export(batch)
        except OSError as error:
            return self._failed(type(error).__name__)
        # By name: before 1.46 there are two result enums.
        if getattr(result, "name", None) == "FAILURE":
            return self._failed("it returned FAILURE")
        self._failing_since = None
        return Reply(Outcome.ACCEPTED)

    def close(self) -> None:
        if self._processor is None:
            with suppress(Exception):
                self._exporter.shutdown()

    def _failed(self, reason: str) -> Reply:
        """Return the reply for a failed export: a retry, until the exporter has been failing for too long."""
        now = time.monotonic()
        if self._failing_since is None:
            self._failing_since = now
        if now - self._failing_since < _GIVE_UP_SECONDS:
            return Reply(Outcome.RETRY, reason, answered=False)
        self._failing_since = None
        return Reply(Outcome.REFUSED, reason)


def _identity_of(exporter: object) -> str:
    """The class and settings of an unknown exporter, and of those that it wraps.

    Any text among them may decide whose records these become: an address, a tenant's name or a key.
    """
    parts = []
    for each in wrapped_objects(exporter, "export"):
        settings: dict[str, object] = {}
        for name, value in _members(each).items():
            last_word = name.lower().rpartition("_")[2]
            if isinstance(value, (str, os.PathLike)) or (last_word == "port" and isinstance(value, int)):
                settings[name] = value
            elif last_word == "headers":
                with suppress(TypeError, ValueError):
                    settings.update(dict(value))  # type: ignore[call-overload]
        with suppress(AttributeError):
            session = _session_of(each)
            settings.update(session.headers, **credentials_of(session))
        parts.append(identity(f"{type(each).__module__}.{type(each).__qualname__}", settings))
    return "\n".join(parts)


def wrapped_objects(outer: object, method: str, depth: int = _SEARCH_DEPTH) -> Iterator[object]:
    """`outer`, and the objects with this method that it holds: the processors or exporters that a wrapper wraps."""
    yield outer
    for member in _members(outer).values() if depth else ():
        candidates = member[:_MAX_MEMBERS] if isinstance(member, (list, tuple)) else (member,)
        for candidate in candidates:
            if hasattr(type(candidate), method):
                yield from wrapped_objects(candidate, method, depth - 1)


def _members(thing: object) -> dict[str, object]:
    slots = {name: getattr(thing, name, None) for name in getattr(thing, "__slots__", ())}
    return slots | getattr(thing, "__dict__", {})


# For an application that has no LoggerProvider


def clients_from_environment() -> list[Client]:
    """The destinations that the user has chosen with the standard variables. Errors are logged."""
    clients = []
    for name in chosen_exporters():
        try:
            exporter = _exporter_class(name)()
            client = client_for(exporter)
        except Exception as error:
            cause = error if isinstance(error, _UnusableError) else f"setting it up raised {type(error).__name__}"
            logger.error("agent_capture: the exporter %r (OTEL_LOGS_EXPORTER) cannot be used: %s", name, cause)
            continue
        if not isinstance(client, ExporterClient):
            exporter.shutdown()
        clients.append(client)
    return clients


def chosen_exporters() -> tuple[str, ...]:
    """The names of the log exporters that the user has asked for. No address is dialled unasked."""
    if os.environ.get("OTEL_CONFIG_FILE") or os.environ.get("OTEL_EXPERIMENTAL_CONFIG_FILE"):
        # With a declarative file the SDK ignores the variables, so they may be left over from anything.
        return ()
    names = dict.fromkeys(values.names(os.environ.get("OTEL_LOGS_EXPORTER", "").lower()))
    if "none" in names:
        return ()
    if _otlp("ENDPOINT"):
        return tuple(names) or ("otlp",)
    if "opentelemetry.instrumentation.distro" in sys.modules:
        # A distro names this exporter by itself.
        return tuple(name for name in names if not name.startswith("otlp"))
    return tuple(names)


class _UnusableError(Exception):
    """Its text holds no secret, so it may be logged."""


def _exporter_class(name: str) -> Any:
    from importlib.metadata import entry_points

    if name == "otlp":
        name = "otlp_proto_grpc" if _protocol() == "grpc" else "otlp_proto_http"
    for entry_point in entry_points(group="opentelemetry_logs_exporter", name=name):
        return entry_point.load()
    raise _UnusableError("no installed package provides it")


def _protocol() -> str:
    """Return the OTLP protocol that the variables name, or else the usual one for the endpoint's port."""
    # The specification's default is HTTP and Python's is gRPC, so the port is the best sign of what is listening.
    port = urlsplit("//" + _otlp("ENDPOINT").split("//")[-1]).port
    usual = "grpc" if port == _OTLP_GRPC_PORT else "http/protobuf"
    try:
        return values.protocol(_otlp("PROTOCOL") or usual)
    except ValueError as error:
        raise _UnusableError(f"OTEL_EXPORTER_OTLP_PROTOCOL {error}") from None


def _otlp(suffix: str) -> str:
    """An OTLP variable: the one for logs, or else the general one."""
    specific = os.environ.get(f"OTEL_EXPORTER_OTLP_LOGS_{suffix}", "").strip()
    return specific or os.environ.get(f"OTEL_EXPORTER_OTLP_{suffix}", "").strip()
