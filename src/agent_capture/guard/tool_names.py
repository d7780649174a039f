"""Tool names that a model has made up. They are its own words, but a span for the failed call is named after them."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

_NAME_IN_JSON = re.compile(r'"name": ?("(?:[^"\\]|\\.){1,512}")')
_MAX_REPLY = 65_536
_MAX_NAMES = 4096


class MadeUpNames:
    """The names that models have lately asked for without having been offered them. Only their hashes are kept."""

    def __init__(self) -> None:
        self._hashes: set[int] = set()

    def __contains__(self, name: str) -> bool:
        return hash(name) in self._hashes

    def note(self, attributes: Mapping[str, Any], definition_keys: Sequence[str], reply_keys: Sequence[str]) -> None:
        """Compare the tools that a model span asks for with those that it lists."""
        requested = [name for key in reply_keys for name in _requested_names(key, attributes[key])]
        if not requested:
            return
        definitions = [str(attributes[key]) for key in definition_keys]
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


def _requested_names(key: str, value: object) -> list[str]:
    """An argument that is called `name` comes along, which does no harm: it is no failed tool's name."""
    if not isinstance(value, str) or len(value) > _MAX_REPLY:
        return []
    if key.endswith("name"):
        return [value]
    with suppress(ValueError):
        return [json.loads(quoted) if "\\" in quoted else quoted[1:-1] for quoted in _NAME_IN_JSON.findall(value)]
    return []
