"""`issues` and `stats`: the commands that count records, by their cause and by their structure."""

from __future__ import annotations

import math
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from datetime import date
from typing import Annotated

from typer import Option

from agent_capture.cli.options import AsJson, RecordSource, with_filters
from agent_capture.cli.output import console, counted, note, print_json_lines, print_table, reading
from agent_capture.core.event import UNSUCCESSFUL
from agent_capture.otlp.files import Source
from agent_capture.stores.entries import Entry
from agent_capture.stores.issues import Issue, count_issues, utc
from agent_capture.stores.sources import Filter, RecordReader
from agent_capture.terminal import one_line

_TERMINAL_LIMIT = 30
_TREND_STEPS = 12
# The first character stands for a step with no runs.
_BARS = "·▁▂▃▄▅▆▇█"
_ASCII_BARS = "_.:-=+*#@"

_GROUPS = ("status", "agent", "tool", "error_type", "day")
_MAX_ROWS = 15
_MAX_DAYS = 31
_MAX_NAME_WIDTH = 32
_BAR_WIDTH = 24


@with_filters
def issues(
    source: RecordSource,
    wanted: Filter,
    limit: Annotated[
        int | None,
        Option("--limit", "-n", min=0, metavar="N", help="Only the largest N; 0 is all. A terminal gets 30."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the causes of failed, suspicious and disliked runs, largest first.

    Example: `agent-capture issues captures --since 7d`
    """
    files = Source([source])
    with reading(files):
        found = count_issues(RecordReader(files, wanted, with_content=False).unique())
    if limit is None and sys.stdout.isatty() and not as_json:
        limit = _TERMINAL_LIMIT
    shown = found[: limit or None]
    if not found:
        note("No issues." if files.objects else "No records.")
    elif as_json:
        print_json_lines(issue.to_json() for issue in shown)
    else:
        _print_issues(shown)
    if len(shown) < len(found):
        note(f"These are the largest of {counted(len(found), 'issue')}. Use --limit 0 for all.")


def _print_issues(found: Sequence[Issue]) -> None:
    """Print a table. All trends span the same time, and each is scaled to its own peak."""
    start = min(issue.first_seen for issue in found)
    end = max(issue.last_seen for issue in found)
    step = (end - start) / _TREND_STEPS
    edges = [start + step * number for number in range(_TREND_STEPS)] + [math.inf]
    bars = _ASCII_BARS if console().options.ascii_only else _BARS
    rows = []
    for issue in found:
        trend = _sparkline(issue.trend(edges), bars)
        first_release = next(iter(issue.releases), "-")
        rows.append((issue.id, issue.runs, issue.users, trend, first_release, str(issue.title)))
    print_table(("ISSUE", "RUNS", "USERS", "TREND", "SINCE", "TITLE"), rows)
    note(f"Trends run from {utc(start):%Y-%m-%d %H:%M} to {utc(end):%Y-%m-%d %H:%M} UTC. SINCE is the first release.")


def _sparkline(counts: Sequence[int], bars: str) -> str:
    """Draw each count as one of `bars`, scaled to the largest count."""
    peak = max(counts)
    return "".join(bars[math.ceil(count / peak * (len(bars) - 1))] for count in counts)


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
        _print_tallies(tallies)


def _tally(entries: Iterable[Entry]) -> dict[str, list[Tally]]:
    """Return the tallies of each group. Days are in order, and in the other groups most failures come first."""
    # Counting each combination first takes 0.8 µs a record, where adding it to all its groups takes 1.5.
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


def _print_tallies(tallies: dict[str, list[Tally]]) -> None:
    """Print the number of records by status, and then a table for each other group."""
    records = sum(tally.total for tally in tallies["status"])
    shares = ", ".join(f"{tally.total:,} {tally.name}" for tally in tallies["status"])
    print(one_line(f"{counted(records, 'record')}: {shares}"))

    shown = {group: tallies[group][:_MAX_ROWS] for group in ("agent", "tool", "error_type") if tallies[group]}
    shown["day"] = tallies["day"][-_MAX_DAYS:]
    name_width = min(_MAX_NAME_WIDTH, max(len(tally.name) for rows in shown.values() for tally in rows))
    for group, rows in shown.items():
        print()
        _print_group(group, rows, name_width)
        hidden = len(tallies[group]) - len(rows)
        if hidden:
            print(f"and {hidden:,} more: see --json")


def _print_group(group: str, tallies: Sequence[Tally], name_width: int) -> None:
    """Print one group's table, with a bar for the failures of each row."""
    from rich.text import Text

    block = "#" if console().options.ascii_only else "█"
    most_failures = max(tally.failures for tally in tallies) or 1
    rows = []
    for tally in tallies:
        bar = block * math.ceil(_BAR_WIDTH * tally.failures / most_failures)
        rows.append((tally.name, tally.total, tally.failures, Text(bar, "red")))
    name_heading = group.replace("_", " ").upper().ljust(name_width)
    total_heading = "  CALLS" if group == "tool" else "RECORDS"
    print_table((name_heading, total_heading, "FAILURES", ""), rows)
