"""Span and event names without users' text."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from agent_capture.core.names import is_name
from agent_capture.guard import quotes, values
from agent_capture.readers.base import first_text
from agent_capture.readers.vocabularies import standard

_OPERATION_KEYS = (
    "gen_ai.operation.name",
    "mcp.method.name",
    "openinference.span.kind",
    "traceloop.span.kind",
    "langfuse.observation.type",
    "http.request.method",
    "http.method",
)
# Most specific first: model and tool spans often carry their agent's name too.
_TARGET_KEYS = (
    "gen_ai.tool.name",
    "tool.name",
    "gen_ai.request.model",
    "llm.model_name",
    "langfuse.observation.model.name",
    "gen_ai.agent.name",
    "agent.name",
    "gen_ai.workflow.name",
    "graph.node.id",
    "traceloop.entity.name",
    "gen_ai.task.name",
    "gen_ai.data_source.id",
    "gen_ai.prompt.name",
    "http.route",
)
_NAME_KEYS = (*_TARGET_KEYS, *_OPERATION_KEYS, "gen_ai.agent.id", "gen_ai.response.model", "gen_ai.provider.name")
_AGENT_OPERATIONS = ("invoke_agent", "create_agent", "invoke_workflow")
_OPERATION_WORDS = frozenset(
    """
    chat generate_content text_completion embeddings retrieval create_agent invoke_agent invoke_workflow execute_tool
    execute_task plan agent workflow tool tools task step turn run running call model output function handoff to with
    completion completions chat.completions responses api request response stream streaming (merged) autogen process
    publish send create ack executor.process edge_group.process get post put patch delete
    """.split()  # noqa: SIM905
)
_PLAIN_OPERATION_KEYS = (
    "http.request.method",
    "http.method",
    "method",
    "db.operation.name",
    "db.operation",
    "rpc.method",
    "messaging.operation.name",
    "messaging.operation",
    "graphql.operation.type",
)
_ROUTE_KEYS = ("http.route", "url.template", "uri")
# The attributes in which instrumentations repeat a span's name, as `logfire.msg` and `langsmith.trace.name` do.
_NAME_COPY_ENDINGS = ("name", "Name", "logfire.msg", "logfire.msg_template")
_LABEL = re.compile(r"[A-Za-z][a-z]{0,23}(?: [a-z]{1,24}){1,2}")
# What is left of `<name>.run` or `<name>._execute` once the name is taken out.
_SUFFIX = re.compile(r"\.[A-Za-z_]+|\d{1,4}")
_MAX_NAME = 512
# A name may hold only the beginning of a long value.
_COMPARED_LENGTH = 16


def is_label(text: str) -> bool:
    """Return whether an event's name or a key is a name, or up to three plain words such as `cache miss`."""
    return is_name(text) or _LABEL.fullmatch(text) is not None


def ai_event_name(name: str) -> str:
    """Return the name under which an event of an AI span, or an AI log record, is exported."""
    return name if not name or is_name(name) else "event"


def ordinary_event_name(name: str, removed: Mapping[str, Any]) -> str:
    """Return the name under which an event is exported from a span that loses its text."""
    if is_name(name):
        return name
    return name if is_label(name) and not _holds_any(name, removed.values()) else "event"


def ai_span_name(name: str, kept: Mapping[str, Any], removed: Mapping[str, Any]) -> tuple[str, bool]:
    """Return the name under which an AI span is exported, and whether `name` may stay on later spans unchecked.

    A name stays if it is made of operation words and of the names among `kept`, or is a single identifier that holds
    no removed value. Any other becomes `<operation> <name>`.
    """
    operation = first_text(kept, _OPERATION_KEYS)
    target = first_text(kept, _TARGET_KEYS)
    if operation in _AGENT_OPERATIONS:
        target = first_text(kept, ("gen_ai.agent.name", "gen_ai.workflow.name")) or target
    words = name[:_MAX_NAME].split()
    if len(name) <= _MAX_NAME and "://" not in name:
        unknown = _unknown_words(name, kept)
        if not unknown:
            return name, True
        if not _holds_any(" ".join(unknown), _without_name_copies(removed, name)):
            if is_name(name):
                return name, True
            # `<operation> <name>`, where no attribute says what the name should be.
            if not target and unknown == words[-1:] and is_name(unknown[0]):
                return name, False

    if not operation and words and words[0].lower() in _OPERATION_WORDS:
        operation = words[0]
    if "://" in target:
        target = ""
    return f"{operation} {target}".strip() or "span", False


def _unknown_words(name: str, kept: Mapping[str, Any]) -> list[str]:
    """Return the words of a span's name that are neither operation words nor names among its attributes."""
    rest = _without(name, (kept.get(key) for key in _NAME_KEYS)).split()
    return [word for word in rest if word.lower() not in _OPERATION_WORDS and not _SUFFIX.fullmatch(word)]


def _without_name_copies(removed: Mapping[str, Any], name: str) -> list[object]:
    """Return the removed values, but for those in which an instrumentation only repeats the span's name."""
    return [value for key, value in removed.items() if not (value == name and key.endswith(_NAME_COPY_ENDINGS))]


def ordinary_span_name(name: str, kept: Mapping[str, Any], removed: Mapping[str, Any]) -> str:
    """Return the name of a span that is not AI telemetry, or its method or operation if that holds a removed value."""
    originals = [value for key, value in removed.items() if not (value == name and key.startswith("logfire.msg"))]
    for key in standard.URL_KEYS.intersection(removed):
        with suppress(ValueError):
            url = urlsplit(str(removed[key]))
            originals += (url.path, url.query, url.fragment)
    if len(name) <= _MAX_NAME:
        rest = _without(name, kept.values())
        paths = [word for word in rest.split() if word.startswith("/") and word != "/"]
        shows_path = any(path in text for path in paths for text in _texts(originals))
        if "://" not in rest and not shows_path and not _holds_any(rest, originals):
            return name
    operation = first_text(kept, _PLAIN_OPERATION_KEYS) or _leading_operation(name, removed)
    if not is_name(operation):
        return "span"
    return f"{operation} {first_text(kept, _ROUTE_KEYS)}".strip()


def _leading_operation(name: str, removed: Mapping[str, Any]) -> str:
    """Return the first word of a name, if that is a statement's verb or is no part of a removed value."""
    word = name[:_MAX_NAME].partition(" ")[0]
    has_statement = not standard.STATEMENT_KEYS.isdisjoint(removed)
    if has_statement and (word.isupper() or word == values.sql_verb(name)):
        return word
    is_removed = any(word in text for text in _texts(removed.values())) or _holds_any(word, removed.values())
    return "" if is_removed else word


def _without(name: str, known: Iterable[object]) -> str:
    """Return the name without those of the `known` texts that stand in it as whole words."""
    rest = f" {name} "
    texts = (each for each in known if isinstance(each, str) and each)
    for text in sorted(texts, key=len, reverse=True):
        rest = rest.replace(f" {text} ", " ").replace(f" {text}.", " .")
    return rest


def _holds_any(name: str, originals: Iterable[object]) -> bool:
    """Return whether the name shows one of these values, or the beginning of a long one."""
    for text in _texts(originals):
        start = text[:_COMPARED_LENGTH].strip()
        if start not in name:
            continue
        is_distinctive = any(map(str.isalnum, start)) and start.lower() not in _OPERATION_WORDS
        if is_distinctive and quotes.position_of(start, name) is not None:
            return True
    return False


def _texts(originals: Iterable[object]) -> list[str]:
    """Return the texts among attribute values, and in their lists."""
    texts = []
    for value in originals:
        items = value if isinstance(value, (list, tuple)) else (value,)
        texts += [item for item in items if isinstance(item, str)]
    return texts
