"""A pytest case: its file, with the record and the `expected` and `tools` that people edit, and how a test sees it."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import msgspec
from msgspec import UNSET, UnsetType

from agent_capture.core.conversation import Conversation
from agent_capture.core.event import ToolActivity
from agent_capture.core.json_values import as_text, json_safe, load_json
from agent_capture.core.record import CaptureRecord
from agent_capture.evals import history
from agent_capture.evals.writing import Json, encode

if TYPE_CHECKING:
    from agent_capture.evals.replay.session import Replay

ANY_VALUE = "*"
"""In `arguments`, or as the whole of them, this matches anything."""

RECORD_ID = re.compile(r"[0-9a-f]{32}")
_NO_CONVERSATION = Conversation()


class CaseError(AssertionError):
    """A case cannot be read, replayed or judged. Unlike other failures, this says nothing about the agent."""


class Call(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A description of a tool call: its name, and some or all of its arguments."""

    name: str
    arguments: Any = ANY_VALUE

    def matches(self, name: str, arguments: Any) -> bool:
        """Return whether a call has this name, and at least these arguments."""
        if name != self.name:
            return False
        has_one_argument = isinstance(arguments, dict) and len(arguments) == 1
        if has_one_argument and not isinstance(self.arguments, dict):
            # Some instrumentations record a lone argument without its name.
            [arguments] = arguments.values()
        return _includes(arguments, self.arguments)


class ToolEntry(Call, frozen=True):
    """What a replay answers to a call that matches: a result, or an error such as `KeyError: 'b-7'`."""

    result: Any | UnsetType = UNSET
    error: str | bool | None = None


class Expected(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What a run must do for the case to pass. A field that is None is not checked."""

    output: Any = None
    """The whole answer: a text, or the JSON value of a structured answer."""
    contains: str | list[str] | None = None
    tool_calls: list[str | Call] | None = None
    """Calls that must be made, in this order. An empty list means that no tool may be called."""
    note: str | None = None

    @property
    def texts(self) -> list[str]:
        """The texts that the answer must contain."""
        texts = [self.contains] if isinstance(self.contains, str) else self.contains
        return [text for text in texts or () if text]

    @property
    def checks_answer(self) -> bool:
        return self.output not in (None, "") or bool(self.texts)


class _Content(msgspec.Struct):
    """The three parts of a case file."""

    record: Json
    expected: Expected | None = None
    tools: list[ToolEntry] | None = None


def file_name(record_id: str) -> str:
    """Return the name of a record's case file. Any other id than 32 hex digits is hashed, so that it names no path."""
    if RECORD_ID.fullmatch(record_id):
        return f"{record_id}.json"
    return f"{hashlib.sha256(as_text(record_id).encode()).hexdigest()[:32]}.json"


def why_unfit(record: CaptureRecord, follow_ups: bool = False) -> str | None:
    """Say why a record makes no good case, or return None. `follow_ups` accepts one whose history is missing."""
    if record.content != "redacted":
        return "content omitted (capture with a redactor to keep it)"
    if record.truncated:
        return "truncated (a limit cut the content)"
    if not record.input_text.strip():
        return "no input text"
    conversation = record.conversation or _NO_CONVERSATION
    is_follow_up = bool(record.history_length) or conversation.history_cut
    if is_follow_up and not conversation.history and not follow_ups:
        return "a follow-up without its history (capture with conversation=True, or export with --follow-ups)"
    return None


def new_case(record: CaptureRecord, with_expected: bool = False) -> Json:
    """The content of a record's case file. `with_expected` takes what the run did as the expected behaviour."""
    expected: Json = {"output": None, "contains": [], "tool_calls": None, "note": ""}
    if with_expected:
        expected["output"] = record.output_text
        expected["tool_calls"] = [_call_of(call) for call in record.tool_calls if call.agent is None]
    return {"expected": expected, "tools": [_entry_of(call) for call in record.tool_calls], "record": record.to_json()}


def _call_of(call: ToolActivity) -> Json:
    arguments = ANY_VALUE if call.arguments is None else json_safe(call.arguments)
    return {"name": call.name, "arguments": arguments}


def _entry_of(call: ToolActivity) -> Json:
    """Return a call's entry for a case's `tools`, with its result or its error."""
    reported_in_result = call.error_type is None and isinstance(call.result, (dict, list))
    if not call.error or reported_in_result:
        return {**_call_of(call), "result": json_safe(call.result)}
    message = as_text(call.result)
    if call.error_type and not message.startswith(f"{call.error_type}: "):
        message = f"{call.error_type}: {message}"
    return {**_call_of(call), "error": message or "The tool failed."}


def encode_case(case: Json) -> bytes:
    """Return the bytes of a case file, indented for people to edit."""
    return msgspec.json.format(encode(case), indent=2) + b"\n"


def decode_case(path: Path, data: bytes) -> Json:
    """Parse the bytes of a case file, however an editor has encoded them. Raises `CaseError`."""
    try:
        case = load_json(data.decode(json.detect_encoding(data)))
    except ValueError as error:
        raise CaseError(f"{path}: {error}") from None
    if not isinstance(case, dict):
        raise CaseError(f"{path}: a case must be a JSON object with a 'record'")
    return case


def parse_case(path: Path, case: Mapping[str, Any]) -> tuple[CaptureRecord, Expected, list[ToolEntry]]:
    """Check a decoded case, and return its three parts. Raises `CaseError`, naming the file and the place."""
    try:
        content = msgspec.convert(case, _Content)
        record = CaptureRecord.from_json(content.record)
    except (ValueError, msgspec.ValidationError) as error:
        raise CaseError(f"{path}: {error}") from None
    if record.content != "redacted":
        raise CaseError(f"{path}: its record is structure only, so there is no input to run")
    tools = content.tools or []
    for number, entry in enumerate(tools):
        if entry.result is UNSET and not entry.error:
            raise CaseError(f"{path}: tools[{number}] ({entry.name}) needs a 'result' or an 'error'")
    return record, content.expected or Expected(), tools


def _includes(actual: Any, wanted: Any) -> bool:
    """Whether `actual` has all that `wanted` has. Objects may have further keys, at any depth."""
    if wanted == ANY_VALUE:
        return True
    if isinstance(wanted, dict):
        return isinstance(actual, dict) and all(_includes(actual.get(key), item) for key, item in wanted.items())
    if isinstance(wanted, list):
        return isinstance(actual, list) and len(actual) == len(wanted) and all(map(_includes, actual, wanted))
    if actual == wanted:
        return True
    # Frameworks turn a model's "7" into 7 for an integer parameter.
    return None not in (actual, wanted) and as_text(actual) == as_text(wanted)


# In a test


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
