"""What became of every run, and each loss by reason."""

from __future__ import annotations

import logging
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from agent_capture.background import Lock

logger = logging.getLogger("agent_capture")

_WARN_INTERVAL_SECONDS = 60.0


@dataclass(frozen=True)
class Stats:
    """A snapshot. `runs_seen == not_selected + emitted + sum(dropped.values()) + pending`."""

    runs_seen: int
    not_selected: int
    emitted: int
    """Runs whose record was accepted by every destination."""
    pending: int
    """Runs that have ended and are not through yet: queued, being sent, or in the store's outbox."""
    dropped: Mapping[str, int]
    """Runs whose record was not made or did not arrive, by reason."""
    problems: Mapping[str, int]
    """Cuts and faults that did not cost a run its record, by reason."""
    open_runs: int
    held_bytes: int
    resent: int = 0
    """Records that an earlier process left in the outbox, and this one delivered. They are not among its runs."""


class Loss(NamedTuple):
    """Why a log record did not arrive."""

    reason: str
    detail: str = ""


class Counters:
    """Counts outcomes from any thread. Warnings wait for `report()`, as logging can block.

    A `detail` is logged, so it names an exception's type or a status, and never quotes a text.
    """

    def __init__(self) -> None:
        self.lock = Lock()
        """The tracker's and the budget's too. Garbage collection can end a span under any lock, so there is one."""
        self.reset()

    def reset(self) -> None:
        """Count from zero, as in a forked child."""
        self._settled = False
        self._seen = 0
        self._not_selected = 0
        self._emitted = 0
        self._resent = 0
        self._dropped: Counter[str] = Counter()
        self._problems: Counter[str] = Counter()
        self._unreported: dict[str, str] = {}
        self._reported_at: dict[str, float] = {}
        self._warnings: list[str] = []

    def seen(self) -> None:
        """Count a run that has ended. After `settle` it is lost at once."""
        with self.lock:
            self._seen += 1
            if self._settled:
                self._count(self._dropped, "shutdown", "", 1)

    def not_selected(self) -> None:
        with self.lock:
            if not self._settled:
                self._not_selected += 1

    def count_run(self, loss: Loss | None) -> None:
        """Count a run whose record has been accepted, or else lost."""
        with self.lock:
            if loss is not None:
                self.drop(loss.reason, loss.detail)
            elif not self._settled:
                self._emitted += 1

    def resent(self) -> None:
        with self.lock:
            self._resent += 1

    def drop(self, reason: str, detail: str = "") -> None:
        """Count a run whose record was not made or did not arrive."""
        with self.lock:
            if not self._settled:
                self._count(self._dropped, reason, detail, 1)

    def problem(self, reason: str, detail: str = "", count: int = 1) -> None:
        """Count a cut or a fault that costs no run its record."""
        with self.lock:
            self._count(self._problems, reason, detail, count)

    def warn_later(self, message: str) -> None:
        """Have the next `report()` log this. A native thread must not call the application's green log handlers."""
        with self.lock:
            self._warnings.append(message)

    def settle(self, in_outbox: int) -> None:
        """At shutdown: what is pending and not in the outbox is lost, whatever a late thread makes of it."""
        with self.lock:
            self._settled = True
            lost = self._pending() - in_outbox
            if lost > 0:
                self._count(self._dropped, "shutdown", "", lost)

    def report(self, everything: bool = False) -> None:
        """Warn about new losses: at most once a minute for each reason, unless this is the last chance."""
        now = time.monotonic()
        with self.lock:
            due = [reason for reason in self._unreported if everything or self._is_due(reason, now)]
            details = {reason: self._unreported.pop(reason) for reason in due}
            self._reported_at.update(dict.fromkeys(due, now))
            warnings, self._warnings = self._warnings, []
        for message in warnings:
            logger.warning("agent_capture: %s", message)
        for reason, detail in details.items():
            cause = f"{reason} ({detail})" if detail else reason
            if reason in self._dropped:
                logger.warning("agent_capture dropped a run: %s, %d so far", cause, self._dropped[reason])
            else:
                logger.warning("agent_capture problem: %s, %d so far", cause, self._problems[reason])

    def snapshot(self, open_runs: int, held_bytes: int) -> Stats:
        with self.lock:
            return Stats(
                runs_seen=self._seen,
                not_selected=self._not_selected,
                emitted=self._emitted,
                pending=self._pending(),
                dropped=dict(self._dropped),
                problems=dict(self._problems),
                open_runs=open_runs,
                held_bytes=held_bytes,
                resent=self._resent,
            )

    def _count(self, counter: Counter[str], reason: str, detail: str, count: int) -> None:
        counter[reason] += count
        self._unreported[reason] = detail

    def _is_due(self, reason: str, now: float) -> bool:
        return reason not in self._reported_at or now - self._reported_at[reason] >= _WARN_INTERVAL_SECONDS

    def _pending(self) -> int:
        return self._seen - self._not_selected - self._emitted - self._dropped.total()
