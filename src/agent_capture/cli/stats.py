"""`stats`: failures by agent, tool, error type and day."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, astuple, dataclass
from datetime import date

from agent_capture.cli.options import AsJson, RecordSource, with_filters
from agent_capture.cli.output import console, counted, note, print_json_lines, print_table, reading
from agent_capture.core.event import UNSUCCESSFUL
from agent_capture.otlp.files import Source
from agent_capture.stores.entries import Entry
from agent_capture.stores.sources import Filter, RecordReader
from agent_capture.terminal import one_line

_GROUPS = ("status", "agent", "tool", "error_type", "day")
_MAX_ROWS = 15
_MAX_DAYS = 31
_MAX_NAME_WIDTH = 32
_BAR_WIDTH = 24


@dataclass
class Tally:
    """The records or tool calls of one status, agent, tool, error type or day."""

    name: str
    total: int = 0
    failures: int = 0


@with_filters
def stats(source: RecordSource, wanted: Filter, as_json: AsJson = False) -> None:
    """Count failures by agent, tool, error type and day.

    A failure is a run that failed, was cancelled or was abandoned. For a tool it is a call that gave an error.
    """
    files = Source([source])
    with reading(files):
        tallies = _tally(RecordReader(files, wanted, with_content=False).unique())
    if not tallies["status"]:
        note("No records.")
    elif as_json:
        print_json_lines({"by": group, **asdict(tally)} for group in _GROUPS for tally in tallies[group])
    else:
        _draw(tallies)


def _tally(entries: Iterable[Entry]) -> dict[str, list[Tally]]:
    """Return the tallies of each group. Days are in order, and in the other groups most failures come first."""
    runs: Counter[tuple[str, str, str | None, date]] = Counter()
    calls: Counter[tuple[str, bool]] = Counter()
    for entry in entries:
        runs[entry.status, entry.agent_name, entry.error_type, entry.time.date()] += 1
        for call in entry.tool_calls:
            calls[call.name, call.error] += 1

    groups: dict[str, dict[str, Tally]] = {group: {} for group in _GROUPS}

    def add(group: str, name: str, number: int, failed: bool) -> None:
        tally = groups[group].setdefault(name, Tally(name))
        tally.total += number
        if failed:
            tally.failures += number

    for (status, agent, error_type, day), number in runs.items():
        failed = status in UNSUCCESSFUL
        add("status", status, number, failed)
        add("agent", agent, number, failed)
        add("day", str(day), number, failed)
        if error_type or failed:
            add("error_type", error_type or "(none)", number, failed)
    for (name, failed), number in calls.items():
        add("tool", name, number, failed)

    ordered = {group: sorted(named.values(), key=_most_failures_first) for group, named in groups.items()}
    ordered["day"].sort(key=lambda tally: tally.name)
    return ordered


def _most_failures_first(tally: Tally) -> tuple[int, int, str]:
    return -tally.failures, -tally.total, tally.name


def _draw(tallies: dict[str, list[Tally]]) -> None:
    from rich.text import Text

    records = sum(tally.total for tally in tallies["status"])
    shares = ", ".join(f"{tally.total:,} {tally.name}" for tally in tallies["status"])
    print(one_line(f"{counted(records, 'record')}: {shares}"))

    shown = {group: tallies[group][:_MAX_ROWS] for group in ("agent", "tool", "error_type") if tallies[group]}
    shown["day"] = tallies["day"][-_MAX_DAYS:]
    name_width = min(_MAX_NAME_WIDTH, max(len(tally.name) for rows in shown.values() for tally in rows))
    block = "#" if console().options.ascii_only else "█"
    for group, rows in shown.items():
        most = max(tally.failures for tally in rows) or 1
        heading = group.replace("_", " ").upper().ljust(name_width)
        print()
        print_table(
            (heading, "  CALLS" if group == "tool" else "RECORDS", "FAILURES", ""),
            ((*astuple(tally), Text(block * math.ceil(_BAR_WIDTH * tally.failures / most), "red")) for tally in rows),
        )
        hidden = len(tallies[group]) - len(rows)
        if hidden:
            print(f"and {hidden:,} more: see --json")
