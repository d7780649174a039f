"""Where a live set-up's records go: to its record exporter, through the LoggerProvider, or by the variables.

A record that goes through the provider passes all of its processors and filters. When it reaches one of the SDK's
batch or simple processors it is taken off, and queued for that processor's exporter by us. So records and the
application's logs cannot crowd each other out, and we learn what became of each record.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from agent_capture import background, lifecycle
from agent_capture.core.record import RECORD_SCOPE_NAME
from agent_capture.otlp.client import Client
from agent_capture.otlp.encoding import LogData
from agent_capture.pipeline.counters import Loss
from agent_capture.pipeline.sender import NO_DESTINATION, Route, Router
from agent_capture.sdk import exporters, logs, patches
from agent_capture.sdk.export_lock import giving_way
from agent_capture.sdk.log_gate import takes_records

_STOCK_PROCESSORS = (logs.BatchLogRecordProcessor, logs.SimpleLogRecordProcessor)
_FILTERED = Loss("filtered", "a log record processor did not pass it on")
_SHUT_DOWN = Loss("no_destination", "the log record processors have been shut down")
_DISABLED = Loss("logger_disabled", f"the logger {RECORD_SCOPE_NAME!r} is switched off")

# The records that are being emitted, each with the stock processors that it has reached and its form there. They are
# known by their ids and time, since a processor may pass on a copy, and from another thread.
_in_flight: dict[tuple[int, int, int | None], tuple[LogData, list[tuple[Any, LogData]]]] = {}


def _taking_records_off(on_emit: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Wrap a stock processor's `on_emit`, so that it notes our records in `_in_flight` and does not queue them."""

    def take_off_or_emit(processor: Any, log_record: Any) -> Any:
        if _in_flight and getattr(log_record.instrumentation_scope, "name", None) == RECORD_SCOPE_NAME:
            record = log_record.log_record
            flight = _in_flight.get((record.trace_id, record.span_id, record.timestamp))
            if flight is not None and not logs.is_shut_down(processor):
                original, arrivals = flight
                arrivals.append((processor, logs.log_data(log_record, original.size)))
                return None
        return on_emit(processor, log_record)

    return take_off_or_emit


class SdkRouter(Router):
    """Finds the destinations of a live set-up. `find_provider` is asked for each batch, as providers come and go."""

    def __init__(self, find_provider: Callable[[], Any]) -> None:
        self._find_provider = find_provider
        self._clients: dict[tuple[int, int], tuple[Client, object, object]] = {}
        """By the ids of an exporter and its processor. Both are held, so that the ids stay theirs."""
        self._identities: Counter[str] = Counter()
        self._fallback: Sequence[Client] = ()
        self._fallback_names: tuple[str, ...] = ()
        self._searched_processors: tuple[object, ...] = ()
        self._sees_exporter = False
        self._unflushed_provider: Any = None
        lifecycle.on_fork(self._after_fork)

    def prepare(self, record_exporter: Any) -> None:
        """Patch the log processors, and make the clients that the variables name.

        That imports modules, so it is for the application's thread: a fork during an import on ours breaks the child.
        """
        if record_exporter is not None:
            return
        for patch in patches.LOG_PROCESSOR_EMITS:
            patch.apply(_taking_records_off)
        patches.BATCH_EXPORT_LOOP.apply(giving_way)
        names = exporters.chosen_exporters()
        if self._find_provider() is None and names != self._fallback_names:
            self._fallback = exporters.clients_from_environment()
            self._fallback_names = names

    def clients(self, record_exporter: Any) -> Sequence[Client]:
        if record_exporter is not None:
            return (self._client(record_exporter, None),)
        provider = self._find_provider()
        if provider is None:
            return self._fallback
        return [self._client_of(each) for each in _stock_processors(provider) if not logs.is_shut_down(each)]

    def route(self, logs_to_send: Sequence[LogData], record_exporter: Any, /) -> list[Route]:
        provider = self._find_provider()
        if record_exporter is not None or provider is None:
            return super().route(logs_to_send, record_exporter)
        if not takes_records(provider):
            return [Route(loss=self._why_not_taken(provider))] * len(logs_to_send)
        emitter = logs.Emitter(provider)
        if emitter.is_disabled:
            return [Route(loss=_DISABLED)] * len(logs_to_send)
        processors = logs.log_processors(provider)
        if processors != self._searched_processors:
            # Before the first emit, so that clients are made in the same order in every process.
            self.clients(None)
            self._sees_exporter = bool(_stock_processors(provider))
            self._searched_processors = processors
        if any(type(processor) not in _STOCK_PROCESSORS for processor in processors):
            self._unflushed_provider = provider
        return [self._emit(emitter, log) for log in logs_to_send]

    def emit(self, log: LogData) -> None:
        provider = self._find_provider()
        if provider is not None:
            logs.Emitter(provider).emit(log)

    @property
    def needs_flush(self) -> bool:
        return self._unflushed_provider is not None

    def flush(self) -> None:
        provider, self._unflushed_provider = self._unflushed_provider, None
        if provider is None:
            return
        for processor in logs.log_processors(provider):
            if type(processor) not in _STOCK_PROCESSORS:
                processor.force_flush()

    def _why_not_taken(self, provider: Any) -> Loss:
        """Return the loss for a record that none of the provider's processors wants."""
        # A store is no excuse for an exporter that could have had the record.
        processors = _stock_processors(provider)
        if not processors:
            return NO_DESTINATION
        if all(map(logs.is_shut_down, processors)):
            return _SHUT_DOWN
        return _FILTERED

    def _emit(self, emitter: logs.Emitter, log: LogData) -> Route:
        """Pass a log record through the provider, and return the route that it took."""
        key = (log.trace_id, log.span_id, log.timestamp)
        arrivals: list[tuple[Any, LogData]] = []
        loss = None
        _in_flight[key] = (log, arrivals)
        try:
            emitter.emit(log)
        except background.ThreadEnded:
            raise
        except BaseException as error:
            loss = Loss("emit_error", type(error).__name__)
        finally:
            _in_flight.pop(key, None)
        if not arrivals and loss is None and self._sees_exporter:
            loss = _FILTERED
        return Route([(self._client_of(processor), form) for processor, form in arrivals], loss)

    def _client_of(self, processor: Any) -> Client:
        return self._client(getattr(processor, "_batch_processor", processor)._exporter, processor)

    def _client(self, exporter: Any, processor: Any) -> Client:
        """Return the client for an exporter and its processor, which is made on first use."""
        key = (id(exporter), id(processor))
        if key not in self._clients:
            client = exporters.client_for(exporter, processor)
            if isinstance(client, exporters.ExporterClient):
                # Two that look alike may lead to different places, so each has an outbox of its own.
                self._identities[client.identity] += 1
                client.identity += f"\n{self._identities[client.identity]}"
            self._clients[key] = (client, exporter, processor)
        return self._clients[key][0]

    def _after_fork(self) -> None:
        _in_flight.clear()
        self._unflushed_provider = None


def _stock_processors(provider: Any) -> list[Any]:
    """The SDK's own processors on a provider, also inside wrappers."""
    return [
        each
        for processor in logs.log_processors(provider)
        for each in exporters.wrapped_objects(processor, "on_emit")
        if isinstance(each, _STOCK_PROCESSORS)
    ]
