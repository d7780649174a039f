"""The readers in effect, and which of them reads a span."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress

from agent_capture.core.step import Run, Step
from agent_capture.readers.base import Ending, Reader, overriding
from agent_capture.readers.frameworks import (
    agent_framework,
    agno,
    autogen,
    crewai,
    google_adk,
    langchain,
    llamaindex,
    mcp,
    openai_agents,
    pydantic_ai,
    semantic_kernel,
    smolagents,
    strands,
)
from agent_capture.readers.vocabularies import genai, langfuse, openinference, openllmetry, standard

_MAX_CACHED_SCOPES = 1024
_FALLBACK = genai.GenAIReader()

readers: list[Reader] = [
    standard.StandardReader(),
    standard.LogfireReader(),
    openllmetry.OpenLLMetryReader(),
    _FALLBACK,
    openinference.OpenInferenceReader(),
    langchain.LangChainLangfuseReader(),
    langfuse.LangfuseReader(),
    agent_framework.AgentFrameworkReader(),
    agno.AgnoReader(),
    autogen.AutoGenReader(),
    autogen.AutoGenOpenInferenceReader(),
    crewai.CrewAIReader(),
    crewai.CrewAIOpenLLMetryReader(),
    google_adk.GoogleADKReader(),
    google_adk.GoogleADKOpenInferenceReader(),
    langchain.LangChainReader(),
    langchain.LangChainOpenInferenceReader(),
    langchain.LangChainOpenLLMetryReader(),
    llamaindex.LlamaIndexReader(),
    llamaindex.LlamaIndexOpenLLMetryReader(),
    mcp.MCPReader(),
    openai_agents.OpenAIAgentsReader(),
    openai_agents.OpenAIAgentsOpenInferenceReader(),
    openai_agents.OpenAIAgentsOpenLLMetryReader(),
    openai_agents.OpenAIAgentsLogfireReader(),
    pydantic_ai.PydanticAIReader(),
    semantic_kernel.SemanticKernelReader(),
    smolagents.SmolagentsReader(),
    strands.StrandsReader(),
]
"""The longest matching scope decides who reads a span, or else the first `kind_key` that it has. Earlier wins a tie."""
on_change: list[Callable[[], None]] = []
"""Called after a reader is registered, to clear what was cached about the others."""


class _ByScope(dict[str, "Reader | None"]):
    """The reader that names each scope, if any does."""

    def __missing__(self, scope: str) -> Reader | None:
        if len(self) >= _MAX_CACHED_SCOPES:
            self.clear()
        best = max(readers, key=lambda each: _match(scope, each.scopes))
        reader = self[scope] = best if _match(scope, best.scopes) else None
        return reader


class _Index:
    """What all readers say together."""

    def __init__(self) -> None:
        self.by_scope = _ByScope()
        by_kind_key: dict[str, Reader] = {}
        # A reader that only adds quirks to a vocabulary must not take over that vocabulary's other spans.
        for reader in readers:
            if reader.kind_key and (not reader.scopes or "kind_key" in vars(type(reader))):
                by_kind_key.setdefault(reader.kind_key, reader)
        self.by_kind_key = tuple(by_kind_key.items())
        self.exceptions: dict[str, Ending] = {
            name: ending for reader in reversed(readers) for name, ending in reader.exceptions.items()
        }
        self.watchers = overriding(readers, "watch")
        self.safe_keys = frozenset[str]().union(*(reader.safe_keys for reader in readers))
        self.key_prefixes = _merged(reader.key_prefixes for reader in readers)
        self.user_keys = _merged(reader.user_keys for reader in readers)
        self.session_keys = _merged(reader.session_keys for reader in readers)
        self.content_prefixes = _merged(
            (*each.content_prefixes, *each.input_keys, *each.output_keys, *each.argument_keys, *each.result_keys)
            for each in readers
        )


def _merged(lists: Iterable[tuple[str, ...]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(key for keys in lists for key in keys))


index = _Index()


def register_reader(reader: Reader) -> None:
    """Teach capture and the guard another vocabulary. It comes before the built-in readers."""
    global index
    if not isinstance(reader, Reader):
        raise TypeError(f"reader must be an instance of a Reader subclass, not {type(reader).__name__}")
    for name, default in vars(Reader).items():
        if isinstance(default, (tuple, frozenset)) and not name.startswith("_"):
            value = getattr(reader, name)
            if isinstance(value, str) or not all(item and isinstance(item, str) for item in value):
                raise TypeError(f"{type(reader).__name__}.{name} must be a tuple of non-empty strings")
    readers.insert(0, reader)
    index = _Index()
    for callback in on_change:
        callback()


def watch_frameworks() -> None:
    for reader in index.watchers:
        with suppress(Exception):
            reader.watch()


def scope_readers(scope: str) -> list[Reader]:
    """The readers that name this instrumentation scope, or this logger, as theirs."""
    return [reader for reader in readers if _match(scope, (*reader.scopes, *reader.loggers))]


def reader_for(step: Step) -> Reader:
    if reader := index.by_scope[step.scope]:
        return reader
    for key, reader in index.by_kind_key:
        if key in step.attributes:
            return reader
    return _FALLBACK


def is_run(step: Step, below: Iterable[Step]) -> bool | None:
    """Whether `step` is an agent or workflow span. None only while an open AI span has not said yet."""
    return reader_for(step).is_run(step, below)


def content_switch(run: Run) -> str:
    """What turns on the content of this run's instrumentation."""
    return reader_for(run.root).content_switch


def _match(scope: str, names: tuple[str, ...]) -> int:
    """The length of the longest of `names` that covers `scope`, or 0."""
    return max((len(name) for name in names if scope == name or scope.startswith((f"{name}.", f"{name} "))), default=0)
