"""Finds each log record's destinations, and queues it for them.

This has a thread of its own, because finding them may run the application's log processors. Those may be slow, and
under gevent they must be called from a greenlet.
"""

from __future__ import annotations

import itertools
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from msgspec import Struct, structs

from agent_capture.background import Lock
from agent_capture.lifecycle import Wait
from agent_capture.otlp.client import Client
from agent_capture.otlp.encoding import LogData
from agent_capture.pipeline.batcher import Batcher
from agent_capture.pipeline.budget import Budget
from agent_capture.pipeline.counters import Counters, Loss
from agent_capture.pipeline.destination import Destination, PendingLog, Receipt, held_bytes_of
from agent_capture.settings import Settings
from agent_capture.stores import outbox
from agent_capture.stores.local import LocalCaptureStore

NO_DESTINATION = Loss("no_destination", "no live log record processor or exporter takes records, and there is no store")

_LINGER_SECONDS = 0.02
_EXPIRY_INTERVAL_SECONDS = 60.0
_LEFT_FOR_OTHERS = (
    "the store's outbox holds records for another address or other credentials than this process has, so it does not "
    "send them. If no other process will, use `agent-capture send`"
)


class Route(Struct, frozen=True):
    """Where one log record is to go, each time in the form that this destination gets.

    With neither deliveries nor a loss, it was handed to something whose exporter cannot be seen.
    """

    deliveries: Sequence[tuple[Client, LogData]] = ()
    loss: Loss | None = None


class Router:
    """Sends records to the setting `record_exporter`, which is a `Client` or None. A front end may know more ways."""

    def clients(self, record_exporter: Any) -> Sequence[Client]:
        """The destinations that can be seen without sending anything."""
        return () if record_exporter is None else (record_exporter,)

    def route(self, logs: Sequence[LogData], record_exporter: Any, /) -> list[Route]:
        """One route for each log record."""
        clients = self.clients(record_exporter)
        if not clients:
            return [Route(loss=NO_DESTINATION)] * len(logs)
        return [Route([(client, log) for client in clients]) for log in logs]

    def emit(self, log: LogData) -> None:
        """Put a log record among the application's own logs, if the front end has those."""

    @property
    def needs_flush(self) -> bool:
        """Whether `flush` has anything to do."""
        return False

    def flush(self) -> None:
        """Flush whatever was handed records that no client will send."""


class _Outgoing(Struct, frozen=True):
    """A log record whose destinations are not yet known."""

    pending: PendingLog
    settings: Settings
    stored: bool


class _JointReceipt:
    """Calls `receipt` when all of a record's destinations have answered: with the first loss, if there was one."""

    __slots__ = ("_lock", "_loss", "_receipt", "_remaining")

    def __init__(self, receipt: Receipt, answers: int, lock: Lock) -> None:
        self._receipt = receipt
        self._remaining = answers
        self._lock = lock
        self._loss: Loss | None = None

    def __call__(self, loss: Loss | None) -> None:
        with self._lock:
            self._loss = self._loss or loss
            self._remaining -= 1
            if self._remaining == 0:
                self._receipt(self._loss)


def local_store(settings: Settings) -> LocalCaptureStore | None:
    """The store, if it is of the kind that has an outbox."""
    return settings.store if isinstance(settings.store, LocalCaptureStore) else None


class Sender:
    """Hands log records to a `Destination` for each of their clients.

    Its own queue gets a quarter of the memory limit, and the destinations' queues share half.
    """

    def __init__(self, counters: Counters, budget: Budget, router: Router) -> None:
        self._counters = counters
        self._budget = budget
        self._router = router
        self._destinations: dict[tuple[Client, object], Destination] = {}
        self._next_expiry = 0.0
        self._has_looked_for_others = False
        self.batcher: Batcher[_Outgoing] = Batcher(
            "agent-capture-sender",
            self._route_batch,
            self._on_error,
            budget.part(budget.limit // 4),
            linger=_LINGER_SECONDS,
            batch_bytes=budget.limits.max_batch_bytes,
        )

    @property
    def in_outbox(self) -> int:
        """How many of this process's records wait in the outbox."""
        return max((each.in_outbox for each in list(self._destinations.values())), default=0)

    @property
    def is_idle(self) -> bool:
        """Whether every log record that was queued has come to its end."""
        # In the order in which they travel, so that none is missed between two queues.
        if not self.batcher.is_idle or self._router.needs_flush:
            return False
        return all(destination.batcher.is_idle for destination in list(self._destinations.values()))

    def follow_limits(self) -> None:
        """Share the memory limit out anew."""
        destinations = list(self._destinations.values())
        self.batcher.quota.limit = self._budget.limit // 4
        self.batcher.set_sizes(self._budget.limits.max_batch_bytes)
        for destination in destinations:
            destination.batcher.quota.limit = self._budget.limit // 2 // len(destinations)
            destination.batcher.set_sizes(self._budget.limits.max_batch_bytes)

    def put(self, pending: PendingLog, settings: Settings, stored: bool) -> None:
        """Queue a log record. One that is `stored` counts as delivered if it has no destination."""
        pending.held_bytes = held_bytes_of(pending.log)
        if not self.batcher.put_when_room(_Outgoing(pending, settings, stored), pending.held_bytes):
            pending.receipt(Loss("send_backlog"))

    def stop(self) -> None:
        self.batcher.stop()
        for destination in list(self._destinations.values()):
            destination.stop()

    # These run on the sender's thread.

    def check_outbox(self, settings: Settings) -> None:
        """Take over what ended processes have left for our destinations, and delete what is past retention."""
        store = local_store(settings)
        if store is None or not settings.enabled or not outbox.has_batches(store.directory):
            return
        if time.monotonic() >= self._next_expiry:
            self._next_expiry = time.monotonic() + _EXPIRY_INTERVAL_SECONDS
            expired = outbox.delete_expired(store.directory, store.retention_days)
            if expired:
                self._counters.problem("outbox_expired", count=expired)
        clients = self._router.clients(settings.record_exporter)
        for client in clients:
            self._destination(client, settings).take_over()
        if clients and not self._has_looked_for_others:
            self._has_looked_for_others = True
            if outbox.has_batches_for_others(store.directory, [client.identity for client in clients]):
                self._counters.warn_later(_LEFT_FOR_OTHERS)

    def begin_flush(self, then_close: bool) -> list[Wait]:
        """Have each destination send what it has."""
        waits = [destination.begin_flush(then_close) for destination in list(self._destinations.values())]
        try:
            self._router.flush()
        except Exception as error:
            self._counters.problem("flush_error", type(error).__name__)
        return waits

    def _route_batch(self, batch: list[_Outgoing]) -> None:
        queues: defaultdict[Destination, list[PendingLog]] = defaultdict(list)
        for _, alike in itertools.groupby(batch, key=lambda outgoing: id(outgoing.settings)):
            group = list(alike)
            for outgoing, route in zip(group, self._routes(group), strict=True):
                self._follow(outgoing, route, queues)
        for destination, logs in queues.items():
            destination.put(logs)

    def _routes(self, group: list[_Outgoing]) -> list[Route]:
        try:
            return self._router.route([each.pending.log for each in group], group[0].settings.record_exporter)
        except Exception as error:
            return [Route(loss=Loss("emit_error", type(error).__name__))] * len(group)

    def _follow(self, outgoing: _Outgoing, route: Route, queues: defaultdict[Destination, list[PendingLog]]) -> None:
        """Add a log record to the queue of each destination on its route. With none, settle its receipt now."""
        pending = outgoing.pending
        receipt = pending.receipt
        if not route.deliveries:
            is_only_stored = route.loss is NO_DESTINATION and outgoing.stored
            receipt(None if is_only_stored else route.loss)
            return
        if len(route.deliveries) > 1 or route.loss is not None:
            receipt = _JointReceipt(receipt, len(route.deliveries) + 1, self._counters.lock)
            receipt(route.loss)
        for client, log in route.deliveries:
            destination = self._destination(client, outgoing.settings)
            queues[destination].append(structs.replace(pending, log=log, receipt=receipt))

    def _destination(self, client: Client, settings: Settings) -> Destination:
        """Return the destination for a client and the settings' store, which is made on first use."""
        store = local_store(settings)
        key = (client, store and store.directory)
        destination = self._destinations.get(key)
        if destination is None:
            destination = Destination(client, store, self._counters, self._budget.part(0), self.batcher.batch_bytes)
            self._destinations[key] = destination
            self.follow_limits()
        return destination

    def _on_error(self, error: BaseException, batch: list[_Outgoing]) -> None:
        # Their runs stay pending, and count as lost at shutdown.
        self._counters.problem("internal_error", type(error).__name__)
