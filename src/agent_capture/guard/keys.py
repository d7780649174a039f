"""What can be decided from attribute keys alone. Spans repeat few sequences of keys, so each is judged once."""

from __future__ import annotations

import fnmatch
import functools
import re
from collections.abc import Callable, Iterable
from enum import Enum, IntEnum, auto
from typing import TypeVar

from msgspec import Struct

from agent_capture.core.names import is_name
from agent_capture.guard.names import is_label
from agent_capture.readers.registry import Registry
from agent_capture.readers.vocabularies import standard

GUARDED_KEY = "agent_capture.guarded"
"""True on an agent or workflow span whose content the guard has removed."""

MEASURE_PATTERN = r"(?:^|\.)(?:usage|token_count)\.|_tokens$"
"""Numbers under such keys stay in any vocabulary, except among its content."""
SCORE_PATTERN = r"\.\d+\.(?:document|evaluation|annotation)\.score$"
"""These stay even there."""
FINISH_REASON_PATTERN = r"(?:^|\.)(?:finish|stop)_reasons?$"

_CONTENT_WORDS = frozenset(
    {"input", "inputs", "output", "outputs", "prompt", "prompts", "completion", "completions", "messages", "transcript"}
)
_WORD_END = r"[._:-]|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])"
# A model's whole reply as JSON, or the name of one tool that it asks for.
_REPLY_KEY = re.compile(
    r"gen_ai\.output\.messages|(?:llm\.output_messages|gen_ai\.completion)\..*\.tool_calls\..*\.name"
)
_MAX_CACHED = 4096
MAX_CACHED_KEYS = 64

Keys = tuple[str, ...]
K = TypeVar("K")
V = TypeVar("V")


class Row(IntEnum):
    """Where a span stands, which decides what it keeps. The first that fits applies."""

    AI = 1
    """It has a known scope or vocabulary, and keeps only what is on the allow-list."""
    INSIDE_AI = 2
    """It is under an AI span. It keeps numbers and standard attributes, without the content of URLs and statements."""
    PERHAPS_AI = 3
    """It has text under a key like `input` or `prompt`. It loses its non-standard text."""
    NEAR_AI = 4
    """It is around a span of the rows above, or inside one of row 3. It loses only error text."""
    OTHER = 5
    """It keeps everything but a run's error."""


# Looking up a member of an enum costs 0.1 µs on Python 3.11, and a span takes twenty such lookups.
AI, INSIDE_AI, PERHAPS_AI, NEAR_AI, OTHER = Row


class Treatment(Enum):
    """What becomes of an attribute. All but the first two depend on its value, and let any number through."""

    KEEP = auto()
    REMOVE = auto()
    NUMBER = auto()
    """It stays if it is a number written as text."""
    FINISH_REASON = auto()
    ERROR_TYPE = auto()
    STACK = auto()
    URL = auto()
    STATEMENT = auto()
    NO_TEXT = auto()
    """It goes if it has text."""
    NO_QUOTES = auto()
    """It is cut where it quotes a run's error."""


class Signs(Struct, frozen=True):
    """What a sequence of keys says about the span or log record that has it."""

    is_ai: bool
    content_like: Keys
    """Text under one of these suggests an AI library that we do not know."""
    has_error_text: bool
    is_ordinary: bool
    """No key is of an AI vocabulary, sounds like content, or holds an error's text or type."""
    definition_keys: Keys
    """The keys that list the tools that a model was offered."""
    reply_keys: Keys
    """The keys that say which tools it asked for. Empty unless there are `definition_keys` to compare with."""


class Plan(Struct, frozen=True):
    """The treatments for a sequence of keys. Those that are not named are kept."""

    removed: Keys
    checked: tuple[tuple[str, Treatment], ...]


class Memo(dict[K, V]):
    """A bounded cache of a function's results. A hit is one dict lookup, and needs no lock."""

    def __init__(self, compute: Callable[[K], V]) -> None:
        self._compute = compute

    def __missing__(self, key: K) -> V:
        value = self._compute(key)
        # The keys of a flattened conversation are many, and seldom come twice.
        if not isinstance(key, tuple) or len(key) <= MAX_CACHED_KEYS:
            if len(self) >= _MAX_CACHED:
                self.clear()
            self[key] = value
        return value


class KeyPolicy:
    """Judges attribute keys by the readers' lists, the general conventions and a team's `keep_attributes`."""

    def __init__(self, registry: Registry, keep_attributes: Iterable[str] = ()) -> None:
        self._registry = registry
        self._kept_globs = [re.compile(fnmatch.translate(glob)) for glob in keep_attributes]
        self._definition_prefixes = tuple({each for reader in registry.readers for each in reader.definition_prefixes})
        self._key_signs = Memo(self._signs_of_key)
        self.signs: Memo[Keys, Signs] = Memo(self._signs_of_keys)
        self.plans: dict[Row, Memo[Keys, Plan]] = {}
        for row in Row:
            treatments = Memo(functools.partial(self.treatment, row))
            self.plans[row] = Memo(functools.partial(_plan, treatments))

    def treatment(self, row: Row, key: str) -> Treatment:
        """Return what becomes of this attribute on a span of this row, or on its events and links."""
        if self.is_kept(key):
            return Treatment.KEEP
        if row is not Row.OTHER:
            if key in standard.ERROR_TEXT_KEYS:
                return Treatment.STACK if key in standard.STACK_KEYS else Treatment.REMOVE
            if key in standard.ERROR_TYPE_KEYS:
                return Treatment.ERROR_TYPE
        if key in standard.NON_CONTENT_KEYS or key == GUARDED_KEY:
            return Treatment.KEEP
        if row is Row.AI:
            return self._treatment_on_ai(key)
        if row is Row.INSIDE_AI:
            return self._treatment_inside_ai(key)
        if row is Row.OTHER and key in standard.STATEMENT_KEYS:
            return Treatment.NO_QUOTES
        if standard.is_standard(key):
            return Treatment.KEEP
        if row is Row.PERHAPS_AI:
            return self._treatment_of_non_standard(key)
        return Treatment.NO_QUOTES

    def _treatment_on_ai(self, key: str) -> Treatment:
        """Apply the allow-list: besides the readers' safe keys, only finish reasons, scores and measures stay."""
        if key in self._registry.safe_keys:
            return Treatment.KEEP
        if not is_name(key):
            return Treatment.REMOVE
        if re.search(FINISH_REASON_PATTERN, key):
            return Treatment.FINISH_REASON
        if re.search(SCORE_PATTERN, key):
            return Treatment.NUMBER
        is_measure = key.startswith(self._registry.numeric_prefixes) or re.search(MEASURE_PATTERN, key)
        if is_measure and not key.startswith(self._registry.content_prefixes):
            return Treatment.NUMBER
        return Treatment.REMOVE

    def _treatment_inside_ai(self, key: str) -> Treatment:
        if key in standard.URL_KEYS:
            return Treatment.URL
        if key in standard.STATEMENT_KEYS:
            return Treatment.STATEMENT
        return self._treatment_of_non_standard(key)

    def _treatment_of_non_standard(self, key: str) -> Treatment:
        # A framework's bare `name` is safe on its own spans. On the application's it may be a customer's.
        if "." in key and key in self._registry.safe_keys:
            return Treatment.KEEP
        return Treatment.NO_TEXT if is_label(key) else Treatment.REMOVE

    def is_kept(self, key: str) -> bool:
        """Return whether `keep_attributes` names this key."""
        return any(glob.match(key) for glob in self._kept_globs)

    def _signs_of_key(self, key: str) -> tuple[bool, bool]:
        """Return whether the key is of an AI vocabulary, and whether it sounds like a model's content."""
        last_word = re.split(_WORD_END, key)[-1].lower()
        # Applications put an id, such as `gen_ai.conversation.id`, on ordinary telemetry to correlate it.
        is_ai = key.startswith(self._registry.key_prefixes) and last_word != "id"
        is_content_like = last_word in _CONTENT_WORDS and not standard.is_standard(key) and not self.is_kept(key)
        return is_ai, is_content_like

    def _signs_of_keys(self, keys: Keys) -> Signs:
        is_ai, content_like = False, []
        for key in keys:
            key_is_ai, is_content_like = self._key_signs[key]
            is_ai = is_ai or key_is_ai
            if is_content_like:
                content_like.append(key)
        has_error_text = not standard.ERROR_TEXT_KEYS.isdisjoint(keys)
        has_error_type = any(key in keys for key in standard.ERROR_TYPE_KEYS)
        is_ordinary = not (is_ai or content_like or has_error_text or has_error_type)
        definition_keys = tuple(key for key in keys if key.startswith(self._definition_prefixes))
        reply_keys = tuple(filter(_REPLY_KEY.fullmatch, keys)) if definition_keys else ()
        return Signs(is_ai, tuple(content_like), has_error_text, is_ordinary, definition_keys, reply_keys)


def _plan(treatments: Memo[str, Treatment], keys: Keys) -> Plan:
    removed, checked = [], []
    for key in keys:
        treatment = treatments[key]
        if treatment is Treatment.REMOVE:
            removed.append(key)
        elif treatment is not Treatment.KEEP:
            checked.append((key, treatment))
    return Plan(tuple(removed), tuple(checked))
