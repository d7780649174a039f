"""Text for people to read, and safe to write to a terminal."""

import re
from collections.abc import Iterator

from agent_capture.core import fields
from agent_capture.core.json_values import as_text
from agent_capture.core.record import CaptureRecord

# Controls but tab and newline, bidirectional controls, line and paragraph separators, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# The fields that the views of a record place by hand, or leave out on purpose. A new field needs no entry here.
_PLACED_FIELDS = """
    id captured_at agent_name invocation_id reasons status input_text output_text tool_calls error_type content
    schema_version truncated service release duration_ms input_tokens output_tokens models finish_reason signals issue
    error_site labels user_hash session_hash history_length conversation
""".split()  # noqa: SIM905


def printable(text: str) -> str:
    """Write what a terminal would act on as a visible escape, such as `\\x1b`. Newlines and tabs stay."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    """Escape as `printable` does, and newlines and tabs too: for a name or a table cell."""
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")


def shortened(text: str, limit: int | None) -> str:
    """The first `limit` characters, and how many more there are."""
    if limit is None or len(text) <= limit:
        return text
    return f"{text[:limit]}... ({len(text) - limit:,} more characters)"


def format_duration(milliseconds: float) -> str:
    """Return a text such as "40 ms" or "1.5 s"."""
    if milliseconds < 999.5:
        return f"{milliseconds:.0f} ms"
    return f"{milliseconds / 1000:.1f} s"


def further_fields(record: CaptureRecord) -> Iterator[tuple[str, str]]:
    """Yield the name and text of each field that is set and has no place of its own in the views of a record."""
    for field in fields.table(CaptureRecord):
        if field.name not in _PLACED_FIELDS and getattr(record, field.name) != field.default:
            # The JSON form has no content unless a redactor ran.
            value = record.to_json().get(field.key)
            if value is not None:
                yield field.name.replace("_", " "), as_text(value)
