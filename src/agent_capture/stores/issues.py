"""Issues: the runs that have one cause, counted by user, release and time."""

from __future__ import annotations

import math
from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

from agent_capture.core.event import UNSUCCESSFUL
from agent_capture.core.feedback import EPOCH
from agent_capture.core.issues import failing_call
from agent_capture.stores.entries import Entry

# The years 1 to 9999, in seconds since 1970.
_MIN_SECONDS, _MAX_SECONDS = -62_135_596_800, 253_402_300_799


class Title(NamedTuple):
    """What an issue is called. It is made of structure alone."""

    agent: str
    summary: str
    site: str | None = None

    def __str__(self) -> str:
        title = f"{self.agent}: {self.summary}"
        return f"{title} at {self.site}" if self.site else title


class _Times:
    """Times in seconds since 1970, at 8 bytes each. They are sorted only when they are asked for."""

    def __init__(self) -> None:
        self.added = array("d")
        self._sorted_length = 0

    def in_order(self) -> Sequence[float]:
        if self._sorted_length != len(self.added):
            self.added = array("d", sorted(self.added))
            self._sorted_length = len(self.added)
        return self.added


class Issue:
    """The counts of a group of runs."""

    def __init__(self, issue_id: str, title: Title) -> None:
        self.id = issue_id
        self.title = title
        self.runs = 0
        self._users: set[str] = set()
        self._times_by_release: defaultdict[str | None, _Times] = defaultdict(_Times)

    def add(self, seconds: float, release: str | None, user_hash: str | None) -> None:
        self.runs += 1
        self._times_by_release[release].added.append(seconds)
        if user_hash is not None:
            self._users.add(user_hash)

    @property
    def users(self) -> int | None:
        """The number of distinct users, or None if no run has a user's hash."""
        return len(self._users) or None

    @property
    def first_seen(self) -> float:
        return min(map(self.first_seen_in, self._times_by_release))

    def first_seen_in(self, release: str | None) -> float:
        """When its first run in a release was captured. Infinite if it has no run there."""
        if release not in self._times_by_release:
            return math.inf
        return self._times_by_release[release].in_order()[0]

    @property
    def last_seen(self) -> float:
        return max(times.in_order()[-1] for times in self._times_by_release.values())

    @property
    def runs_by_release(self) -> dict[str | None, int]:
        """Its runs in each release, in order of appearance. None stands for runs without a release."""
        releases = sorted(self._times_by_release, key=self.first_seen_in)
        return {release: len(self._times_by_release[release].added) for release in releases}

    @property
    def releases(self) -> list[str]:
        return [release for release in self.runs_by_release if release is not None]

    def trend(self, edges: Sequence[float], releases: Iterable[str | None] | None = None) -> list[int]:
        """The number of runs from each of `edges` until the next, in these releases or in all."""
        if releases is None:
            releases = self._times_by_release
        before = [0] * len(edges)
        for release in releases:
            times = self._times_by_release[release].in_order()
            before = [total + bisect_left(times, edge) for total, edge in zip(before, edges, strict=True)]
        return [later - earlier for earlier, later in pairwise(before)]

    def to_json(self) -> dict[str, Any]:
        return {
            "issue": self.id,
            "title": str(self.title),
            "runs": self.runs,
            "users": self.users,
            "firstSeen": utc(self.first_seen).isoformat(timespec="microseconds"),
            "lastSeen": utc(self.last_seen).isoformat(timespec="microseconds"),
            "releases": self.releases,
        }


AnyIssue = TypeVar("AnyIssue", bound=Issue)


def count_issues(entries: Iterable[Entry]) -> list[Issue]:
    """Group runs into issues, largest first."""
    issues: dict[str, Issue] = {}
    for entry in entries:
        issue_id = entry.issue_id
        if issue_id is None:
            continue
        issue = issues.get(issue_id)
        if issue is None:
            issue = issues[issue_id] = Issue(issue_id, title_of(entry))
        issue.add(entry.time.timestamp(), entry.release, entry.user_hash)
    return largest_first(issues.values())


def largest_first(issues: Iterable[AnyIssue]) -> list[AnyIssue]:
    return sorted(issues, key=lambda issue: (-issue.runs, issue.id))


def title_of(entry: Entry) -> Title:
    """Name an entry's issue, from the structure that went into the issue's id."""
    if entry.fault_id is None:
        return feedback_title(entry.agent_name)
    call = failing_call(entry.tool_calls, entry.status, entry.error_type, entry.finish_reason)
    if entry.status in UNSUCCESSFUL:
        summary = _failure_summary(entry)
    else:
        summary = _signal_summary(entry)
        if call is not None and call.error_type:
            summary += f" ({call.error_type})"
    if call is not None:
        summary += f" in {call.name}"
    return Title(entry.agent_name, summary, entry.error_site)


def _failure_summary(entry: Entry) -> str:
    if not entry.error_type:
        return entry.status
    if entry.status == "failed":
        return entry.error_type
    return f"{entry.status} with {entry.error_type}"


def _signal_summary(entry: Entry) -> str:
    # A tool's error comes last, next to the tool's name.
    signals = sorted(entry.known_signals, key=lambda signal: signal == "tool_error")
    if entry.status != "completed" or not signals:
        signals.insert(0, entry.status)
    return ", ".join(signals)


def feedback_title(agent_name: str) -> Title:
    return Title(agent_name, "bad feedback")


def utc(seconds: float) -> datetime:
    """The time that many seconds after 1970, or the nearest that Python can hold."""
    return EPOCH + timedelta(seconds=min(max(seconds, _MIN_SECONDS), _MAX_SECONDS))
