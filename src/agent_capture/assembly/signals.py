"""The faults of a run that need no exception. They are read from its structure, and never from its words."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import msgspec

from agent_capture.assembly.call_tree import CallTree
from agent_capture.assembly.input_output import input_text, output_text
from agent_capture.assembly.tools import ToolCalls
from agent_capture.core.event import ToolActivity
from agent_capture.readers.payloads import HIDDEN

LOOP_LENGTH = 3
# Values that differed look the same once they are hidden. The last mark is Logfire's.
_HIDDEN_MARKS = [mark.encode() for mark in (*HIDDEN, "[Scrubbed due to ")]


def has_tool_loop(tools: ToolCalls, outline: Sequence[ToolActivity]) -> bool:
    """Return whether one tool was called three times with the same known arguments."""
    uses = Counter(activity.name for activity in outline)
    repeats: Counter[tuple[str, bytes]] = Counter()
    for call, activity in zip(tools.calls, outline, strict=True):
        if uses[activity.name] < LOOP_LENGTH:
            continue
        arguments = tools.known_arguments(call)
        encoded = msgspec.json.encode(arguments, order="sorted")
        if arguments is not None and not any(mark in encoded for mark in _HIDDEN_MARKS):
            repeats[activity.name, encoded] += 1
    return any(count >= LOOP_LENGTH for count in repeats.values())


def is_refused(tree: CallTree) -> bool:
    """Return whether the provider has marked the last reply as a refusal."""
    turn = tree.last_turn
    if turn is None:
        return False
    reply = turn.reply(tree.decode)
    if not reply.is_blank:
        return reply.is_refusal
    # Some record a refusal as an empty reply, and only the agent's own output has the mark.
    return tree.newest_output().is_refusal


def has_empty_answer(tree: CallTree, tools: ToolCalls) -> bool:
    """Return whether a completed run is whole and has content, and yet has no answer of any kind."""
    turn = tree.last_turn
    if turn is not None:
        reply = turn.reply(tree.decode)
        # A last request for a tool is how many frameworks get structured output.
        if reply.calls or reply.has_other_content or not all(map(str.isspace, reply.texts)):
            return False
    if output_text(tree, tools).strip() or not input_text(tree):
        return False
    return not tree.run.truncated and not tree.decode.cuts and _are_outputs_recorded(tree)


def _are_outputs_recorded(tree: CallTree) -> bool:
    """Return whether an answer would have been recorded, had there been one.

    Some instrumentations can record inputs alone, or hide a reply's text. A stream may outlive its run.
    """
    last = tree.last_turn or tree.root
    ended = last.step.span.end_time
    outlived_run = ended is None or ended > tree.run.end_time
    if outlived_run or any(value in HIDDEN for value in last.step.attributes.values()):
        return False
    if not tree.main_turns:
        return True
    calls = (*tree.main_turns, *tree.agents)
    return any(reader.output(step, tree.decode) is not None for call in calls for reader, step in call.spans)
