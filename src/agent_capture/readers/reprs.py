"""Reading the Python reprs that some instrumentations record in place of JSON. Nothing in them is ever run."""

from __future__ import annotations

import ast
import re
from typing import Any

from agent_capture.core.json_values import MAX_DEPTH, json_safe

# A syntax tree takes some hundred bytes for each character.
_MAX_LENGTH = 100_000
_PARSE_ERRORS = (ValueError, TypeError, SyntaxError, MemoryError, RecursionError, OverflowError)
_FIELD_START = re.compile(r"\w+=")
# Strings are matched so that what is inside them is left alone. One that is never closed runs to the end.
_NOT_PYTHON = re.compile(
    r"""
    (?P<string> \"\"\".*?(?:\"\"\"|\Z) | '(?:[^'\\]|\\.)*'? | "(?:[^"\\]|\\.)*"? )
    | <[\w.]+:\ (?P<enum_value>'\w*'|\d+)>
    | (?P<opaque> <(?:[^<>]|<locals>|<lambda>)*> )
    | (?P<field_gap> (?<=[^\s,(])\ (?=\w+=) )
    """,
    re.VERBOSE | re.DOTALL,
)


def from_literal(text: str) -> Any:
    """Return the value of a Python literal, in JSON's types, or None if it is not one."""
    if len(text) > _MAX_LENGTH:
        return None
    try:
        return json_safe(ast.literal_eval(text), 2 * MAX_DEPTH)
    except _PARSE_ERRORS:
        return None


def from_repr(text: str) -> Any:
    """Return the value of a literal that may hold objects, or None if it cannot be read.

    An object, as `Part(text='x')` or as Pydantic prints one, `text='x' id=1`, becomes a dict of its fields. A message
    that has no `type` gets the name of its class there, since that is where LangChain keeps the role.
    """
    if len(text) > _MAX_LENGTH:
        return None
    source = _NOT_PYTHON.sub(_as_python, text.strip())
    if _FIELD_START.match(source):
        source = f"dict({source})"
    try:
        return json_safe(_value_of(ast.parse(source, mode="eval").body), 2 * MAX_DEPTH)
    except _PARSE_ERRORS:
        return None


def _as_python(match: re.Match[str]) -> str:
    if match["field_gap"]:
        return ", "
    return match["string"] or match["enum_value"] or "None"


def _value_of(node: ast.expr | None) -> Any:
    if isinstance(node, (ast.List, ast.Tuple, ast.Set)):
        return [_value_of(item) for item in node.elts]
    if isinstance(node, ast.Dict):
        return {_value_of(key): _value_of(value) for key, value in zip(node.keys, node.values, strict=True)}
    if isinstance(node, ast.Call):
        fields = {keyword.arg: _value_of(keyword.value) for keyword in node.keywords}
        if isinstance(node.func, ast.Name) and node.func.id.endswith(("Message", "MessageChunk")):
            fields.setdefault("type", node.func.id)
        return fields
    if node is None or isinstance(node, ast.Attribute):
        return None  # Such as `datetime.timezone.utc`.
    return ast.literal_eval(node)
