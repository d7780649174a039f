"""`issues`: the causes of bad runs, largest first."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from typing import Annotated

from typer import Option

from agent_capture.cli.options import AsJson, RecordSource, with_filters
from agent_capture.cli.output import console, counted, note, print_json_lines, print_table, reading
from agent_capture.otlp.files import Source
from agent_capture.stores.issues import Issue, count_issues, utc
from agent_capture.stores.sources import Filter, RecordReader

_TERMINAL_LIMIT = 30
_TREND_STEPS = 12
# The first is for no run.
_BARS = "·▁▂▃▄▅▆▇█"
_ASCII_BARS = "_.:-=+*#@"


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
    rows = (
        (
            issue.id,
            issue.runs,
            issue.users,
            _sparkline(issue.trend(edges), bars),
            _first_release(issue),
            str(issue.title),
        )
        for issue in found
    )
    print_table(("ISSUE", "RUNS", "USERS", "TREND", "SINCE", "TITLE"), rows)
    note(f"Trends run from {utc(start):%Y-%m-%d %H:%M} to {utc(end):%Y-%m-%d %H:%M} UTC. SINCE is the first release.")


def _first_release(issue: Issue) -> str:
    return next(iter(issue.releases), "-")


def _sparkline(counts: Sequence[int], bars: str) -> str:
    peak = max(counts)
    return "".join(bars[math.ceil(count / peak * (len(bars) - 1))] for count in counts)
