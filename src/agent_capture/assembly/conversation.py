"""A run's conversation: what the model was told before the new message, and each of its replies."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

from agent_capture.assembly.call_tree import Call, CallTree
from agent_capture.assembly.metadata import agent_name, sub_agent_name
from agent_capture.assembly.pairing import UntracedCall, pair
from agent_capture.assembly.results import unwrapped, without_media
from agent_capture.assembly.status import finish_reason
from agent_capture.assembly.tools import ToolCalls
from agent_capture.core import conversation
from agent_capture.core.conversation import Conversation, ToolCall, Turn
from agent_capture.core.json_values import clean_text
from agent_capture.core.names import as_name
from agent_capture.readers.base import UNNAMED_TOOL, first, first_text, in_events, words
from agent_capture.readers.messages import lacks_first_message, listed, newest_first, read_message
from agent_capture.readers.parts import Message, ToolPart, without_data_urls
from agent_capture.readers.payloads import Decoder, member

# How many of the first turns and agents are searched for what the run started with.
_CALLS_SEARCHED = 3
# Where a request's body has its system prompt, if not among its messages.
_INSTRUCTION_FIELDS = words("system instructions system_instruction systemInstruction system_instructions")
_DOCUMENT_LISTS = words("documents nodes results matches")
_DOCUMENT_WRAPPERS = words("document kwargs node")
_DOCUMENT_TEXTS = words("content page_content pageContent text")


class Context(Struct, frozen=True):
    """What the first model call was given."""

    request: Any
    earlier: list[Message]
    """The messages before the new one, oldest first. The system's are among them."""
    is_cut: bool
    """The request was cut short, so that it is not known which of its messages are history."""


def read_context(tree: CallTree, question: str) -> Context:
    """Return the first model call's input, or an agent's where that has none. `question` is the new message."""
    decode = tree.decode
    cuts = decode.cuts
    request, messages = None, []
    # A request that has failed is often recorded without its input.
    for call in (*tree.main_turns[:_CALLS_SEARCHED], *tree.agents[:_CALLS_SEARCHED]):
        request = tree.input_of(call) or request
        messages = list(newest_first(request, "user"))[::-1]
        if messages:
            break
    earlier = messages[: _place_of_new_message(messages, question)]
    history_of = tree.quirks.history_of
    if history_of is not None and not any(message.role == "assistant" for message in messages):
        earlier += list(newest_first(history_of(tree.root.step, decode), "user"))[::-1]
    is_cut = decode.cuts > cuts
    # A cut history does not make the record's own content incomplete.
    decode.cuts = cuts
    return Context(request, earlier, is_cut)


def _place_of_new_message(messages: list[Message], question: str) -> int:
    """Return the index of the user's new message, or the number of messages if there is none.

    Frameworks wrap the question in prompts of their own, and may add more messages in the user's name after it.
    """
    places = []  # The user's last messages with no reply between them, newest first.
    for place in reversed(range(len(messages))):
        message = messages[place]
        if _is_said_by_user(message):
            places.append(place)
        elif places and message.role == "assistant":
            break
    if len(places) > 1 and question:
        places = [place for place in places if question in messages[place].text] or places
    return places[0] if places else len(messages)


def _is_said_by_user(message: Message) -> bool:
    """Return whether the user wrote this. Tool results often come under the user's role too."""
    return message.role == "user" and bool(message.texts or not message.results)


def history_length(tree: CallTree, context: Context) -> int | None:
    """Return the number of user messages before the new one, or None if the telemetry does not say."""
    if context.is_cut or not context.request:
        return None
    length = sum(map(_is_said_by_user, context.earlier))
    if length == 0 and _continues_on_server(tree):
        return None
    return length


def _continues_on_server(tree: CallTree) -> bool:
    """Return whether the provider keeps the history, and the first request only refers to it."""
    if not tree.main_turns:
        return False
    turn = tree.main_turns[0]
    return turn.reply(tree.decode).follows_response or "gen_ai.request.previous_response.id" in turn.step.attributes


def read_conversation(tree: CallTree, context: Context, tools: ToolCalls) -> Conversation:
    history = () if context.is_cut else tuple(_history(tree, context.earlier))
    requested = tools.by_turn()
    turns = tuple(_turn(tree, turn, tools, requested.get(turn, ())) for turn in tree.turns)
    documents = tuple(dict.fromkeys(_documents(tree)))
    is_cut = context.is_cut or any(lacks_first_message(turn.step.attributes) for turn in tree.main_turns[:1])
    return Conversation(_instructions(tree, context) or None, history, turns, documents, is_cut)


def _instructions(tree: CallTree, context: Context) -> str:
    """Return the system prompt. It may be in the messages, beside them, or both."""
    in_messages = [message.text for message in context.earlier if message.role == "system" and message.texts]
    candidates = _instructions_beside(tree, context.request, look_further=not in_messages)
    beside = next(filter(None, map(_text_of, candidates)), "")
    if beside and not any(text in beside or beside in text for text in in_messages):
        in_messages.insert(0, beside)
    return _cleaned("\n\n".join(in_messages))


def _instructions_beside(tree: CallTree, request: Any, look_further: bool) -> Iterator[Any]:
    """Yield the places that may hold the system prompt, the likeliest first."""
    for holder in (request, member(request, "config")):
        if isinstance(holder, dict):
            yield first(holder, _INSTRUCTION_FIELDS)
    turns = tree.main_turns[:1]
    for turn in turns:
        yield from _recorded_instructions(turn, tree.decode)
    if not look_further:
        return
    for turn in turns:
        # The Responses API repeats them in its reply.
        yield member(turn.output(tree.decode), "instructions")
    for agent in tree.agents[:_CALLS_SEARCHED]:
        # An agent that takes over later has instructions of its own.
        if turns and agent.position > turns[0].position:
            return
        yield from _recorded_instructions(agent, tree.decode)
        opening = listed(agent.input(tree.decode))[:1]
        yield [raw for raw in opening if read_message(raw, "user").role == "system"]


def _recorded_instructions(call: Call, decode: Decoder) -> Iterator[Any]:
    """Yield what a call's spans, events and log records have under their readers' `instruction_keys`."""
    for reader, step in call.spans:
        keys = reader.instruction_keys
        for recorded in (first(step.attributes, keys), *in_events(step, keys)):
            parts = decode.unquoted(recorded)
            # A prompt may be JSON itself.
            is_own_json = isinstance(parts, dict) and not listed(parts)
            yield decode.text(recorded) if is_own_json else parts


def _text_of(content: Any) -> str:
    """Return the text of a message, or of a list of parts or of messages."""
    raw_messages = listed(content) or [{"content": content}]
    return "\n".join(filter(None, (read_message(raw, "system").text for raw in raw_messages)))


def _history(tree: CallTree, messages: list[Message]) -> Iterator[conversation.Message]:
    """Yield the user's and the model's messages, with each tool result inside the call that asked for it."""
    result_of: dict[ToolPart, ToolPart | None] = {}
    for requests, results in _exchanges(messages):
        result_of |= pair(requests, results)
    for message in messages:
        if message.role == "user" and message.texts:
            yield conversation.Message("user", _cleaned(message.text))
        elif message.role == "assistant" and (message.texts or message.calls):
            calls = tuple(_tool_call(tree, request, result_of.get(request)) for request in message.calls)
            yield conversation.Message("assistant", _cleaned(message.text), calls)


def _exchanges(messages: list[Message]) -> Iterator[tuple[list[ToolPart], list[ToolPart]]]:
    """Yield each round of requests with the results that follow it. Ids may repeat from round to round."""
    requests: list[ToolPart] = []
    results: list[ToolPart] = []
    for message in messages:
        if message.calls and results:
            yield requests, results
            requests, results = [], []
        requests += message.calls
        results += message.results
    if results:
        yield requests, results


def _tool_call(tree: CallTree, request: ToolPart, response: ToolPart | None = None) -> ToolCall:
    decode = tree.decode
    result = None
    if response is not None:
        _, result = unwrapped(decode.value(response.value), tree.root.reader, decode)
    return ToolCall(as_name(request.name) or UNNAMED_TOOL, decode.value(request.value), without_media(result))


def _turn(tree: CallTree, turn: Call, tools: ToolCalls, made: Sequence[Call | UntracedCall]) -> Turn:
    """Return one reply of the model, with the tools that it asked for.

    `made` are the tool calls that followed, for the instrumentations that leave requests out of a reply.
    """
    reply = turn.reply(tree.decode)
    calls = [_tool_call(tree, request) for request in reply.calls]
    if reply.is_blank:
        calls = [ToolCall(tools.outline(call, tools.has_failed(call)).name, tools.arguments(call)) for call in made]
    elif not calls:
        calls = [_tool_call(tree, call.request) for call in made if isinstance(call, UntracedCall)]
    agent = sub_agent_name(tree, turn) or agent_name(tree)
    return Turn(agent, _cleaned(reply.text), tuple(calls), finish_reason(tree, turn), tree.error_type(turn))


def _documents(tree: CallTree) -> Iterator[str]:
    """Yield the text of each document that the run's retrievers found."""
    for reader, step in tree.retrievals:
        found = reader.output(step, tree.decode)
        if isinstance(found, dict):
            found = first(found, _DOCUMENT_LISTS) or found
        documents = found if isinstance(found, (list, tuple)) else [found]
        for document in documents:
            if isinstance(document, dict):
                inner = first(document, _DOCUMENT_WRAPPERS)
                fields = inner if isinstance(inner, dict) else document
                document = first_text(fields, _DOCUMENT_TEXTS)
            if document and isinstance(document, str):
                yield _cleaned(document)


def _cleaned(text: str) -> str:
    return without_data_urls(clean_text(text))
