"""The arguments and options that several commands share."""

import re
from datetime import datetime, timedelta, timezone
from enum import Enum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from agent_capture.cli.output import CommandError
from agent_capture.stores.sources import Filter, parse_time

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


class Status(str, Enum):
    completed = "completed"
    failed = "failed"
    cancelled = "cancelled"
    interrupted = "interrupted"
    abandoned = "abandoned"


def _filter(name: str, metavar: str | None, text: str) -> Any:
    return Option(name, metavar=metavar, help=text, rich_help_panel="Filters", case_sensitive=False, show_default=False)


RecordSource = Annotated[
    Path,
    Argument(
        metavar="SOURCE",
        help="A store directory, a record file or the Collector's OTLP/JSON output, gzipped or not. - is stdin.",
        readable=False,
    ),
]
TelemetryFiles = Annotated[
    list[Path],
    Argument(
        metavar="FILE...",
        help="OTLP/JSON traces and logs, gzipped or not, or directories of them. - is stdin.",
        readable=False,
    ),
]
AsJson = Annotated[bool, Option("--json", help="Print JSON Lines.")]
Since = Annotated[
    str | None, _filter("--since", "TIME", "From this time on: 90m, 12h, 7d, 2027-01-31 or 2027-01-31T14:00 (UTC).")
]
Until = Annotated[str | None, _filter("--until", "TIME", "Before this time. A date alone includes that day.")]
Agents = Annotated[list[str] | None, _filter("--agent", "NAME", "Runs of this agent. Repeat it for several.")]
Statuses = Annotated[
    list[Status] | None,
    _filter("--status", "STATUS", "completed, failed, cancelled, interrupted or abandoned. Repeat it for several."),
]
Tools = Annotated[list[str] | None, _filter("--tool", "NAME", "Runs that called this tool. Repeat it for several.")]
Ids = Annotated[
    list[str] | None, _filter("--id", "ID", "A record id or trace id, or the start of one. Repeat it for several.")
]


def build_filter(since: Since, until: Until, agents: Agents, statuses: Statuses, tools: Tools, ids: Ids) -> Filter:
    if not all(each.strip() for each in ids or ()):
        raise CommandError("an id must not be empty")
    return Filter(
        since=None if since is None else _moment("--since", since, timedelta()),
        until=None if until is None else _moment("--until", until, timedelta(days=1)),
        agents=agents or (),
        statuses=[status.value for status in statuses or ()],
        tools=tools or (),
        ids=tuple(each.strip() for each in ids or ()),
    )


def _moment(option: str, text: str, into_day: timedelta) -> datetime:
    text = text.strip()
    try:
        if ago := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", text):
            return datetime.now(timezone.utc) - timedelta(**{_UNITS[ago[2]]: float(ago[1])})
        if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
            return parse_time(f"{text}T00:00:00") + into_day
        return parse_time(re.sub(r"(?<=[T ]\d\d:\d\d)(?!:)", ":00", text))
    except (ValueError, OverflowError):
        raise CommandError(
            f"{option} must be like 90m, 12h, 7d, 2027-01-31 or 2027-01-31T14:00, not {text!r}"
        ) from None
