"""The books: what became of every run, and each loss by reason."""

import logging
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from agent_capture.background import Lock

logger = logging.getLogger("agent_capture")

_WARN_INTERVAL_SECONDS = 60.0


@dataclass(frozen=True)
class Stats:
    """A snapshot. `runs_seen == not_selected + emitted + sum(dropped.values()) + pending`."""

    runs_seen: int
    not_selected: int
    emitted: int
    pending: int
    """Runs that have ended and wait for the worker."""
    dropped: Mapping[str, int]
    """Runs that gave no record, by reason."""
    problems: Mapping[str, int]
    """Cuts and faults that did not cost a run its record, by reason."""
    open_runs: int
    held_bytes: int


class Counters:
    """Counts outcomes from any thread. Warnings wait for `report()`, as logging can block."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock = Lock()
        """The tracker's and the budget's too. Garbage collection can end a span under any lock, so there is one."""
        self._settled = False
        self._seen = self._not_selected = self._emitted = 0
        self._dropped: Counter[str] = Counter()
        self._problems: Counter[str] = Counter()
        self._unreported: dict[str, str] = {}
        self._reported_at: dict[str, float] = {}

    def seen(self) -> None:
        """The caller holds the lock."""
        self._seen += 1

    def not_selected(self) -> None:
        with self.lock:
            self._not_selected += not self._settled

    def emitted(self, count: int = 1) -> None:
        with self.lock:
            self._emitted += 0 if self._settled else count

    def drop(self, reason: str, detail: str = "", count: int = 1) -> None:
        """Count runs that give no record. `detail` is logged, so it names an exception's type and never its text."""
        if not self._settled:
            self._count(self._dropped, reason, detail, count)

    def settle(self) -> None:
        """At shutdown: what is still pending counts as lost, whatever a late thread makes of it."""
        with self.lock:
            self._settled = True
            if pending := self._pending():
                self._count(self._dropped, "shutdown", "", pending)

    def problem(self, reason: str, detail: str = "", count: int = 1) -> None:
        """Count a cut or a fault that costs no run its record."""
        self._count(self._problems, reason, detail, count)

    def _count(self, counter: Counter[str], reason: str, detail: str, count: int) -> None:
        with self.lock:
            counter[reason] += count
            self._unreported[reason] = detail

    def report(self, everything: bool = False) -> None:
        """Warn about new losses: at most once a minute for each reason, unless this is the last chance."""
        now = time.monotonic()
        for reason in list(self._unreported):
            with self.lock:
                recent = now - self._reported_at.get(reason, -_WARN_INTERVAL_SECONDS) < _WARN_INTERVAL_SECONDS
                if (recent and not everything) or reason not in self._unreported:
                    continue
                self._reported_at[reason] = now
                detail = self._unreported.pop(reason)
            what, counter = ("dropped a run", self._dropped) if reason in self._dropped else ("problem", self._problems)
            logger.warning(
                "agent_capture %s: %s%s, %d so far", what, reason, detail and f" ({detail})", counter[reason]
            )

    def _pending(self) -> int:
        return self._seen - self._not_selected - self._emitted - self._dropped.total()

    def snapshot(self, open_runs: int, held_bytes: int) -> Stats:
        with self.lock:
            pending = self._pending()
            dropped, problems = dict(self._dropped), dict(self._problems)
            return Stats(
                self._seen, self._not_selected, self._emitted, pending, dropped, problems, open_runs, held_bytes
            )
