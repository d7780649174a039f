"""What a run did between the question and the answer, in order."""

from __future__ import annotations

from collections import defaultdict, deque
from typing import NamedTuple

from agent_capture.core.conversation import Turn
from agent_capture.core.event import ToolActivity
from agent_capture.core.record import CaptureRecord


class Step(NamedTuple):
    """Either a tool call, or a reply of the model that said something or failed."""

    call: ToolActivity | None = None
    turn: Turn | None = None


def steps_of(record: CaptureRecord) -> list[Step]:
    """Put each tool call after the reply that asked for it. Without a conversation there are only the calls."""
    turns = record.conversation.turns if record.conversation else ()
    waiting: defaultdict[str, deque[int]] = defaultdict(deque)
    for position, call in enumerate(record.tool_calls):
        waiting[call.name].append(position)
    steps = []
    shown_calls = 0
    for number, turn in enumerate(turns, 1):
        is_answer = number == len(turns) and turn.text == record.output_text
        if turn.error_type or (turn.text and not is_answer):
            steps.append(Step(turn=turn))
        for request in turn.tool_calls:
            if waiting[request.name]:
                # Calls keep their order, so those that no reply asked for come along.
                end = max(shown_calls, waiting[request.name].popleft() + 1)
                steps += map(Step, record.tool_calls[shown_calls:end])
                shown_calls = end
    return steps + list(map(Step, record.tool_calls[shown_calls:]))
