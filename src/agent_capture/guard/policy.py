"""The allow-list: which telemetry is AI telemetry, and which of its attributes may be exported."""

from __future__ import annotations

import fnmatch
import re
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from msgspec import Struct

from agent_capture.core.json_values import memory_size
from agent_capture.core.step import Step
from agent_capture.guard.errors import modules_behind
from agent_capture.guard.names import is_identifier, payload_free_name
from agent_capture.readers import registry
from agent_capture.readers.base import UNNAMED_TOOL, Reader, overriding

KEEP_SPAN_NAMES = "otel.span.name"
"""Among `keep_attributes`, this keeps span names as they are."""

OTHER_TYPE = "_OTHER"
"""What is exported in place of an error's type that is prose."""

_TYPE_KEYS = ("error.type", "exception.type")
_TYPE_NAME = r"(?a)(<class ')?[\w.:/<>$-]{1,200}('>)?"
_NUMBERS = (int, float)
_MAX_CACHED = 4096
_MAX_CACHED_SHAPE = 64
_KEEP, _CHECK, _DROP = range(3)

K = TypeVar("K")
V = TypeVar("V")


class Shape(Struct, frozen=True):
    """The verdict on one sequence of attribute keys. Spans repeat few of them, so it is worked out once."""

    is_ai: bool
    dropped: tuple[str, ...]
    checked: tuple[str, ...]
    """Kept only with a number or a boolean as value, or with the name of an error's type."""


class Scope(Struct, frozen=True):
    is_ai: bool
    namers: tuple[Reader, ...]
    """Readers that know of users' text in this scope's span names."""
    value_namers: tuple[Reader, ...]
    """Those that know of it under safe keys too."""
    tool_judges: tuple[Reader, ...]
    """Those whose instrumentation traces calls to tools that do not exist."""
    safe_names: set[str]
    """Span names that are known to hold no user's text."""


class _Cache(dict[K, V]):
    """A bounded memo whose hits cost one dict lookup."""

    def __init__(self, compute: Callable[[K], V], worth_keeping: Callable[[K], bool] = lambda key: True) -> None:
        self._compute = compute
        self._worth_keeping = worth_keeping

    def __missing__(self, key: K) -> V:
        value = self._compute(key)
        if self._worth_keeping(key):
            if len(self) >= _MAX_CACHED:
                self.clear()
            self[key] = value
        return value


class Policy:
    """The registered readers' allow-lists, plus the team's `keep_attributes` globs."""

    def __init__(self, keep_attributes: Iterable[str] = ()) -> None:
        self._globs = [re.compile(fnmatch.translate(glob)) for glob in keep_attributes]
        self._keeps_names = KEEP_SPAN_NAMES in keep_attributes
        self.load_readers()
        _policies.add(self)

    def load_readers(self) -> None:
        readers = registry.readers
        self._ai_prefixes = tuple(prefix for reader in readers for prefix in reader.key_prefixes)
        self._numeric_prefixes = tuple(prefix for reader in readers for prefix in reader.numeric_prefixes)
        self._content_prefixes = tuple(prefix for reader in readers for prefix in reader.content_prefixes)
        self._safe_keys = frozenset[str]().union(*(reader.safe_keys for reader in readers))
        self._verdicts = _Cache(self._judge_key)
        self.shapes = _Cache(self._judge_keys, lambda keys: len(keys) <= _MAX_CACHED_SHAPE)
        self.scopes = _Cache(_judge_scope)
        self._event_names = _Cache(lambda name: name if is_identifier(name) else "event", is_identifier)

    def is_ai(self, scope: str, attributes: Iterable[str], event_names: Iterable[str] = ()) -> bool:
        """Whether a span or log record with this scope, these attribute keys and these events is AI telemetry."""
        if self.scopes[scope].is_ai or self.shapes[tuple(attributes)].is_ai:
            return True
        for name in event_names:  # noqa: SIM110 (a generator would triple the cost)
            if name.startswith(self._ai_prefixes):
                return True
        return False

    def is_ai_error(self, exception: BaseException) -> bool:
        """Whether it comes from, or is handled inside, a model client or a framework. They name loggers by module."""
        return any(self.scopes[module].is_ai for module in modules_behind(exception))

    def split(self, attributes: Mapping[str, Any]) -> tuple[dict[str, Any], int]:
        """The attributes that AI telemetry keeps, and the bytes that the others hold in memory."""
        kept = {**attributes}
        shape = self.shapes[tuple(kept)]
        size = 0
        for key in shape.dropped:
            value = kept.pop(key)
            size += value.__sizeof__() if type(value) is str else memory_size(value)
        for key in shape.checked:
            if isinstance(kept[key], _NUMBERS):
                continue
            if key not in _TYPE_KEYS:
                size += memory_size(kept.pop(key))
            elif not re.fullmatch(_TYPE_NAME, str(kept[key])):
                kept[key] = OTHER_TYPE
        return kept, size

    def rename(self, step: Step, name: str, kept: dict[str, Any]) -> str:
        """Take users' text out of the names among `kept`, and return the name that the AI span is exported under."""
        scope = self.scopes[step.scope]
        namers, safe_names = scope.namers, scope.safe_names
        for reader in scope.value_namers:
            kept |= {key: reader.safe_value(value) for key, value in kept.items() if isinstance(value, str)}
        for reader in scope.tool_judges:
            if reader.is_unknown_tool(step):
                kept |= {key: UNNAMED_TOOL for key in ("gen_ai.tool.name", *reader.tool_name_keys) if key in kept}
                return f"execute_tool {UNNAMED_TOOL}"
        if self._keeps_names:
            return name
        for reader in namers:
            if (own := reader.safe_name(step)) is not None:
                return own
        if name in safe_names:
            return name
        safe, for_good = payload_free_name(name, kept)
        # A namer judges each span anew.
        if for_good and not namers:
            if len(safe_names) >= _MAX_CACHED:
                safe_names.clear()
            safe_names.add(name)
        return safe

    def event_name(self, name: str) -> str:
        """The name that an event on an AI span, or an AI log record, is exported under."""
        return self._event_names[name]

    def _judge_key(self, key: str) -> tuple[bool, int]:
        is_ai = key.startswith(self._ai_prefixes)
        if any(glob.match(key) for glob in self._globs):
            return is_ai, _KEEP
        if key in _TYPE_KEYS:
            return is_ai, _CHECK
        if key in self._safe_keys:
            return is_ai, _KEEP
        if key.startswith(self._numeric_prefixes) and not key.startswith(self._content_prefixes) and is_identifier(key):
            return is_ai, _CHECK
        return is_ai, _DROP

    def _judge_keys(self, keys: tuple[str, ...]) -> Shape:
        is_ai = False
        by_verdict: tuple[list[str], ...] = ([], [], [])
        for key in keys:
            key_is_ai, verdict = self._verdicts[key]
            is_ai = is_ai or key_is_ai
            by_verdict[verdict].append(key)
        return Shape(is_ai, tuple(by_verdict[_DROP]), tuple(by_verdict[_CHECK]))


def _judge_scope(scope: str) -> Scope:
    readers = registry.scope_readers(scope)
    namers = overriding(readers, "safe_name")
    tool_judges = tuple(reader for reader in readers if reader.traces_unknown_tools)
    return Scope(bool(readers), namers, overriding(namers, "safe_value"), tool_judges, set())


def _reload_policies() -> None:
    for policy in list(_policies):
        policy.load_readers()


_policies: weakref.WeakSet[Policy] = weakref.WeakSet()
registry.on_change.append(_reload_policies)
