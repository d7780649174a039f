"""Every setting: its name, its default, and the kind of its value.

A field of `Settings` is at once a variable `OTEL_AGENT_CAPTURE_<NAME>`, a key of the declarative file, a keyword of
`install()` and a flag of the commands that it names. Its kind says whether it is for code, for outside code, or both.
A keyword also needs a line in `Keywords`.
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
from agent_capture.settings.values import Kind

if TYPE_CHECKING:
    from datetime import timedelta

    from agent_capture.core.debug import DebugCapture
    from agent_capture.core.store import CaptureStore
    from agent_capture.sdk.logs import LogRecordExporter

Rule = Callable[[CaptureEvent], bool | Awaitable[bool]]
Redactor = Callable[[CaptureRecord], CaptureRecord | Awaitable[CaptureRecord]]


_CAPTURING = ("replay", "serve")
"""The commands that make records."""


class Setting(NamedTuple):
    """One row of the table."""

    default: Any
    kind: Kind
    help: str
    releases_data: bool = False
    """It lets more than a run's structure out, so after any mistake in the settings it has its default."""
    commands: tuple[str, ...] = ()
    """The commands that have it as a flag."""


def _setting(default: Any, kind: Kind, help: str, **options: Any) -> Any:
    """Declare a field of `Settings`, with its row of the table."""
    row = Setting(default, kind, help, **options)
    return field(default=default, repr=not kind.is_secret, metadata={"setting": row})


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The settings in effect, after all sources were merged and checked."""

    enabled: bool = _setting(True, Kind(values.boolean), "False stops records and debug capture. The guard stays on.")

    # The guard
    guard: Literal["runs", "all"] = _setting(
        "runs",
        values.text_kind(values.one_of("runs", "all")),
        "`all` treats every span as if it were inside a run.",
        commands=("audit",),
    )
    keep_attributes: tuple[str, ...] = _setting(
        (),
        values.NAMES,
        "Globs of further attributes that guarded telemetry keeps.",
        releases_data=True,
        commands=("audit", "serve"),
    )
    trusted_processors: tuple[object, ...] = _setting(
        (), values.PROCESSORS, "Span processors that get the original spans.", releases_data=True
    )

    # Which runs are kept
    rule: Rule | None = _setting(
        None,
        values.RULE,
        "Keep the runs that match: suspicious, another built-in name, or module:name.",
        commands=_CAPTURING,
    )
    sample_rate: float = _setting(
        1.0, values.RATE, "The share of other runs to keep: 0 with a rule, else 1, unless given.", commands=_CAPTURING
    )
    bare_calls: bool = _setting(
        False, values.SWITCH, "Take model and tool calls that have no agent span for a run.", commands=_CAPTURING
    )
    hold: float | None = _setting(
        None,
        values.DURATION,
        "Keep the other runs in the store for this long, such as 2h, in case bad feedback comes.",
        releases_data=True,
        commands=("serve",),
    )
    """In seconds."""
    max_held_bytes: int = _setting(256 * 1024 * 1024, values.COUNT, "The most disk space that held runs may take.")

    # What a record holds
    redactor: Redactor | None = _setting(
        None,
        values.REDACTOR,
        "mask, keep_all or module:name. Without it: structure only.",
        releases_data=True,
        commands=_CAPTURING,
    )
    conversation: bool = _setting(
        False,
        values.SWITCH,
        "Also record instructions, history and the model's turns.",
        releases_data=True,
        commands=_CAPTURING,
    )
    error_text: bool = _setting(
        False,
        values.SWITCH,
        "Give a failed run's error message to the redactor, as its output.",
        releases_data=True,
        commands=_CAPTURING,
    )
    labels: tuple[str, ...] = _setting(
        (),
        values.LABEL_KEYS,
        "Attribute or metadata keys whose values each record keeps.",
        releases_data=True,
        commands=_CAPTURING,
    )
    pseudonym_key: bytes | None = _setting(
        None,
        values.KEY,
        "A secret of 16 bytes or more. With it, records have hashes of the user and session ids.",
        releases_data=True,
    )
    content_per_issue: values.Quota | None = _setting(
        None,
        values.text_kind(values.quota),
        "How many records of one issue have content, such as 20/h. Further ones are structure only.",
        commands=("serve",),
    )

    # Where records go. Outside code, the store and the exporter are made from the settings below them.
    store: CaptureStore | None = _setting(None, values.STORE, "Is given each record.")
    store_directory: str | None = _setting(None, values.DIRECTORY, "Write records to a store there.")
    retention_days: int = _setting(30, Kind(values.count), "How long that store keeps a day's file.")
    record_exporter: Any = _setting(None, values.LOG_EXPORTER, "Gets the records, and no other does.")
    record_endpoint: str | None = _setting(
        None, values.URL, "Send records to this OTLP base URL alone.", commands=("serve",)
    )
    record_protocol: str = _setting("http/protobuf", values.PROTOCOL, "Or grpc.")
    record_headers: values.Headers = _setting((), values.HEADERS, "name=value pairs.")

    # Debug capture. Outside code, the sink is made from the settings below it.
    debug: DebugCapture | None = _setting(None, values.DEBUG_SINK, "Gets raw model turns.", releases_data=True)
    debug_exporter: str = _setting(
        "none",
        Kind(values.one_of("none", "console", "file", "otlp", false="none", off="none")),
        "console, file or otlp.",
    )
    debug_directory: str | None = _setting(None, values.DIRECTORY, "Where `file` writes.")
    debug_endpoint: str | None = _setting(None, values.URL, "Where `otlp` sends.")
    debug_protocol: str = _setting("http/protobuf", values.PROTOCOL, "Or grpc.")
    debug_headers: values.Headers = _setting((), values.HEADERS, "name=value pairs.")

    limits: Limits = _setting(Limits(), values.LIMITS, "Bounds on memory, time and size.")

    @cached_property
    def needs_content(self) -> bool:
        """Whether anything will read a run's content."""
        return self.rule is not None or self.redactor is not None or self.debug is not None


class Keywords(TypedDict, total=False):
    """What `install()` takes for each setting that code can give, for editors and type checkers."""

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
    _kind = Kind(partial(values.limit, _limit))
    _commands = ("serve",) if _limit.name in ("max_memory_bytes", "run_timeout_seconds") else ()
    TABLE[_limit.name] = Setting(_limit.default, _kind, "A limit: see Configuration.", commands=_commands)
