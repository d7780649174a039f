"""The new user message and the final answer of a run."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from agent_capture.assembly.call_tree import Act, Outline
from agent_capture.assembly.tools import ToolReader
from agent_capture.core.json_values import json_safe, json_text
from agent_capture.readers.base import words
from agent_capture.readers.messages import last_question, listed, newest_first
from agent_capture.readers.parts import without_data_urls
from agent_capture.readers.payloads import Decoder, call_arguments
from agent_capture.readers.quirks import UntrimmedText

_QUESTION_KEYS = words(
    """
    input user_input user_message user_query user_question user_prompt user_msg message msg question query prompt task
    text request
    """
)
_ANSWER_KEYS = words("output final_output answer final_answer response result reply content text message")
_STATE_ANSWER_KEYS = words("final_answer final_output final_response answer response output generation")
_TURNS_GRADED = 8
# How many turns at either end of a run are searched for its question or its answer.
_TURNS_ASKED = 3


def input_text(outline: Outline, decode: Decoder) -> str:
    """Agents know the new message best. Failing that, it is the last one of the first model call."""
    turns = outline.main_turns
    partial = guess = ""
    for agent in outline.agents:
        if turns and agent.position > turns[0].position:
            break
        cuts = decode.cuts
        value = agent.input(decode)
        text = _question_in(value)
        # Of a history that was cut short, the last message left is not the new one.
        if text and decode.cuts == cuts:
            return _finished(text, decode)
        partial, guess = partial or text, guess or max(_strings(call_arguments(value)), key=_wordiness, default="")
    reader = outline.root.reader
    for turn in turns[:_TURNS_ASKED]:
        cuts = decode.cuts
        value = turn.input(decode)
        if text := last_question(value) or _question_in(value):
            return _finished(partial if partial and decode.cuts > cuts else reader.quirks.plain_question(text), decode)
    return _finished(partial or guess, decode)


def output_text(outline: Outline, decode: Decoder) -> str:
    """The outermost agent's own answer. Failing that, the last model call's, or that of a tool that ended the run."""
    turn = outline.main_turns[-1] if outline.main_turns else None
    last = turn if turn is not None and turn.position > outline.agents[-1].position else outline.agents[-1]
    partial, unclear = "", None
    for agent in _agents_around(last):
        cuts = decode.cuts
        value = agent.reader.output(agent.step, decode)
        text = _narrowed(value, outline, decode) if isinstance(value, UntrimmedText) else _answer_in(value)
        text = text or _reply_kept_in(value, outline, decode)
        if text and decode.cuts == cuts:
            return _finished(text, decode)
        partial, unclear = partial or text, unclear or (None if listed(value) else value)
    cuts = decode.cuts
    text = _last_words(outline, turn, decode) if turn is not None else ""
    if partial and (not text or decode.cuts > cuts):
        text = partial
    return _finished(text or _first_named(unclear, _ANSWER_KEYS) or _as_text(unclear), decode)


def answer_at_end(text: str, outline: Outline, decode: Decoder) -> str:
    """The model's answer that `text` ends with. Later calls, as for a session's summary, are the framework's own."""
    text = text.rstrip()
    replies = (turn.reply(decode) for turn in reversed(outline.main_turns[-_TURNS_ASKED:]))
    answers = (reply.text for reply in replies if reply.text.strip() and not reply.calls)
    return next((answer for answer in answers if text.endswith(answer.strip())), "")


def _narrowed(text: UntrimmedText, outline: Outline, decode: Decoder) -> str:
    """Where it ends with no answer of the model's, a tool's result ended the run or a hook has changed the answer."""
    if answer := answer_at_end(text, outline, decode):
        return answer
    return "" if outline.main_turns and outline.main_turns[-1].reply(decode).calls else text


def _reply_kept_in(state: Any, outline: Outline, decode: Decoder) -> str:
    """A reply of this run that a state keeps as its answer. The last reply may be a grader's."""
    if not isinstance(state, dict):
        return ""
    kept = [text for key in _STATE_ANSWER_KEYS if isinstance(text := state.get(key), str) and text.strip()]
    replies = {turn.reply(decode).text.strip() for turn in outline.main_turns[-_TURNS_GRADED:]} if kept else ()
    return next((text for text in kept if text.strip() in replies), "")


def _last_words(outline: Outline, turn: Act, decode: Decoder) -> str:
    reader, reply = outline.root.reader, turn.reply(decode)
    if reply.calls:
        tools = ToolReader(outline, decode, whole=True)
        calls = [tools.call(tool) for tool in outline.tools_after(turn)]
        results = [text for call in calls if not call.error and (text := _as_text(call.result))]
        if results:
            return "\n".join(results) if reader.quirks.joins_results else results[-1]
    return reader.quirks.plain_answer(reply.text)


def _agents_around(act: Act) -> list[Act]:
    around = []
    current: Act | None = act
    while current is not None:
        if current.kind != "model":
            around.append(current)
        current = current.outer
    return around[::-1]


def _question_in(value: Any) -> str:
    """The user's message in a text, messages, a state or a function's arguments. "" where that would be a guess."""
    if value is None or isinstance(value, str):
        return value if value and not isinstance(value, UntrimmedText) else ""
    if not isinstance(value, dict) or "messages" in value or "kwargs" not in value:
        if text := last_question(value):
            return text
        if listed(value):
            return ""
    arguments = call_arguments(value)
    values = list(arguments) if isinstance(arguments, (list, tuple)) else [arguments]
    named = values.pop() if values and isinstance(values[-1], dict) and not listed(values[-1]) else {}
    if text := _first_named(named, _QUESTION_KEYS):
        return text
    for each in (*values, *(item for key, item in named.items() if "history" not in str(key).lower())):
        # A conversation that ends with the model's words is the history.
        newest = None if isinstance(each, str) else next(newest_first(each, "user"), None)
        if newest is not None and newest.role == "user" and newest.texts:
            return newest.text
    strings = list(_strings(values)) or [text for key, text in named.items() if _is_wording(key, text)]
    return strings[0] if len(strings) == 1 else ""


def _answer_in(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    for message in newest_first(value, "assistant"):
        if message.role != "assistant" or message.calls:
            break
        if message.texts:
            return message.text
    return _first_named(value, _ANSWER_KEYS) if isinstance(value, dict) and len(value) == 1 else ""


def _first_named(value: Any, keys: tuple[str, ...]) -> str:
    found = (value.get(key) for key in keys) if isinstance(value, dict) else ()
    return next((text for text in found if text and isinstance(text, str)), "")


def _is_wording(key: Any, value: Any) -> bool:
    return isinstance(value, str) and bool(value) and not str(key).lower().endswith("id")


def _wordiness(text: str) -> tuple[bool, int]:
    """An id has no spaces, however long it is."""
    return " " in text or not text.isascii(), len(text)


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict) and not listed(value):
        yield from (item for key, item in value.items() if _is_wording(key, item))
    elif isinstance(value, (list, tuple)):
        yield from (item for item in value if item and isinstance(item, str))


def _as_text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json_text(json_safe(value)) if value or value == 0 else ""


def _finished(text: str, decode: Decoder) -> str:
    return without_data_urls(decode.text(str(text)) or "")
