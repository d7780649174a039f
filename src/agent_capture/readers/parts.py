"""A chat message and its parts, in the spellings of the GenAI conventions, the model APIs and the frameworks."""

from __future__ import annotations

import re
from collections.abc import Callable
from itertools import pairwise
from typing import Any

from msgspec import Struct, field

from agent_capture.readers.base import first, first_text, words
from agent_capture.readers.payloads import member

Part = dict[str, Any]

# The Responses API has a type of item for each of its own tools, such as `web_search_call`.
_LOCAL_TOOLS = words("computer local_shell shell apply_patch")
_HOSTED_TOOLS = words("web_search file_search code_interpreter image_generation mcp")
# Gemini's interactions do likewise, with a `_result` for each.
_GEMINI_TOOLS = words("google_search google_maps code_execution url_context mcp_server_tool")

_TEXT_TYPES = words("text input_text output_text summary_text reasoning_text")
_LOCAL_CALL_TYPES = (
    *words("tool_call tool-call tool_use function function_call custom custom_tool_call"),
    *(f"{tool}_call" for tool in _LOCAL_TOOLS),
)
_HOSTED_ITEM_TYPES = tuple(f"{tool}_call" for tool in _HOSTED_TOOLS)
_PROVIDER_CALL_TYPES = (*words("server_tool_use mcp_tool_use"), *(f"{tool}_call" for tool in _GEMINI_TOOLS))
RESULT_TYPES = (
    *words("tool_call_response tool_result tool-result tool-error function_call_output custom_tool_call_output"),
    *(f"{tool}_call_output" for tool in _LOCAL_TOOLS),
    *(f"{tool}_result" for tool in _GEMINI_TOOLS),
)
CALL_TYPES = (*_LOCAL_CALL_TYPES, *_HOSTED_ITEM_TYPES, *_PROVIDER_CALL_TYPES, "mcp_approval_request")

# Anthropic's.
_PROVIDER_CALL_IDS = ("srvtoolu_", "mcptoolu_")
_ID_KEYS = words("call_id tool_call_id tool_use_id toolUseId toolCallId id")
_NAME_KEYS = words("name tool_name toolName")
_ARGUMENT_KEYS = words("arguments args input action operation")
_RESULT_KEYS = words("response result output content error")
# Gemini and Bedrock give a part no type, but name it by its one key. So does Haystack.
_UNTYPED_CALL_KEYS = words("function_call functionCall toolUse tool_call")
_UNTYPED_RESULT_KEYS = words("function_response functionResponse toolResult tool_call_result")
_TYPED_OUTPUTS = words("text json content error-text error-json")
# Types and keys of parts that are never an answer.
_ASIDES = words(
    """
    reasoning reasoningContent reasoning_content redacted_thinking thought thought_signature thoughtSignature
    step-start role
    """
)

_MODALITIES = ("image", "audio", "video")
_MEDIA_WORDS = (*_MODALITIES, *words("file document blob uri binary media inline_data inlineData"))
_MEDIA_KEYS = (*_MODALITIES, *words("document inline_data inlineData file_data fileData image_url"))
_MIME_KEYS = words("modality mime_type mimeType media_type mediaType")
_DATA_URL = re.compile(r"data:([a-z]{1,16})/[\w.+-]{1,100};base64,[A-Za-z0-9+/=_-]{32,}")
_MCP_RESULT_KEYS = frozenset(words("content isError is_error structuredContent structured_content meta _meta"))
_TEXT_PART_KEYS = frozenset(words("type text id annotations meta _meta"))
_CLOSING_MARKS = ".,;:!?)。、"


class ToolPart(Struct, eq=False, gc=False):
    """A model's request for a tool call, with its arguments as `value`, or the reply to one, with its result."""

    id: str
    name: str
    value: Any
    failed: bool = False


class Message(Struct, eq=False, gc=False):
    """One message, whatever shape it was recorded in."""

    role: str
    texts: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    calls: list[ToolPart] = field(default_factory=list)
    """The calls that the application is asked to run."""
    provider_calls: list[ToolPart] = field(default_factory=list)
    """The calls that the provider has run by itself, such as a web search."""
    results: list[ToolPart] = field(default_factory=list)
    finish_reason: Any = None
    is_refusal: bool = False
    has_other_content: bool = False
    """It has a part that is not read as a text or a call, such as a structured answer or an image that a tool made."""
    asks_for_approval: bool = False
    """The provider waits for permission to run one of its calls."""
    follows_response: bool = False
    """It continues a conversation that the provider keeps."""

    @property
    def text(self) -> str:
        """The texts, a line each. A model's parts may split a sentence, as around a citation, and those are joined."""
        if self.role != "assistant" or len(self.texts) < 2:
            return "\n".join(self.texts)
        pieces = self.texts[:1]
        for before, text in pairwise(self.texts):
            goes_on = before[-1].isspace() or text[0].isspace() or text[0] in _CLOSING_MARKS
            pieces.append(text if goes_on else f"\n{text}")
        return "".join(pieces)

    @property
    def is_blank(self) -> bool:
        """Whether it has neither a text nor a call, as when content is not recorded."""
        return not (self.texts or self.calls or self.provider_calls)

    def add(self, content: Any) -> None:
        """Add a text, a part or a list of them."""
        if not isinstance(content, (list, tuple)):
            content = (content,)
        for part in content:
            if not isinstance(part, dict):
                self.add_text(part)
                continue
            kind = part.get("type")
            if isinstance(kind, str):
                _PART_READERS.get(kind, _add_other)(self, part)
            else:
                _add_untyped(self, part)

    def add_text(self, text: Any) -> None:
        if text and isinstance(text, str):
            self.texts.append(text)

    def add_refusal(self, text: Any) -> None:
        if text and isinstance(text, str):
            self.texts.append(text)
            self.is_refusal = True

    def add_reasoning(self, thought: Any) -> None:
        """Add reasoning from a text, or from a list of texts or of parts that have one."""
        pieces = thought if isinstance(thought, (list, tuple)) else (thought,)
        for piece in pieces:
            text = member(piece, "text") or member(piece, "reasoning_text") or piece
            if text and isinstance(text, str):
                self.reasoning.append(text)

    def add_call(self, part: Part) -> None:
        """Add a tool request to `calls`, or to `provider_calls` if the provider runs it."""
        call = _call_in(part)
        if part.get("builtin") or part.get("providerExecuted") or call.id.startswith(_PROVIDER_CALL_IDS):
            self.provider_calls.append(call)
        elif call.name in _HOSTED_ITEM_TYPES:
            # Some instrumentations record a hosted tool's item as a function of that name.
            self.provider_calls.append(ToolPart(call.id, call.name.removesuffix("_call"), call.value))
        else:
            self.calls.append(call)

    def add_result(self, part: Part) -> None:
        """Add a tool's result, without the envelope that an SDK has put around its value."""
        value = first(part, _RESULT_KEYS)
        failed = part.get("is_error") is True or part.get("status") == "error" or bool(part.get("error"))
        # Vercel's SDK says what kind of value it is.
        if isinstance(value, dict) and value.keys() == {"type", "value"} and value["type"] in _TYPED_OUTPUTS:
            failed = failed or value["type"].startswith("error")
            value = value["value"]
        # Bedrock's results are always a list of blocks.
        if "toolUseId" in part:
            value = value_of_blocks(value)
        # Haystack repeats the request.
        request = _first_dict(part, ("origin",)) or part
        self.results.append(ToolPart(first_text(request, _ID_KEYS), first_text(request, _NAME_KEYS), value, failed))


def _call_in(part: Part) -> ToolPart:
    """Return the tool call in a part. One with no name, such as a `web_search_call`, is named after its type."""
    function = part.get("function") or part.get("custom")
    if not isinstance(function, dict):
        function = part
    name = first_text(function, _NAME_KEYS)
    if not name and part.get("type") not in ("tool_call", "function_call", "custom_tool_call"):
        name = first_text(part, ("type",)).rpartition("_call")[0]
    return ToolPart(first_text(part, _ID_KEYS), name, first(function, _ARGUMENT_KEYS))


def _add_text_part(message: Message, part: Part) -> None:
    text = part.get("content") or part.get("text")
    if isinstance(text, (dict, list)):
        message.has_other_content = True  # Some parse a text that is JSON.
    message.add_text(text)


def _add_refusal_part(message: Message, part: Part) -> None:
    message.add_refusal(part.get("refusal") or part.get("content") or part.get("text"))


def _add_reasoning_part(message: Message, part: Part) -> None:
    message.add_reasoning(part.get("content") or part.get("text") or part.get(part["type"]) or part.get("summary"))


def _add_provider_call(message: Message, part: Part) -> None:
    message.provider_calls.append(_call_in(part))


def _add_hosted_item(message: Message, part: Part) -> None:
    """Add an item of the Responses API, which is a call and its result in one. An image that it made is left out."""
    call = _call_in(part)
    if call.value is None:
        call.value = {key: part[key] for key in ("queries", "code", "revised_prompt") if part.get(key)} or None
    result = part.get("error") or part.get("output") or part.get("outputs") or part.get("results")
    if part["type"] == "image_generation_call" and part.get("result"):
        result = "[image]"
        message.has_other_content = True
    failed = bool(part.get("error")) or part.get("status") == "failed"
    message.provider_calls.append(call)
    if result or failed:
        message.results.append(ToolPart(call.id, call.name, result, failed))


def _add_server_call(message: Message, part: Part) -> None:
    """Add a call that the provider ran.

    The GenAI conventions keep the provider's own fields inside. LangChain's part of this type has `args`.
    """
    fields = _first_dict(part, ("server_tool_call",)) or {}
    if fields.get("type") == "mcp_list_tools":
        return
    if "status" in fields or "error" in fields:
        _add_hosted_item(message, {**fields, **part})
        return
    call = _call_in(part)
    if call.value is None:
        call.value = _own_fields(fields, _ARGUMENT_KEYS)
    message.provider_calls.append(call)


def _add_server_result(message: Message, part: Part) -> None:
    fields = _first_dict(part, ("server_tool_call_response",)) or {}
    failed = fields.get("is_error") is True or fields.get("status") == "failed" or bool(fields.get("error"))
    message.results.append(ToolPart(first_text(part, _ID_KEYS), "", _own_fields(fields, _RESULT_KEYS), failed))


def _own_fields(fields: Part, usual_keys: tuple[str, ...]) -> Any:
    """Return the value under one of the usual keys, or else all fields but the type."""
    for key in usual_keys:
        if fields.get(key) is not None:
            return fields[key]
    return {key: value for key, value in fields.items() if key != "type"} or None


def _add_approval_request(message: Message, part: Part) -> None:
    message.asks_for_approval = True


def _add_other(message: Message, part: Part) -> None:
    """Add a part whose type has no entry in `_PART_READERS`."""
    # Anthropic has a type for the result of each of its own tools.
    if part["type"].endswith("_tool_result"):
        message.add_result(part)
    elif part["type"] not in _ASIDES:
        message.add_text(placeholder(part))
        message.has_other_content = True


def _add_untyped(message: Message, part: Part) -> None:
    """Add a part that has no `type`, by the keys that it has."""
    text = part.get("text")
    if isinstance(text, str):
        add = message.add_reasoning if part.get("thought") else message.add_text
        add(text)
        return
    call = _first_dict(part, _UNTYPED_CALL_KEYS)
    result = _first_dict(part, _UNTYPED_RESULT_KEYS)
    code = _first_dict(part, ("executable_code", "executableCode"))
    code_result = _first_dict(part, ("code_execution_result", "codeExecutionResult"))
    if call or "function" in part:
        message.add_call(call or part)
    elif result:
        message.add_result(result)
    elif code:
        message.provider_calls.append(ToolPart("", "code_execution", code))
    elif code_result:
        failed = code_result.get("outcome") in ("OUTCOME_FAILED", "OUTCOME_DEADLINE_EXCEEDED")
        message.results.append(ToolPart("", "code_execution", code_result.get("output"), failed))
    else:
        message.add_reasoning(part.get("reasoning"))
        message.add_text(placeholder(part))
        message.has_other_content |= any(value and key not in _ASIDES for key, value in part.items())


_PART_READERS: dict[str, Callable[[Message, Part], None]] = {
    **dict.fromkeys(_TEXT_TYPES, _add_text_part),
    **dict.fromkeys(("reasoning", "thinking"), _add_reasoning_part),
    **dict.fromkeys(_LOCAL_CALL_TYPES, Message.add_call),
    **dict.fromkeys(_PROVIDER_CALL_TYPES, _add_provider_call),
    **dict.fromkeys(_HOSTED_ITEM_TYPES, _add_hosted_item),
    **dict.fromkeys(RESULT_TYPES, Message.add_result),
    "refusal": _add_refusal_part,
    "server_tool_call": _add_server_call,
    "server_tool_call_response": _add_server_result,
    "mcp_approval_request": _add_approval_request,
}


def is_part(value: Any) -> bool:
    """Return whether `value` is a message's part, as opposed to data that a user or a model wrote."""
    kind = member(value, "type")
    return isinstance(kind, str) and (kind in _PART_READERS or bool(placeholder(value)))


def placeholder(part: Part) -> str:
    """Return `[image]`, `[audio]`, `[video]` or `[file]` for a media part, and an empty text for any other."""
    kind = part.get("type")
    if not isinstance(kind, str):
        kind = next((key for key in _MEDIA_KEYS if part.get(key)), "")
    if not any(word in kind for word in _MEDIA_WORDS) or kind.endswith(("_call", "_result")):
        return ""
    holder = _first_dict(part, (kind,)) or part
    hints = [first_text(holder, (key,)) for key in _MIME_KEYS]
    return _placeholder_for("".join([kind, *hints]))


def only_text(result: Any) -> str | None:
    """Return the text of a tool result that is nothing but text parts, bare or as an MCP result."""
    if isinstance(result, dict):
        if "content" in result and result.keys() <= _MCP_RESULT_KEYS:
            result = result["content"]
        elif "type" in result:
            result = [result]
    if not result or not isinstance(result, (list, tuple)):
        return None
    for part in result:
        is_text = member(part, "type") in ("text", "input_text") and isinstance(part.get("text"), str)
        if not is_text or not part.keys() <= _TEXT_PART_KEYS:
            return None
    return "\n".join([part["text"] for part in result])


def value_of_blocks(blocks: Any) -> Any:
    """Return the text, or the one JSON value, in a tool result of Bedrock's untyped blocks. Others stay as they are."""
    if not blocks or not isinstance(blocks, (list, tuple)):
        return blocks
    texts = [member(block, "text") for block in blocks]
    if all(isinstance(text, str) for text in texts):
        return "\n".join(texts)
    if len(blocks) == 1 and member(blocks[0], "json") is not None:
        return blocks[0]["json"]
    return blocks


def without_data_urls(text: str) -> str:
    """Return `text` with a placeholder for each image or file that is written into it."""
    # In 26 KB of prose, `rfind` takes 5 µs, and `in` takes 12.
    if text.rfind(";base64,") < 0:
        return text
    return _DATA_URL.sub(lambda match: _placeholder_for(match[1]), text)


def _placeholder_for(hints: str) -> str:
    modality = next((modality for modality in _MODALITIES if modality in hints), "file")
    return f"[{modality}]"


def _first_dict(part: Part, keys: tuple[str, ...]) -> Part | None:
    for key in keys:
        inner = part.get(key)
        if isinstance(inner, dict):
            return inner
    return None
