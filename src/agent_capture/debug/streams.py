"""Splits a streamed reply into its events."""

import base64
import struct
from typing import Any

from agent_capture.core.json_values import load_json

DONE = "[DONE]"
"""The last event of OpenAI's streams."""
AWS_EVENT_STREAM = "application/vnd.amazon.eventstream"

# A message's length, that of its headers, and a checksum. Another checksum ends the message.
_AWS_PRELUDE = struct.Struct(">III")
_AWS_CHECKSUM_BYTES = 4


def server_sent_events(data: bytes) -> list[Any]:
    """Return the `data` of each event: parsed where it is JSON, else as text."""
    events = []
    lines: list[bytes] = []
    for line in [*data.removeprefix(b"\xef\xbb\xbf").splitlines(), b""]:
        if line.startswith(b"data:"):
            lines.append(line.removeprefix(b"data:").removeprefix(b" "))
        elif lines and not line:
            events.append(_parsed(b"\n".join(lines)))
            lines = []
    return events


def aws_events(data: bytes) -> list[Any]:
    """Return the model's events in Bedrock's binary stream. Any other message there reports an error."""
    events = []
    start = 0
    while start + _AWS_PRELUDE.size <= len(data):
        length, headers_length, _ = _AWS_PRELUDE.unpack_from(data, start)
        if length < _AWS_PRELUDE.size or start + length > len(data):
            break
        payload = _parsed(data[start + _AWS_PRELUDE.size + headers_length : start + length - _AWS_CHECKSUM_BYTES])
        if isinstance(payload, dict) and isinstance(payload.get("bytes"), str):
            events.append(_parsed(base64.b64decode(payload["bytes"])))
        else:
            events.append({"error": payload})
        start += length
    return events


def _parsed(data: bytes) -> Any:
    try:
        return load_json(data)
    except ValueError:
        return data.decode(errors="replace")
