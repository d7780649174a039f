"""Span names without users' text: operation words, names that the span's attributes vouch for, one identifier."""

import re
from collections.abc import Mapping
from typing import Any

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
_IDENTIFIER = re.compile(r"[A-Za-z_][\w.:/()-]{0,159}", re.ASCII)
# What is left of `<name>.run` or `<name>._execute` once the name is taken out.
_SUFFIX = re.compile(r"\.[A-Za-z_]+|\d{1,4}")
_MAX_NAME = 512


def is_identifier(text: str) -> bool:
    """Whether `text` is spelt like a name from source code rather than like prose or an address."""
    return _IDENTIFIER.fullmatch(text) is not None


def payload_free_name(name: str, kept: Mapping[str, Any]) -> tuple[str, bool]:
    """The name to export, and whether `name` is safe on any span, whatever its attributes."""
    if is_identifier(name):
        return name, True
    operation = _first(kept, _OPERATION_KEYS)
    named_agent = operation in _AGENT_OPERATIONS and _first(kept, ("gen_ai.agent.name", "gen_ai.workflow.name"))
    target = named_agent or _first(kept, _TARGET_KEYS)
    words = name[:_MAX_NAME].split()
    if len(name) <= _MAX_NAME:
        unknown = _unexplained_words(name, kept)
        if not unknown:
            return name, True
        # `<operation> <name>`, where no attribute says what the name should be.
        if not target and unknown == words[-1:] and is_identifier(unknown[0]):
            return name, False
    if not operation and words and words[0].lower() in _OPERATION_WORDS:
        operation = words[0]
    return f"{operation} {target}".strip() or "span", False


def _unexplained_words(name: str, kept: Mapping[str, Any]) -> list[str]:
    vouched = (value for key in _NAME_KEYS if isinstance(value := kept.get(key), str) and value)
    for value in sorted(vouched, key=len, reverse=True):
        name = f" {name} ".replace(f" {value} ", " ").replace(f" {value}.", " .")
    return [word for word in name.split() if word.lower() not in _OPERATION_WORDS and not _SUFFIX.fullmatch(word)]


def _first(attributes: Mapping[str, Any], keys: tuple[str, ...]) -> str:
    return next((value for key in keys if isinstance(value := attributes.get(key), str) and value), "")
