"""The arguments and options that several commands share."""

import functools
import inspect
import re
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta, timezone
from enum import Enum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from agent_capture.cli.output import CommandError
from agent_capture.core.event import SIGNALS, STATUSES
from agent_capture.stores.entries import parse_time
from agent_capture.stores.sources import Filter

Command = Callable[..., None]

RecordSource = Annotated[
    Path,
    Argument(
        metavar="SOURCE",
        help="A store directory, a record file or the Collector's output, compressed or not. - is stdin.",
        readable=False,
    ),
]
AsJson = Annotated[bool, Option("--json", help="Print JSON Lines.")]

_AGE = re.compile(r"(\d+(?:\.\d+)?) ?([smhdw])")
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_MISSING_SECONDS = re.compile(r"(?<=[T ]\d\d:\d\d)(?!:)")


Status = Enum("Status", {name: name for name in STATUSES}, type=str)  # type: ignore[misc]
Signal = Enum("Signal", {name: name for name in SIGNALS}, type=str)  # type: ignore[misc]


def with_option_group(
    command: Command, name: str, group: Iterable[inspect.Parameter], build: Callable[..., object]
) -> Command:
    """Make Typer see a group of options in place of the parameter `name`, which gets what `build` makes of them."""
    own = dict(inspect.signature(command, eval_str=True).parameters)
    del own[name]

    @functools.wraps(command)
    def wrapper(**options: Any) -> None:
        arguments = {key: options.pop(key) for key in own}
        arguments[name] = build(**options)
        command(**arguments)

    parameters = [*own.values(), *group]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper


def with_filters(command: Command) -> Command:
    """Give a command the filter options. It gets them as one `Filter`, in its parameter `wanted`."""
    return with_option_group(command, "wanted", inspect.signature(_build_filter).parameters.values(), _build_filter)


def _option(name: str, metavar: str, text: str) -> Any:
    panel = "Filters (repeat one to allow several values)"
    return Option(name, metavar=metavar, help=text, rich_help_panel=panel, case_sensitive=False, show_default=False)


def _build_filter(
    *,
    since: Annotated[
        str | None, _option("--since", "TIME", "From this time on: 90m, 12h, 7d, 2027-01-31 or 2027-01-31T14:00 (UTC).")
    ] = None,
    until: Annotated[
        str | None, _option("--until", "TIME", "Before this time. A date alone includes that day.")
    ] = None,
    agents: Annotated[list[str] | None, _option("--agent", "NAME", "Runs of this agent.")] = None,
    statuses: Annotated[list[Status] | None, _option("--status", "STATUS", f"{', '.join(Status)}.")] = None,
    tools: Annotated[list[str] | None, _option("--tool", "NAME", "Runs that called this tool.")] = None,
    ids: Annotated[list[str] | None, _option("--id", "ID", "A record id or trace id, or the start of one.")] = None,
    issues: Annotated[list[str] | None, _option("--issue", "ID", "An issue id, or the start of one.")] = None,
    releases: Annotated[list[str] | None, _option("--release", "VERSION", "Runs of this service.version.")] = None,
    signals: Annotated[list[Signal] | None, _option("--signal", "SIGNAL", f"{', '.join(Signal)}.")] = None,
    error_types: Annotated[
        list[str] | None, _option("--error-type", "CLASS", "Runs in which the agent or a tool raised this class.")
    ] = None,
    texts: Annotated[
        list[str] | None, _option("--grep", "TEXT", "Runs whose content has this text, in any case. It is no pattern.")
    ] = None,
) -> Filter:
    """Make a `Filter` of the filter options, which this signature declares."""
    return Filter(
        since=_parse_moment("--since", since, time_of_day=timedelta()),
        until=_parse_moment("--until", until, time_of_day=timedelta(days=1)),
        agents=agents or (),
        statuses=[status.value for status in statuses or ()],
        tools=tools or (),
        ids=tuple(map(check_id, ids or ())),
        issues=tuple(map(check_id, issues or ())),
        releases=releases or (),
        signals=[signal.value for signal in signals or ()],
        error_types=error_types or (),
        texts=texts or (),
    )


def check_id(text: str) -> str:
    """Return an id without the spaces around it. An empty one is refused, as it is the start of every id."""
    if not text.strip():
        raise CommandError("an id must not be empty")
    return text.strip()


def _parse_moment(option: str, text: str | None, time_of_day: timedelta) -> datetime | None:
    """Read an age, a date or an ISO 8601 time. A date alone is taken at `time_of_day`."""
    if text is None:
        return None
    text = text.strip()
    age = _AGE.fullmatch(text)
    try:
        if age:
            amount, unit = age.groups()
            return datetime.now(timezone.utc) - timedelta(**{_UNITS[unit]: float(amount)})
        if _DATE.fullmatch(text):
            return parse_time(f"{text}T00:00:00") + time_of_day
        return parse_time(_MISSING_SECONDS.sub(":00", text))
    except (ValueError, OverflowError):
        raise CommandError(
            f"{option} must be like 90m, 12h, 7d, 2027-01-31 or 2027-01-31T14:00, not {text!r}"
        ) from None
