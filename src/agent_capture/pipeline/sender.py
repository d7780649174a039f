"""The thread that sends records. It is not the worker's, so that a dead endpoint holds up neither rule nor store."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from msgspec import Struct
from opentelemetry.sdk.resources import Resource

from agent_capture.pipeline.batcher import Pump
from agent_capture.pipeline.budget import Budget
from agent_capture.pipeline.counters import Counters
from agent_capture.pipeline.delivery import ExporterOutlet, Parcel, ProviderOutlet
from agent_capture.sdk.log_gate import is_shut_down, takes_records

_LINGER_SECONDS = 0.1
_BACKLOG_WAIT_SECONDS = 0.01
# What a log record holds in memory beyond its encoded size.
_PARCEL_BYTES = 2048


class Destinations(Struct, frozen=True):
    """Where records go without a `record_exporter`. Both are asked late, as providers come and go."""

    logger_provider: Callable[[], Any]
    fallback_exporters: Callable[[], list[Any]]


class _Outgoing(Struct, frozen=True):
    parcel: Parcel
    resource: Resource
    exporter: Any
    stored: bool


class Sender:
    def __init__(self, ledger: Counters, budget: Budget, destinations: Destinations) -> None:
        self._ledger = ledger
        self._budget = budget
        self._destinations = destinations
        self._through_provider: ProviderOutlet | None = None
        self._to_exporter: ExporterOutlet | None = None
        self._to_fallback: ExporterOutlet | None = None
        self._usual_outlet: ProviderOutlet | ExporterOutlet | None = None
        """Looked for once in each batch."""
        self._backlog = 0
        self.pump: Pump[_Outgoing | Callable[[], None]] = Pump(
            "agent-capture-sender", self._handle, self._end_batch, _LINGER_SECONDS
        )

    def put(self, parcel: Parcel, resource: Resource, exporter: Any, stored: bool) -> None:
        """Queue a record, on the worker's thread. The backlog gets half the memory limit."""
        size = parcel.size + _PARCEL_BYTES
        while self._backlog and self._backlog + size > self._budget.limits.max_memory_bytes // 2:
            if stored:
                # It can be sent later. Waiting out an outage would keep the runs that follow from the store.
                self._ledger.drop("send_backlog")
                return
            self.pump.hurry()
            time.sleep(_BACKLOG_WAIT_SECONDS)
        with self._budget.lock:
            self._backlog += size
            self._budget.held += size
        self.pump.put(_Outgoing(parcel, resource, exporter, stored))
        if self._backlog > self._budget.limits.max_batch_bytes:
            self.pump.hurry()

    def flush(self) -> None:
        """Push out all that was sent so far. To be run on the pump."""
        self._end_batch()
        if self._through_provider is not None:
            self._through_provider.flush()

    def close(self) -> None:
        for outlet in (self._to_exporter, self._to_fallback):
            if outlet is not None:
                outlet.close()

    def stop(self) -> None:
        for item in self.pump.stop():
            if isinstance(item, _Outgoing):
                self._release(item)

    def _handle(self, item: _Outgoing | Callable[[], None]) -> None:
        try:
            if isinstance(item, _Outgoing):
                self._release(item)
                self._send(item)
            else:
                item()
        except BaseException as error:
            if isinstance(item, _Outgoing):
                self._ledger.drop("emit_error", type(error).__name__)
            else:
                self._ledger.problem("flush_error", type(error).__name__)

    def _release(self, item: _Outgoing) -> None:
        size = item.parcel.size + _PARCEL_BYTES
        with self._budget.lock:
            self._backlog -= size
            self._budget.held -= size

    def _send(self, item: _Outgoing) -> None:
        limits = self._budget.limits
        if item.exporter is not None:
            self._outlet_for(item.exporter).send(item.parcel, limits, item.resource)
            return
        outlet = self._usual_outlet = self._usual_outlet or self._find_outlet()
        if isinstance(outlet, ExporterOutlet):
            outlet.send(item.parcel, limits, item.resource)
        elif outlet is not None and not is_shut_down(outlet.provider):
            outlet.send(item.parcel, limits)
            self._ledger.emitted()
        elif item.stored:
            self._ledger.emitted()
        else:
            self._ledger.drop(
                "no_destination", "no live log record processor takes INFO records, and there is no store"
            )

    def _find_outlet(self) -> ProviderOutlet | ExporterOutlet | None:
        provider = self._destinations.logger_provider()
        if provider is None:
            self._to_fallback = self._to_fallback or ExporterOutlet(self._destinations.fallback_exporters())
            return self._to_fallback if self._to_fallback.exporters else None
        if not takes_records(provider):
            return None
        if self._through_provider is None or self._through_provider.provider is not provider:
            self.flush()
            self._through_provider = ProviderOutlet(provider)
        return self._through_provider

    def _outlet_for(self, exporter: Any) -> ExporterOutlet:
        if self._to_exporter is None or self._to_exporter.exporters[0] is not exporter:
            self._end_batch()
            self._to_exporter = ExporterOutlet([exporter])
        return self._to_exporter

    def _end_batch(self) -> None:
        self._usual_outlet = None
        for outlet in (self._to_exporter, self._to_fallback):
            if outlet is not None:
                outlet.flush()
                self._ledger.emitted(outlet.accepted)
                if outlet.refused:
                    self._ledger.drop("export_failed", count=outlet.refused)
                outlet.accepted = outlet.refused = 0
