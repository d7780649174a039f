"""The set of readers in effect, and which of them reads a span."""

from __future__ import annotations

import logging
import math
import weakref
from collections.abc import Callable, Iterable
from functools import lru_cache, reduce
from operator import or_

from agent_capture.core.step import Step
from agent_capture.interrupts import suppress_faults
from agent_capture.readers.base import Ending, Kind, Reader, overriding, words
from agent_capture.readers.frameworks import FRAMEWORK_READERS
from agent_capture.readers.frameworks.langchain import LangChainLangfuseReader
from agent_capture.readers.frameworks.litellm import LiteLLMReader
from agent_capture.readers.frameworks.platforms import LangSmithReader
from agent_capture.readers.frameworks.vercel_ai import MastraReader
from agent_capture.readers.quirks import Marks, Quirks
from agent_capture.readers.vocabularies import genai, langfuse, openinference, openllmetry, standard

logger = logging.getLogger("agent_capture")

_MAX_CACHED_SCOPES = 1024
_PLAIN_CONTENT_KEYS = frozenset(
    words("input output prompt completion message messages error error.message exception.message exception.stacktrace")
)

# An earlier reader wins a tie. Those of the frameworks that are not named here stand between these, in any order.
_FIRST: tuple[type[Reader], ...] = (
    # A standard key for the user or the session counts for more than a framework's.
    standard.StandardReader,
    standard.LogfireReader,
    # Their spans have the GenAI conventions' `kind_key` too, and in some files they have no scope.
    LangSmithReader,
    MastraReader,
    openllmetry.OpenLLMetryReader,
    genai.GenAIReader,
    openinference.OpenInferenceReader,
    # It has Langfuse's scope, and reads its other spans as usual.
    LangChainLangfuseReader,
    langfuse.LangfuseReader,
)
# It writes its marks onto the current span, which may be another framework's.
_LAST = (LiteLLMReader,)
_BETWEEN = [each for each in FRAMEWORK_READERS if each not in _FIRST + _LAST]

BUILT_IN_READERS: tuple[Reader, ...] = tuple(each() for each in (*_FIRST, *_BETWEEN, *_LAST))
_GENAI = BUILT_IN_READERS[_FIRST.index(genai.GenAIReader)]


class Registry:
    """An unchanging list of readers, and what they say together. An earlier reader wins a tie."""

    def __init__(self, readers: Iterable[Reader] = BUILT_IN_READERS) -> None:
        self.readers = tuple(readers)
        self.safe_keys = frozenset(self._merged("safe_keys"))
        self.key_prefixes = self._merged("key_prefixes")
        self.numeric_prefixes = self._merged("numeric_prefixes")
        self.content_prefixes = self._merged("content_prefixes")
        self.content_keys = self._merged(
            "input_keys", "output_keys", "instruction_keys", "argument_keys", "result_keys"
        )
        self.user_keys = self._merged("user_keys")
        self.session_keys = self._merged("session_keys")
        self.exceptions: dict[str, Ending] = {}
        for reader in reversed(self.readers):
            self.exceptions.update(reader.exceptions)

        self._watchers = overriding(self.readers, "watch")
        self._marked = [(reader.quirks.marks, reader) for reader in self.readers if reader.quirks.marks is not None]
        # Most spans have none. Asking once, and not each reader, saves 1.3 µs of 7 for six spans.
        self._all_marks = reduce(or_, (marks for marks, _ in self._marked), Marks())
        self._by_kind_key: dict[str, Reader] = {}
        for reader in self.readers:
            # A reader that only adjusts a vocabulary for one framework must not take over its other spans.
            if reader.kind_key and (not reader.scopes or "kind_key" in vars(type(reader))):
                self._by_kind_key.setdefault(reader.kind_key, reader)

        # These are asked for each span, and a search through all readers takes about 50 µs.
        cached = lru_cache(_MAX_CACHED_SCOPES)
        self.scope_reader = cached(self._scope_reader)
        self.scope_readers = cached(self._scope_readers)
        self.readers_leaving_runs_open = cached(self._readers_leaving_runs_open)

    def with_reader(self, reader: Reader) -> Registry:
        """Return a registry in which `reader` comes before all of these."""
        _check_reader(reader)
        return Registry((reader, *self.readers))

    def reader_for(self, step: Step) -> Reader:
        """Return the reader with the longest matching scope, or else one whose `marks` or `kind_key` the span has."""
        reader: Reader | None = step.reader or self.scope_reader(step.scope)
        if reader is not None:
            return reader
        if self._all_marks.are_on(step):
            for marks, reader in self._marked:
                if marks.are_on(step):
                    return reader
        kind_key = next(filter(step.attributes.__contains__, self._by_kind_key), None)
        return _GENAI if kind_key is None else self._by_kind_key[kind_key]

    def kind(self, step: Step) -> Kind | None:
        """Return what the span is, or None if it has not said."""
        return self.reader_for(step).kind(step)

    def is_run(self, step: Step, below: Iterable[Step] = ()) -> bool | None:
        """Return whether the span is an agent or a workflow, or None while an open span has not said."""
        return self.reader_for(step).is_run(step, below)

    def has_returned_tool(self, outwards: Iterable[Step], root: Step, by: float = math.inf) -> bool:
        """Return whether a step of `outwards`, before the run's `root`, is a tool call that had succeeded at `by`."""
        for step in outwards:
            if step is root:
                break
            ended = step.span.end_time
            has_returned = ended is not None and ended <= by and step.span.status.is_ok
            if has_returned and self.kind(step) == "tool":
                return True
        return False

    def may_be_content(self, key: str, value: object = "") -> bool:
        """Return whether an attribute may hold content.

        A vocabulary's unknown texts are taken for content. The application's own attributes and metadata are not.
        """
        if key in self.safe_keys:
            return False
        if key in _PLAIN_CONTENT_KEYS or key.startswith(self.content_prefixes) or key.startswith(self.content_keys):
            return True
        if not key.startswith(self.key_prefixes):
            return False
        return not isinstance(value, (int, float)) and ".metadata." not in key

    def watch_frameworks(self) -> None:
        """Let each reader that needs a hook in its framework set it."""
        for reader in self._watchers:
            with suppress_faults():
                reader.watch()

    def _scope_reader(self, scope: str) -> Reader | None:
        """Return the reader of this scope's spans, if one names it."""
        claimants = [reader for reader in self.readers if _match_length(scope, reader.scopes)]
        return max(claimants, key=lambda reader: _match_length(scope, reader.scopes), default=None)

    def _scope_readers(self, scope: str) -> tuple[Reader, ...]:
        """Return all readers that name this instrumentation scope, or this logger, as theirs."""
        return tuple(reader for reader in self.readers if _match_length(scope, (*reader.scopes, *reader.loggers)))

    def _readers_leaving_runs_open(self, scope: str) -> tuple[Reader, ...]:
        """Return the readers whose `supersedes` is to be asked about this scope's spans."""
        return overriding(self.scope_readers(scope), "supersedes")

    def _merged(self, *attribute_names: str) -> tuple[str, ...]:
        """Return the keys that any reader has in the attributes of these names, in order and without repeats."""
        keys = (key for reader in self.readers for name in attribute_names for key in getattr(reader, name))
        return tuple(dict.fromkeys(keys))


def _match_length(scope: str, names: tuple[str, ...]) -> int:
    """Return the length of the longest of `names` that covers `scope`, or 0."""
    covering = (name for name in names if scope == name or scope.startswith((f"{name}.", f"{name} ")))
    return max(map(len, covering), default=0)


def _check_reader(reader: Reader) -> None:
    """Raise TypeError unless this is a `Reader` whose lists of keys and scopes hold only non-empty strings."""
    if not isinstance(reader, Reader):
        raise TypeError(f"reader must be an instance of a Reader subclass, not {type(reader).__name__}")
    for name, default in vars(Reader).items():
        if isinstance(default, (tuple, frozenset)) and not name.startswith("_"):
            value = getattr(reader, name)
            if isinstance(value, str) or not all(item and isinstance(item, str) for item in value):
                raise TypeError(f"{type(reader).__name__}.{name} must be a tuple of non-empty strings")
    # These are easily taken for methods to override, and a reader that does so would lose its data in silence.
    for name in set(Quirks.__struct_fields__).intersection(dir(reader)):
        logger.warning("agent_capture: %s.%s is never used: Reader has no such member", type(reader).__name__, name)


_registered = Registry()
_followers: list[weakref.WeakMethod[Callable[[Registry], None]]] = []


def registered() -> Registry:
    """Return the built-in readers and those from `register_reader`. A front end asks this, and passes it on."""
    return _registered


def follow_registrations(method: Callable[[Registry], None]) -> None:
    """Call a bound method with the new registry after each `register_reader`, for as long as its object lives."""
    _followers.append(weakref.WeakMethod(method, _followers.remove))


def register_reader(reader: Reader) -> None:
    """Teach capture and the guard another vocabulary. It comes before the built-in readers."""
    use_registry(_registered.with_reader(reader))


def use_registry(registry: Registry) -> None:
    """Put `registry` in effect for this process, and for the set-ups that are already running."""
    global _registered
    _registered = registry
    for follower in list(_followers):
        method = follower()
        if method is not None:
            method(registry)
