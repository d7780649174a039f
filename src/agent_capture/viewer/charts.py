"""The numbers of the charts. The templates draw them as SVG."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from agent_capture.stores.issues import Issue, utc

_MINUTE, _HOUR, _DAY = 60, 3600, 86400
_STEPS = (1, 5, 15, _MINUTE, 5 * _MINUTE, 15 * _MINUTE, _HOUR, 3 * _HOUR, 6 * _HOUR, 12 * _HOUR, _DAY, 7 * _DAY)
_MIN_COLUMNS, _MAX_COLUMNS = 16, 48
_COLOURS = 5
_OTHER = "other"
_MAX_RELEASES = 6


class Series(NamedTuple):
    """One colour of a stacked chart."""

    name: str
    colour: str
    """A CSS class."""
    counts: list[int]


class Release(NamedTuple):
    """One bar of the chart by release."""

    name: str | None
    runs: int
    parts: list[tuple[str, int]]
    """The colour and the runs of each piece of the bar."""


class Period:
    """The time that all the charts of a source span, in columns of a round length."""

    def __init__(self, runs: Issue) -> None:
        span = runs.last_seen - runs.first_seen
        shortest_step = span / (_MAX_COLUMNS - 1)
        whole_days = math.ceil(shortest_step / _DAY) * _DAY
        self._step = next((step for step in _STEPS if step >= shortest_step), whole_days)
        end = int(runs.last_seen // self._step) + 1
        start = min(int(runs.first_seen // self._step), end - _MIN_COLUMNS)
        self.edges = [number * self._step for number in range(start, end + 1)]

    def label(self, column: int) -> str:
        """The time at which a column starts, as exact as the columns' length needs."""
        moment = utc(self.edges[column])
        if self._step >= _DAY:
            return f"{moment:%b} {moment.day}"
        if self._step >= _MINUTE:
            return f"{moment:%b} {moment.day}, {moment:%H:%M}"
        return f"{moment:%H:%M:%S}"


def colour_of(rank: int) -> str:
    """Return the CSS class of a rank. The first few issues or releases have a colour each, and the rest share one."""
    return f"c{rank}" if rank < _COLOURS else _OTHER


def time_by_issue(largest_first: Sequence[Issue], period: Period) -> list[Series]:
    """The largest issues over time, and the rest as one more series."""
    series = [
        Series(str(issue.title), colour_of(rank), issue.trend(period.edges))
        for rank, issue in enumerate(largest_first[:_COLOURS])
    ]
    if len(largest_first) > _COLOURS:
        others = [issue.trend(period.edges) for issue in largest_first[_COLOURS:]]
        series.append(Series("Other issues", _OTHER, [sum(column) for column in zip(*others, strict=True)]))
    return series


def time_by_release(issue: Issue, period: Period) -> list[Series]:
    """An issue over time: a series for each of its latest releases, and one for the earlier ones."""
    latest_first = list(reversed(issue.runs_by_release))
    series = [
        Series(release or "No release", colour_of(rank), issue.trend(period.edges, [release]))
        for rank, release in enumerate(latest_first[:_COLOURS])
    ]
    if len(latest_first) > _COLOURS:
        series.append(Series("Earlier releases", _OTHER, issue.trend(period.edges, latest_first[_COLOURS:])))
    return series[::-1]


def releases_by_issue(largest_first: Sequence[Issue]) -> list[Release]:
    """The runs of all issues in the latest releases, in the colours of the largest issues."""
    totals: Counter[str | None] = Counter()
    for issue in largest_first:
        totals.update(issue.runs_by_release)
    first_seen = {name: min(issue.first_seen_in(name) for issue in largest_first) for name in totals}
    largest = [issue.runs_by_release for issue in largest_first[:_COLOURS]]
    bars = []
    for name in sorted(totals, key=first_seen.__getitem__, reverse=True)[:_MAX_RELEASES]:
        counts = [runs.get(name, 0) for runs in largest]
        counts.append(totals[name] - sum(counts))
        bars.append(Release(name, totals[name], [(colour_of(rank), count) for rank, count in enumerate(counts)]))
    return bars


def releases_of(issue: Issue) -> list[Release]:
    """An issue's runs in its latest releases, in the colours of `time_by_release`."""
    latest_first = list(reversed(issue.runs_by_release.items()))[:_MAX_RELEASES]
    return [Release(name, runs, [(colour_of(rank), runs)]) for rank, (name, runs) in enumerate(latest_first)]


def columns(series: Sequence[Series]) -> list[tuple[int, ...]]:
    """For each column, the count of each series."""
    return list(zip(*(each.counts for each in series), strict=True))
