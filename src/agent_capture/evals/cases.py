"""A case as a test sees it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from agent_capture.core.conversation import Conversation
from agent_capture.evals import history
from agent_capture.evals.case_file import CaseError, decode_case, parse_case
from agent_capture.evals.writing import Json

if TYPE_CHECKING:
    from agent_capture.evals.replay.session import Replay


class AgentCase:
    """One production run, ready to be run again.

    Attributes:
        path: Its file.
        record: The original run's `CaptureRecord`.
        expected: What a run must do, as the file's `expected` says.
        tools: The file's `tools`: what a replay answers to each tool call.
        last_replay: The latest result of `replay()`, if any.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.record, self.expected, self.tools = parse_case(path, decode_case(path, path.read_bytes()))
        self.conversation = self.record.conversation or Conversation()
        self.last_replay: Replay | None = None

    def __repr__(self) -> str:
        return f"<AgentCase {self.path.name}>"

    @property
    def id(self) -> str:
        """The original record's id."""
        return self.record.id

    @property
    def input(self) -> str:
        """The user's new message."""
        return self.record.input_text

    @property
    def history(self) -> list[Json]:
        """The messages before `input`, as OpenAI chat messages. The list is new each time."""
        return history.openai_messages(self.conversation.history)

    def history_for(self, framework: str) -> list[Any]:
        """The messages before `input`, in a framework's own types.

        `framework` is `pydantic-ai`, `langchain`, `langgraph`, `openai-agents`, `adk`, `openai` or `anthropic`.
        """
        return history.native_messages(framework, self.conversation.history)

    def replay(
        self,
        tools: Literal["recorded", "live"] = "recorded",
        *,
        real: Iterable[str] = (),
        stub: Iterable[Callable[..., Any]] | Mapping[str, Callable[..., Any]] | None = None,
        model: Literal["live", "recorded"] = "live",
    ) -> Replay:
        """Return a context manager in which to run the agent. It captures that run, and keeps tools from running.

        Args:
            tools: `"recorded"` answers each tool call from the case's `tools`. `"live"` runs every tool.
            real: The names of tools that run all the same.
            stub: Tool functions that no supported framework calls, to be answered from the case too. Where a
                tool is named otherwise than its function, give a dict from tool name to function.
            model: `"recorded"` answers model calls from the original's replies.
        """
        # Not at the top: the command line reads and writes cases, and must not load the SDK.
        from agent_capture.evals.replay.session import Replay

        self.last_replay = Replay(self, tools, real, stub, model)
        return self.last_replay


def load_cases(path: str | os.PathLike[str]) -> list[AgentCase]:
    """Read one case file, or each one in a folder and its subfolders. Raises `CaseError` if there is none."""
    return [AgentCase(file) for file in case_files(Path(path))]


def case_files(path: Path) -> list[Path]:
    """List the files that `load_cases` reads, in order of their paths."""
    if path.is_file():
        return [path]
    # Editors and macOS leave hidden files beside those that they touch.
    files = sorted(file for file in path.rglob("*.[jJ][sS][oO][nN]") if not _is_hidden(file.relative_to(path)))
    if not files:
        raise CaseError(f"there is no case in {path}: write some with `agent-capture export --format pytest`")
    return files


def _is_hidden(path: Path) -> bool:
    return any(part.startswith(".") for part in path.parts)
