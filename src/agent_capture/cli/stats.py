"""`stats`: failures by agent, tool, error type and day."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple, cast

from agent_capture.cli.options import AsJson, RecordSource, with_filters
from agent_capture.cli.output import console, counted, note, print_json_lines, print_table, reading
from agent_capture.core.event import CaptureEvent
from agent_capture.otlp.files import Source
from agent_capture.rules import unsuccessful
from agent_capture.stores.sources import Entry, Filter, RecordReader
from agent_capture.terminal import one_line

_GROUPS = ("status", "agent", "tool", "error_type", "day")
_MAX_ROWS = 15
_MAX_DAYS = 31
_MAX_NAME_WIDTH = 32
_BAR_WIDTH = 24


class Tally(NamedTuple):
    name: str
    total: int
    failures: int


@with_filters
def stats(
    source: RecordSource,
    wanted: Filter,
    as_json: AsJson = False,
) -> None:
    """Count failures by agent, tool, error type and day.

    A failure is a run that failed, was cancelled or was abandoned. For a tool it is a call that gave an error.
    """
    print_stats(Source([source]), wanted, as_json)


def print_stats(source: Source, wanted: Filter, as_json: bool) -> None:
    with reading(source):
        tallies = _tally(RecordReader(source, wanted).unique())
    if not tallies["status"]:
        note("No records.")
    elif as_json:
        print_json_lines({"by": group, **tally._asdict()} for group in _GROUPS for tally in tallies[group])
    else:
        _draw(tallies)


def _tally(entries: Iterable[Entry]) -> dict[str, list[Tally]]:
    """Days are in order. In the other groups most failures come first."""
    runs: Counter[tuple[Any, ...]] = Counter()
    calls: Counter[tuple[str, bool]] = Counter()
    for entry in entries:
        # The rule reads the status alone.
        failed = unsuccessful(cast(CaptureEvent, entry))
        runs[entry.status, entry.agent_name, entry.error_type, entry.time.date(), failed] += 1
        for call in entry.tool_calls:
            calls[call.name, call.error] += 1
    counts: dict[str, defaultdict[str, list[int]]] = {group: defaultdict(lambda: [0, 0]) for group in _GROUPS}

    def add(group: str, name: str, number: int, failed: bool) -> None:
        counts[group][name][0] += number
        counts[group][name][1] += number * failed

    for (status, agent, error_type, day, failed), number in runs.items():
        for group, name in (("status", status), ("agent", agent), ("day", str(day))):
            add(group, name, number, failed)
        if error_type or failed:
            add("error_type", error_type or "(none)", number, failed)
    for (name, failed), number in calls.items():
        add("tool", name, number, failed)
    tallies = {group: sorted(Tally(name, *pair) for name, pair in named.items()) for group, named in counts.items()}
    for group in _GROUPS[:-1]:
        tallies[group].sort(key=lambda tally: (-tally.failures, -tally.total))
    return tallies


def _draw(tallies: dict[str, list[Tally]]) -> None:
    from rich.text import Text

    shares = ", ".join(f"{tally.total:,} {tally.name}" for tally in tallies["status"])
    print(one_line(f"{counted(sum(tally.total for tally in tallies['status']), 'record')}: {shares}"))
    shown = {group: tallies[group][:_MAX_ROWS] for group in _GROUPS[1:]} | {"day": tallies["day"][-_MAX_DAYS:]}
    name_width = min(_MAX_NAME_WIDTH, max(len(tally.name) for rows in shown.values() for tally in rows))
    block = "#" if console().options.ascii_only else "█"
    for group, rows in shown.items():
        if not rows:
            continue
        most = max(tally.failures for tally in rows) or 1
        heading = group.replace("_", " ").upper().ljust(name_width)
        print()
        print_table(
            (heading, "  CALLS" if group == "tool" else "RECORDS", "FAILURES", ""),
            ((*tally, Text(block * math.ceil(_BAR_WIDTH * tally.failures / most), "red")) for tally in rows),
        )
        if hidden := len(tallies[group]) - len(rows):
            print(f"and {hidden:,} more: see --json")
