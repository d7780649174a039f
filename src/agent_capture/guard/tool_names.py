"""Tool names that a model has made up. They are its own words, but a span for the failed call is named after them."""

import json
import re
from contextlib import suppress

from agent_capture.core.step import Step
from agent_capture.guard.edits import AttributeEdit, Attributes
from agent_capture.guard.keys import Signs
from agent_capture.readers.base import UNNAMED_TOOL, first_text

TOOL_NAME_KEYS = ("gen_ai.tool.name", "tool.name")

_NAME_IN_JSON = re.compile(r'"name": ?("(?:[^"\\]|\\.){1,512}")')
_MAX_REPLY = 65_536
_MAX_NAMES = 4096


class MadeUpNames:
    """The names that models have lately asked for without having been offered them. Only their hashes are kept."""

    def __init__(self) -> None:
        self._hashes: set[int] = set()

    def __contains__(self, name: str) -> bool:
        return hash(name) in self._hashes

    def note(self, attributes: Attributes, signs: Signs) -> None:
        """Compare the tools that a model span asks for with those that it lists."""
        requested = [name for key in signs.reply_keys for name in _requested_names(key, attributes[key])]
        if not requested:
            return
        definitions = [str(attributes[key]) for key in signs.definition_keys]
        if not definitions[-1].endswith(("]", "}", ")")):
            # The SDK has cut the list, or the instrumentation has hidden it.
            return
        if len(self._hashes) >= _MAX_NAMES:
            self._hashes = set()
        for name in requested:
            if any(name in text or json.dumps(name) in text for text in definitions):
                self._hashes.discard(hash(name))
            else:
                self._hashes.add(hash(name))


def tool_name_of(step: Step) -> str:
    """Return the name of the tool that a span calls, or an empty text."""
    name = first_text(step.attributes, TOOL_NAME_KEYS)
    if not name and step.span.name.startswith("execute_tool "):
        return step.span.name.removeprefix("execute_tool ")
    return name


def without_tool_name(attributes: Attributes, edit: AttributeEdit) -> AttributeEdit:
    """Return `edit`, with the tool's name replaced in every attribute that holds it."""
    name = first_text(attributes, TOOL_NAME_KEYS)
    if not name or name == UNNAMED_TOOL:
        return edit
    return edit.replacing({key: UNNAMED_TOOL for key, value in edit.apply(attributes).items() if value == name})


def _requested_names(key: str, value: object) -> list[str]:
    """Return the tool names in a reply. An argument that is called `name` comes along, but names no failed tool."""
    if not isinstance(value, str) or len(value) > _MAX_REPLY:
        return []
    if key.endswith("name"):
        return [value]
    with suppress(ValueError):
        return [json.loads(quoted) if "\\" in quoted else quoted[1:-1] for quoted in _NAME_IN_JSON.findall(value)]
    return []
