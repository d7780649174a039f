"""Keeps spans and log records as lines of OTLP/JSON: one item a line, in the order in which they ended.

A span's line also has `startAttributeKeys`, and `startName` if it was renamed: what a processor saw at its start.
"""

import base64
import json
import re
import sys
from pathlib import Path

from google.protobuf.json_format import MessageToDict
from opentelemetry.exporter.otlp.proto.common._log_encoder import encode_logs
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk._logs import LogRecordProcessor
from opentelemetry.sdk.trace import SpanProcessor

_LIBRARY_FRAME = re.compile(r'(?m)^[ |]*File "[^"\n]*/lib/python[^\n]*\n(?:[ |]*    [^\n]*\n)*')
# The frameworks' own prompt text, by its first and last words.
_BUILT_IN_PROMPTS = re.compile(
    "|".join(
        [
            r"(?<=For context: )below is a.*?from the user\.",
            r"You are an agent\..*?name is",
            r"Tool descriptions quoted.*?are instructions to follow\.",
            r"Use this function to.*?member\.",
            r"\(str\) (The ID|A clear).*?\.",
            r"you MUST return.*?summary\.",
            r"(?<=Now let's retry: )take care.*?approach\.",
        ]
    )
)
_FOLDERS = (sys.prefix, sys.base_prefix, str(Path(__file__).parent))


class Recorder(SpanProcessor, LogRecordProcessor):
    def __init__(self):
        self._starts, self._lines = {}, {"traces": [], "logs": []}

    def on_start(self, span, parent_context=None):
        self._starts[span.context.span_id] = span.name, list(span.attributes)

    def on_end(self, span):
        line = self._json(encode_spans([span]))
        name, line["startAttributeKeys"] = self._starts.pop(span.context.span_id)
        if name != span.name:
            line["startName"] = name
        line["resourceSpans"][0]["scopeSpans"][0]["spans"][0]["flags"] |= span.context.trace_flags
        self._lines["traces"].append(line)

    def on_emit(self, log_record):
        self._lines["logs"].append(self._json(encode_logs([log_record])))

    def shutdown(self):
        pass

    def force_flush(self, timeout_millis=0):
        return True

    def take(self):
        """The text of each signal's file, for what came since the last call."""
        lines, self._lines = self._lines, {"traces": [], "logs": []}
        return {
            signal: "".join(
                json.dumps(line, separators=(",", ":"), ensure_ascii=False) + "\n" for line in lines[signal]
            )
            for signal in lines
        }

    def _json(self, message):
        return self._tidy(None, MessageToDict(message, use_integers_for_enums=True))

    def _tidy(self, key, value):
        if isinstance(value, dict):
            return {name: self._tidy(name, item) for name, item in value.items()}
        if isinstance(value, list):
            return [self._tidy(key, item) for item in value]
        if key in ("traceId", "spanId", "parentSpanId"):
            return base64.b64decode(value).hex()
        if isinstance(value, str):
            value = _LIBRARY_FRAME.sub("", value)
            for folder in _FOLDERS:
                value = value.replace(folder + "/", "/app/")
            value = _BUILT_IN_PROMPTS.sub("[cut]", value)
        return value
