"""Records as the commands read them: decoded straight from JSON, with their feedback and their issue.

The classes are made from the table of record fields. A line decodes into an entry in 4 µs, into an outline in under 3,
and into a `CaptureRecord` in 35.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import MISSING
from datetime import datetime, timezone
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec

from agent_capture.core import fields
from agent_capture.core.event import UNSUCCESSFUL, ToolActivity
from agent_capture.core.feedback import FEEDBACK_REASON, Feedback
from agent_capture.core.issues import issue_id, issue_of
from agent_capture.core.record import CAPTURE_SCHEMA_VERSION, CaptureRecord

_NARROW_TYPES = {
    "schema_version": Annotated[int, msgspec.Meta(ge=1, le=CAPTURE_SCHEMA_VERSION)],
    "content": Literal["omitted", "redacted"],
}

if TYPE_CHECKING:

    class _Attributes(CaptureRecord):
        """An entry's attributes, for type checkers. At run time, `_entry_class` adds the record's fields."""

        time: datetime
        """`captured_at`, in UTC."""
        feedback: Feedback | None
        attributes: Mapping[str, Any]
        """Those of its log record. Empty unless it was read from the Collector's output."""
        resource: Mapping[str, Any] | None
        """The attributes of that log record's resource."""

else:

    class _Attributes(msgspec.Struct, dict=True):
        attributes = {}
        resource = None


class Entry(_Attributes):
    """A stored record. It has a `CaptureRecord`'s attributes but is not one. It encodes as a line of a record file."""

    def __post_init__(self) -> None:
        self.time = parse_time(self.captured_at)

    def record(self) -> CaptureRecord:
        return CaptureRecord.from_json(msgspec.to_builtins(self))

    @property
    def is_disliked(self) -> bool:
        """Whether its latest feedback is bad. A promoted run shows that even where its feedback was left behind."""
        if self.feedback is None:
            return FEEDBACK_REASON in self.reasons
        return not self.feedback.good

    @property
    def known_signals(self) -> tuple[str, ...]:
        """Its signals. A record of release 0.1 has none, but does show a tool's error."""
        if self.signals is not None:
            return self.signals
        for call in self.tool_calls:
            if call.error:
                return ("tool_error",)
        return ()

    @property
    def fault_id(self) -> str | None:
        """The issue that it belongs to whatever its feedback. It is worked out for a record that does not say."""
        if self.issue is not None:
            return self.issue
        if self.signals or self.status in UNSUCCESSFUL:
            return issue_of(self)
        if self.signals is None and self.known_signals:
            return issue_of(msgspec.structs.replace(self, signals=self.known_signals))  # type: ignore[type-var]
        return None

    @property
    def issue_id(self) -> str | None:
        """The issue that it belongs to. Runs with bad feedback and no other fault have one for each agent."""
        fault_id = self.fault_id
        if fault_id is None and self.is_disliked:
            return feedback_issue_id(self.agent_name)
        return fault_id

    def texts(self) -> Iterator[str]:
        """Each text in its content, and the comment of its feedback."""
        if self.content == "redacted":
            yield from _texts_in_part(self, CaptureRecord)
        if self.feedback is not None and self.feedback.comment:
            yield self.feedback.comment


def feedback_issue_id(agent_name: str) -> str:
    return issue_id(agent_name, FEEDBACK_REASON)


class _Outline(Entry):
    """An entry without content. Its `capturedAt` is decoded straight into `time`, which saves a seventh of a read."""

    def __post_init__(self) -> None:
        if self.time.tzinfo is not timezone.utc:
            self.time = _in_utc(self.time)


def parse_time(text: str) -> datetime:
    """Return an ISO 8601 time in UTC. One without a zone is taken to be in UTC."""
    try:
        return _in_utc(msgspec.convert(text, datetime))
    except ValueError:
        raise ValueError("the record's 'capturedAt' is no ISO 8601 time") from None


def _in_utc(moment: datetime) -> datetime:
    if moment.tzinfo is None:
        return moment.replace(tzinfo=timezone.utc)
    try:
        return moment.astimezone(timezone.utc)
    except OverflowError:
        raise ValueError("the time is out of range") from None


class EntryDecoder:
    """Makes entries. Without `with_content` they are outlines: good for counting, and no use as records."""

    def __init__(self, with_content: bool) -> None:
        self._class = _entry_class(with_content)
        self._decode = msgspec.json.Decoder(self._class).decode
        self.from_line: Callable[[bytes], Entry] = self._decode_content if with_content else self._decode
        """Raises `msgspec.ValidationError` for other JSON, which `from_json` may still accept."""

    def from_json(self, data: Any) -> Entry:
        """Make an entry by way of `CaptureRecord`, which decides what is valid. Its `ValueError` names the fault."""
        return self.from_record(CaptureRecord.from_json(data))

    def from_record(self, record: CaptureRecord) -> Entry:
        entry: Entry = msgspec.convert(record.to_json(), self._class)
        return entry

    def _decode_content(self, line: bytes) -> Entry:
        entry: Entry = self._decode(line)
        if entry.content != "redacted":
            _clear_content(entry)
        return entry


@functools.cache
def _entry_class(with_content: bool) -> type[Any]:
    """Build the msgspec class that a record's line is decoded into."""
    members = _members(CaptureRecord, with_content)
    members["feedback"] = (Feedback | None, None)
    if with_content:
        return _struct("Entry", members, bases=(Entry,))
    del members["captured_at"]
    members["time"] = (datetime, msgspec.field(name="capturedAt"))
    return _struct("Outline", members, bases=(_Outline,))


def _members(part: type, with_content: bool) -> dict[str, tuple[Any, Any]]:
    """The type and default of each field of a record, or of a part of one."""
    read = [field for field in fields.table(part) if with_content or not field.needs_content]
    return {field.name: (_type_of(field, with_content), _default_of(field)) for field in read}


def _struct(name: str, members: dict[str, tuple[Any, Any]], **options: Any) -> type[Any]:
    declared = [(member, kind, default) for member, (kind, default) in members.items()]
    return msgspec.defstruct(name, declared, rename="camel", kw_only=True, omit_defaults=True, **options)


def _type_of(field: fields.Field, with_content: bool) -> Any:
    """Return the type as which msgspec is to decode a field."""
    shape = field.shape
    if field.name in _NARROW_TYPES:
        return _NARROW_TYPES[field.name]
    if shape is fields.ANY:
        return Any
    kind: Any = shape.types[0]
    if shape.part is not None:
        kind = _struct(shape.part.__name__, _members(shape.part, with_content), gc=False)
    elif shape.is_list:
        kind = str
    elif float in shape.types:
        kind = int | float
    elif kind is Mapping:
        kind = dict
    if shape.is_list:
        kind = tuple[kind, ...]
    return kind | None if field.default is None else kind


def _default_of(field: fields.Field) -> Any:
    if field.default is MISSING:
        return msgspec.NODEFAULT
    if field.always:
        # msgspec leaves out a value that equals its default, but not one that came from a factory.
        return msgspec.field(default_factory=lambda: field.default)
    return field.default


_RECORD_CONTENT = [field for field in fields.table(CaptureRecord) if field.needs_content]
_CALL_CONTENT = [field for field in fields.table(ToolActivity) if field.needs_content]


def _clear_content(entry: Entry) -> None:
    """Remove any content from a record that is not marked as redacted."""
    for field in _RECORD_CONTENT:
        setattr(entry, field.name, field.default)
    for call in entry.tool_calls:
        for field in _CALL_CONTENT:
            setattr(call, field.name, field.default)


def _texts_in_part(value: Any, part: type) -> Iterator[str]:
    """Yield each text in the content fields of `value`, which is a record or a part of the class `part`."""
    for field in fields.table(part):
        inner = getattr(value, field.name)
        if field.shape.part is None:
            if field.is_content:
                yield from _texts_in_json(inner)
        elif inner is not None:
            items: Sequence[Any] = inner if field.shape.is_list else [inner]
            for item in items:
                yield from _texts_in_part(item, field.shape.part)


def _texts_in_json(value: Any) -> Iterator[str]:
    """Yield each key and scalar of a JSON value as text, in no set order."""
    pending = [value]
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            pending += [*value, *value.values()]
        elif isinstance(value, (list, tuple)):
            pending += value
        elif value is not None:
            yield str(value)
