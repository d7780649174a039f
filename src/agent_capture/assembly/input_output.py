"""The new user message and the final answer of a run."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from agent_capture.assembly.call_tree import Call, CallTree
from agent_capture.assembly.tools import ToolCalls
from agent_capture.core.json_values import as_text
from agent_capture.readers.base import first_text, words
from agent_capture.readers.messages import last_question, listed, newest_first
from agent_capture.readers.parts import without_data_urls
from agent_capture.readers.payloads import Decoder, call_arguments, from_repr
from agent_capture.readers.quirks import UntrimmedText

_QUESTION_KEYS = words(
    """
    input user_input user_message user_query user_question user_prompt user_msg message msg question query prompt task
    text request
    """
)
_ANSWER_KEYS = words("output final_output answer final_answer response result reply content text message")
_STATE_ANSWER_KEYS = words("final_answer final_output final_response answer response output generation")
# How many turns at either end of a run are searched for its question or its answer.
_TURNS_SEARCHED = 3
# How many turns may follow an answer, as when a graph grades it.
_TURNS_AFTER_ANSWER = 8
# How a printed message, a list of them or a state with one begins.
_MESSAGE_REPR = re.compile(r"[\[({]+(?:'|\w+\()|(?:\w+\()?\w+=\S")
# How an object without a repr of its own is printed, alone or in a list.
_OPAQUE_REPR = re.compile(r"[\[(]?<[\w.]+ object at 0x\w+>[,\])]*(?:$| <)")


def input_text(tree: CallTree) -> str:
    """Return the user's new message. Agents know it best. Failing that, it is the last one of the first model call."""
    decode = tree.decode
    # Of a history that was cut short, the last message left is not the new one.
    from_cut_payload = ""
    guess = ""
    for agent in _opening_agents(tree):
        cuts = decode.cuts
        value = _without_repr(agent.input(decode))
        if isinstance(value, str) and _OPAQUE_REPR.match(value):
            continue
        question = _question_in(value)
        if question and decode.cuts == cuts:
            return _cleaned(question, decode)
        from_cut_payload = from_cut_payload or question
        guess = guess or _wordiest_argument(value)

    for turn in tree.main_turns[:_TURNS_SEARCHED]:
        cuts = decode.cuts
        value = tree.input_of(turn)
        prompt = last_question(value) or _question_in(value)
        if not prompt:
            continue
        if from_cut_payload and decode.cuts > cuts:
            break
        return _cleaned(tree.quirks.plain_question(prompt), decode)
    return _cleaned(from_cut_payload or guess, decode)


def output_text(tree: CallTree, tools: ToolCalls) -> str:
    """Return the outermost agent's own answer. Failing that, the last model call's, or that of a tool after it."""
    decode = tree.decode
    from_cut_payload = ""
    # An output in which no answer can be made out, such as a graph's state or a structured result.
    other_output = None
    for agent in _closing_agents(tree):
        cuts = decode.cuts
        value = _without_repr(agent.reader.output(agent.step, decode))
        answer = _agents_answer(value, tree)
        if answer and decode.cuts == cuts:
            return _cleaned(answer, decode)
        from_cut_payload = from_cut_payload or answer
        if not other_output and not listed(value):
            other_output = value

    turn = tree.last_turn
    if turn is not None:
        answer = _answer_of_turn(turn, tree, tools)
        are_both_cut = from_cut_payload and turn.reply_is_cut
        if answer and not are_both_cut:
            return _cleaned(answer, decode)
    answer = from_cut_payload or _first_named(other_output, _ANSWER_KEYS) or _text_of(other_output)
    return _cleaned(answer, decode)


def answer_at_end(text: str, tree: CallTree) -> str:
    """Return the model's answer that `text` ends with. Later calls, as for a session's summary, are the framework's."""
    text = text.rstrip()
    for turn in reversed(tree.main_turns[-_TURNS_SEARCHED:]):
        reply = turn.reply(tree.decode)
        answer = reply.text.strip()
        if answer and not reply.calls and text.endswith(answer):
            return reply.text
    return ""


def _opening_agents(tree: CallTree) -> list[Call]:
    """Return the agents and workflows that started before the first model call."""
    if not tree.main_turns:
        return tree.agents
    return [agent for agent in tree.agents if agent.position <= tree.main_turns[0].position]


def _closing_agents(tree: CallTree) -> list[Call]:
    """Return the agents and workflows around the run's last work, outermost first."""
    last = tree.agents[-1]
    turn = tree.last_turn
    if turn is not None and turn.position > last.position:
        last = turn
    return [call for call in (last, *last.enclosing()) if call.kind != "model"][::-1]


def _without_repr(value: Any) -> Any:
    """Return the messages in a text that is their Python repr. Any other value is returned as it is."""
    if not isinstance(value, str) or not _MESSAGE_REPR.match(value):
        return value
    parsed = from_repr(value)
    if any(isinstance(raw, (dict, list)) for raw in listed(parsed)):
        return parsed
    # A repr that is too long to read, or was cut, is no answer either. The model's own messages have the same.
    if parsed is None and "Message(content=" in value[:128]:
        return None
    return value


def _question_in(value: Any) -> str:
    """Return the user's message in a text, messages, a state or arguments. Empty where that would be a guess."""
    if value is None or isinstance(value, UntrimmedText):
        return ""
    if isinstance(value, str):
        return value
    is_arguments = isinstance(value, dict) and "kwargs" in value and "messages" not in value
    if not is_arguments and listed(value):
        return last_question(value)
    return _question_among(call_arguments(value))


def _question_among(arguments: Any) -> str:
    """Return the user's message among a function's arguments, or among the fields of a state."""
    positional, named = _split_arguments(arguments)
    question = first_text(named, _QUESTION_KEYS)
    if question:
        return question

    not_history = [value for key, value in named.items() if "history" not in str(key).lower()]
    for value in (*positional, *not_history):
        if isinstance(value, str):
            continue
        # A conversation that ends with the model's words is the history.
        newest = next(newest_first(value, "user"), None)
        if newest is not None and newest.role == "user" and newest.texts:
            return newest.text

    texts = list(_texts_in(positional))
    if not texts:
        texts = [text for key, text in named.items() if _is_wording(key, text)]
    return texts[0] if len(texts) == 1 else ""


def _split_arguments(arguments: Any) -> tuple[list[Any], dict[Any, Any]]:
    """Return the positional arguments and the named ones, which are a last dict that holds no messages."""
    positional = list(arguments) if isinstance(arguments, (list, tuple)) else [arguments]
    if positional and isinstance(positional[-1], dict) and not listed(positional[-1]):
        return positional[:-1], positional[-1]
    return positional, {}


def _wordiest_argument(value: Any) -> str:
    """Return the longest argument that reads like prose, or else the longest. An id has no spaces, however long."""
    texts = _texts_in(call_arguments(value))
    return max(texts, key=lambda text: (" " in text or not text.isascii(), len(text)), default="")


def _texts_in(value: Any) -> Iterator[str]:
    """Yield a text itself, or the texts directly in a list or a dict, but for a dict's ids."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict) and not listed(value):
        yield from (item for key, item in value.items() if _is_wording(key, item))
    elif isinstance(value, (list, tuple)):
        yield from (item for item in value if item and isinstance(item, str))


def _is_wording(key: Any, value: Any) -> bool:
    """Return whether a field holds a text that is not an id."""
    return isinstance(value, str) and bool(value) and not str(key).lower().endswith("id")


def _agents_answer(output: Any, tree: CallTree) -> str:
    """Return the answer in an agent's output, or an empty text if none is plain to see."""
    if isinstance(output, UntrimmedText):
        return _trimmed(output, tree)
    if output is None or isinstance(output, str):
        return output or ""
    for message in newest_first(output, "assistant"):
        if message.role != "assistant" or message.calls:
            break
        if message.texts:
            return "" if _is_earlier_answer(message.text, tree) else message.text
    if not isinstance(output, dict):
        return ""
    only_field = first_text(output, _ANSWER_KEYS) if len(output) == 1 else ""
    return only_field or _reply_kept_in(output, tree)


def _is_earlier_answer(text: str, tree: CallTree) -> bool:
    """Return whether `text` is an answer from the history, and the run's own reply was empty.

    Some frameworks leave an empty reply out of an agent's messages, which then end with such an answer.
    """
    turn = tree.last_turn
    if turn is None or not turn.reply(tree.decode).is_blank:
        return False
    history = newest_first(tree.input_of(tree.main_turns[0]), "user")
    return any(message.role == "assistant" and message.text == text for message in history)


def _trimmed(text: UntrimmedText, tree: CallTree) -> str:
    """Return the answer in an agent's untrimmed output, or an empty text if a tool's result ended the run."""
    answer = answer_at_end(text, tree)
    if answer:
        return answer
    turn = tree.last_turn
    if turn is not None and turn.reply(tree.decode).calls:
        return ""
    return text  # A hook has changed the model's answer.


def _reply_kept_in(state: dict[str, Any], tree: CallTree) -> str:
    """Return a reply of this run that a state keeps as its answer. The last reply may be a grader's."""
    kept = [first_text(state, (key,)) for key in _STATE_ANSWER_KEYS]
    if not any(kept):
        return ""
    replies = {turn.reply(tree.decode).text.strip() for turn in tree.main_turns[-_TURNS_AFTER_ANSWER:]}
    return next((text for text in kept if text.strip() and text.strip() in replies), "")


def _answer_of_turn(turn: Call, tree: CallTree, tools: ToolCalls) -> str:
    """Return the last turn's reply, or the result of the tools that it asked for, which then ended the run."""
    reply = turn.reply(tree.decode)
    if reply.calls:
        calls = [tools.whole(tool) for tool in tree.tools_after(turn)]
        texts = (_text_of(call.result) for call in calls if not call.error)
        results = [text for text in texts if text]
        if results:
            return "\n".join(results) if tree.quirks.joins_results else results[-1]
    return tree.quirks.plain_answer(reply.text)


def _first_named(value: Any, keys: tuple[str, ...]) -> str:
    return first_text(value, keys) if isinstance(value, dict) else ""


def _text_of(value: Any) -> str:
    """Return a value as an answer's text. An empty object or list is no answer, but a zero is."""
    return as_text(value) if value or value == 0 else ""


def _cleaned(text: str, decode: Decoder) -> str:
    return without_data_urls(decode.text(str(text)) or "")
