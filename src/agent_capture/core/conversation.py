"""What the model was told and what it said: enough to run a case again."""

from dataclasses import dataclass
from typing import Any, ClassVar

from agent_capture.core.fields import ANY, BOOLEAN, TEXT, TEXTS, content, many, structure


@dataclass(frozen=True)
class ToolCall:
    """A call as the model's messages show it. In a `Turn` it is only a request, with no result."""

    _NOUN: ClassVar[str] = "tool call"

    name: str = structure(TEXT)
    arguments: Any = content(ANY, None, always=True)
    result: Any = content(ANY, None)


@dataclass(frozen=True)
class Message:
    """A message from before the run."""

    role: str = structure(TEXT)
    """`user` or `assistant`. A tool's result is part of the call that asked for it."""
    text: str = content(TEXT, "", always=True)
    tool_calls: tuple[ToolCall, ...] = structure(many(ToolCall), ())


@dataclass(frozen=True)
class Turn:
    """One reply of the model during the run, or one model call that failed."""

    agent: str | None = structure(TEXT, None, always=True)
    text: str = content(TEXT, "", always=True)
    tool_calls: tuple[ToolCall, ...] = structure(many(ToolCall), (), always=True)
    finish_reason: str | None = structure(TEXT, None, always=True)
    error_type: str | None = structure(TEXT, None, always=True)


@dataclass(frozen=True)
class Conversation:
    """The context of a run's new message, and the model's replies to it. No message is in both."""

    instructions: str | None = content(TEXT, None)
    history: tuple[Message, ...] = structure(many(Message), (), always=True)
    """What the first model call saw before the new message, oldest first."""
    turns: tuple[Turn, ...] = structure(many(Turn), (), always=True)
    documents: tuple[str, ...] = content(TEXTS, (), always=True)
    """The texts that retrievers returned."""
    history_cut: bool = structure(BOOLEAN, False)
    """The oldest history was left out, to fit the record's size limit."""
