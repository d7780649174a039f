"""Every setting: its name, its default, and how its value is read.

A field of `Settings` is at once a variable `OTEL_AGENT_CAPTURE_<NAME>`, a key of the declarative file and a flag that
commands may offer, if it has `parse`, and a keyword of `install()`, if it has `check`.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field, fields
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypedDict

from agent_capture.core.event import CaptureEvent
from agent_capture.core.limits import Limits
from agent_capture.core.record import CaptureRecord
from agent_capture.settings import values

if TYPE_CHECKING:
    from datetime import timedelta

    from agent_capture.core.debug import DebugCapture
    from agent_capture.core.store import CaptureStore
    from agent_capture.sdk.logs import LogRecordExporter

Rule = Callable[[CaptureEvent], bool | Awaitable[bool]]
Redactor = Callable[[CaptureRecord], CaptureRecord | Awaitable[CaptureRecord]]


class Setting(NamedTuple):
    """One row of the table."""

    default: Any
    help: str
    parse: Callable[[Any], Any] | None = None
    """Reads a text, or a value from YAML. None for a setting that only code can give."""
    check: Callable[[Any], Any] | None = None
    """Reads an argument. None for a setting that is no keyword of `install()`."""
    releases_data: bool = False
    """It lets more than a run's structure out, so after any mistake in the settings it has its default."""
    is_secret: bool = False


def _setting(default: Any, help: str, **options: Any) -> Any:
    row = Setting(default, help, **options)
    return field(default=default, repr=not row.is_secret, metadata={"setting": row})


def _switch(help: str, releases_data: bool = False) -> Any:
    return _setting(False, help, parse=values.boolean, check=values.check_boolean, releases_data=releases_data)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The settings in effect, after all sources were merged and checked."""

    enabled: bool = _setting(True, "False stops records and debug capture. The guard stays on.", parse=values.boolean)

    # The guard
    guard: Literal["runs", "all"] = _setting(
        "runs",
        "`all` treats every span as if it were inside a run.",
        parse=values.guard,
        check=values.check_text(values.guard),
    )
    keep_attributes: tuple[str, ...] = _setting(
        (),
        "Globs of further attributes that guarded telemetry keeps.",
        parse=values.names,
        check=values.check_names,
        releases_data=True,
    )
    trusted_processors: tuple[object, ...] = _setting(
        (),
        "Span processors that get the original spans.",
        parse=values.names,
        check=values.check_processors,
        releases_data=True,
    )

    # Which runs are kept
    bare_calls: bool = _switch("Take model and tool calls that have no agent span for a run.")
    rule: Rule | None = _setting(
        None,
        "Keep the runs that match: suspicious, another built-in name, or module:name.",
        parse=values.rule,
        check=values.check_function(values.rule),
    )
    sample_rate: float = _setting(
        1.0,
        "The share of other runs to keep: 0 with a rule, else 1, unless given.",
        parse=values.rate,
        check=values.check_number(values.rate),
    )
    hold: float | None = _setting(
        None,
        "Keep the other runs in the store for this long, such as 2h, in case bad feedback comes.",
        parse=values.duration,
        check=values.check_duration,
        releases_data=True,
    )
    """In seconds."""
    max_held_bytes: int = _setting(
        256 * 1024 * 1024,
        "The most disk space that held runs may take.",
        parse=values.count,
        check=values.check_number(values.count),
    )

    # What a record holds
    redactor: Redactor | None = _setting(
        None,
        "mask, keep_all or module:name. Without it: structure only.",
        parse=values.redactor,
        check=values.check_function(values.redactor),
        releases_data=True,
    )
    conversation: bool = _switch("Also record instructions, history and the model's turns.", releases_data=True)
    error_text: bool = _switch("Give a failed run's error message to the redactor, as its output.", releases_data=True)
    labels: tuple[str, ...] = _setting(
        (),
        "Attribute or metadata keys whose values each record keeps.",
        parse=values.label_keys,
        check=values.check_label_keys,
        releases_data=True,
    )
    pseudonym_key: bytes | None = _setting(
        None,
        "A secret of 16 bytes or more. With it, records have hashes of the user and session ids.",
        parse=values.key,
        check=values.check_key,
        releases_data=True,
        is_secret=True,
    )
    content_per_issue: values.Quota | None = _setting(
        None,
        "How many records of one issue have content, such as 20/h. Further ones are structure only.",
        parse=values.quota,
        check=values.check_text(values.quota),
    )

    # Where records go. Outside code, the store and the exporter are made from the settings below them.
    store: CaptureStore | None = _setting(None, "Is given each record.", check=values.check_store)
    store_directory: str | None = _setting(None, "Write records to a store there.", parse=values.directory)
    retention_days: int = _setting(30, "How long that store keeps a day's file.", parse=values.count)
    record_exporter: Any = _setting(None, "Gets the records, and no other does.", check=values.check_log_exporter)
    record_endpoint: str | None = _setting(
        None, "Send records to this OTLP base URL alone.", parse=values.url, is_secret=True
    )
    record_protocol: str = _setting("http/protobuf", "Or grpc.", parse=values.protocol)
    record_headers: values.Headers = _setting((), "name=value pairs.", parse=values.headers, is_secret=True)

    # Debug capture. Outside code, the sink is made from the settings below it.
    debug: DebugCapture | None = _setting(None, "Gets raw model turns.", check=values.check_debug, releases_data=True)
    debug_exporter: str = _setting("none", "console, file or otlp.", parse=values.debug_exporter)
    debug_directory: str | None = _setting(None, "Where `file` writes.", parse=values.directory)
    debug_endpoint: str | None = _setting(None, "Where `otlp` sends.", parse=values.url, is_secret=True)
    debug_protocol: str = _setting("http/protobuf", "Or grpc.", parse=values.protocol)
    debug_headers: values.Headers = _setting((), "name=value pairs.", parse=values.headers, is_secret=True)

    limits: Limits = _setting(Limits(), "Bounds on memory, time and size.", check=values.check_limits)

    @cached_property
    def needs_content(self) -> bool:
        """Whether anything will read a run's content."""
        return self.rule is not None or self.redactor is not None or self.debug is not None


class Keywords(TypedDict, total=False):
    """What `install()` takes for each setting that has a `check`, for editors and type checkers."""

    guard: Literal["runs", "all"] | None
    keep_attributes: Collection[str] | None
    trusted_processors: Collection[object] | None
    bare_calls: bool | None
    rule: Rule | str | None
    sample_rate: float | None
    hold: str | timedelta | float | None
    max_held_bytes: int | None
    redactor: Redactor | str | None
    conversation: bool | None
    error_text: bool | None
    labels: Collection[str] | None
    pseudonym_key: str | bytes | None
    content_per_issue: str | None
    store: CaptureStore | None
    record_exporter: LogRecordExporter | None
    debug: DebugCapture | LogRecordExporter | None
    limits: Limits | None


TABLE: dict[str, Setting] = {each.name: each.metadata["setting"] for each in fields(Settings)}
"""The settings by name. Outside code, each field of `Limits` is a setting of its own."""
for _limit in fields(Limits):
    TABLE[_limit.name] = Setting(_limit.default, "A limit: see Configuration.", partial(values.limit, _limit))
