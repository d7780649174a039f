"""How a whole run ended."""

from __future__ import annotations

from collections.abc import Iterator

from agent_capture.assembly.call_tree import Act, Outline
from agent_capture.assembly.input_output import answer_at_end
from agent_capture.assembly.outcomes import error_type
from agent_capture.core.step import Step
from agent_capture.readers import registry
from agent_capture.readers.base import Ending, Reader, first
from agent_capture.readers.messages import newest_first
from agent_capture.readers.payloads import Decoder
from agent_capture.readers.quirks import UntrimmedText

_TOOL_FINISH_REASONS = ("tool_call", "tool_calls", "tool_use", "function_call")


def may_hide_ending(reader: Reader, root: Step) -> bool:
    """Whether a root that ended well may still be that of a failed run."""
    return root.raised is not None or not _is_trusted(reader, root)


def hidden_ending(outline: Outline, decode: Decoder) -> Ending:
    """The ending of a run whose root says nothing: that of the last work that the root was waiting for."""
    reader, root = outline.root.reader, outline.root.step
    trusted = _is_trusted(reader, root)
    raised = root.raised is not None and root.raised.__name__ not in registry.registered().exceptions
    ending: Ending = "completed"
    if raised and not (trusted and root.span.status.status_code.name == "OK"):
        ending = "failed"
    elif not trusted:
        last = _last_delegates(outline)
        last += outline.main_turns[-1:] if reader.quirks.hides_failure else ()
        # Frameworks close their own streams too.
        endings = (outline.stopped.get(act.step) for act in last if error_type(act.step) != "GeneratorExit")
        ending = next((each for each in endings if each in ("failed", "cancelled")), "completed")
        if ending == "completed" and reader.quirks.hides_failure and _was_left_mid_turn(outline, decode):
            return "cancelled"
    # An application that caught the error and answered anyway has completed its run.
    return "completed" if ending == "completed" or _has_answer(outline, decode) else ending


def _has_answer(outline: Outline, decode: Decoder) -> bool:
    reader = outline.root.reader
    output = reader.output(outline.root.step, decode)
    if reader.quirks.hides_failure:
        # Its output may be the error's text, or what was streamed until then.
        return isinstance(output, UntrimmedText) and bool(answer_at_end(output, outline, decode))
    return bool(output)


def _last_delegates(outline: Outline) -> list[Act]:
    """The root's last agent, and the workflows on the way to it."""
    last_under = {agent.outer: agent for agent in outline.agents}
    found: list[Act] = []
    act = last_under.get(outline.root)
    while act is not None:
        found.append(act)
        act = last_under.get(act) if act.kind == "workflow" else None
    if not outline.main_turns:
        return found
    # A team's leader that has asked its model again has got over a member's failure.
    turn = outline.main_turns[-1]
    return [act for act in found if act.outer is not turn.outer or act.position > turn.position]


def _was_left_mid_turn(outline: Outline, decode: Decoder) -> bool:
    """Whether the run ended, with no answer, before its model had finished."""
    reader, root = outline.root.reader, outline.root.step
    if not outline.main_turns:
        return False
    turn_reader, turn = outline.main_turns[-1].reader, outline.main_turns[-1].step
    ended = turn.span.end_time
    cut_off = ended is None or ended > (root.span.end_time or ended) or error_type(turn) == "GeneratorExit"
    return cut_off and not any(turn_reader.tokens(turn)) and not reader.output(root, decode)


def was_closed_after_answer(outline: Outline, decode: Decoder) -> bool:
    reader, root = outline.root.reader, outline.root.step
    if not reader.quirks.is_closed_early or error_type(root) != "GeneratorExit" or not outline.main_turns:
        return False
    turn = outline.main_turns[-1]
    return bool(finish_reason(turn, decode)) and not turn.reply(decode).calls and not outline.tools_after(turn)


def is_paused(outline: Outline, decode: Decoder) -> bool:
    """Whether a run that ended well is waiting for an approval."""
    last = outline.main_turns[-1] if outline.main_turns else None
    for step, ending in outline.stopped.items():
        if ending == "interrupted":
            # If the model was asked again, a tool's pause was settled within the run.
            act = outline.acts[step]
            inside_tool = act.kind == "tool" or act.branch is not None
            if not inside_tool or last is None or last.position < act.position:
                return True
    root = outline.root
    if last is None or not root.reader.quirks.pauses_before_tools:
        return False
    asked = len(last.reply(decode).calls) or finish_reason(last, decode) in _TOOL_FINISH_REASONS
    if asked <= len(outline.tools_after(last)):
        return False
    if not root.reader.quirks.outputs_paused_request:
        return True
    newest = next(newest_first(root.reader.output(root.step, decode), "assistant"), None)
    return newest is not None and bool(newest.calls)


def finish_reason(turn: Act, decode: Decoder) -> str | None:
    for reader, step in turn.views:
        reasons = decode(first(step.attributes, reader.finish_reason_keys))
        reason = reasons[0] if reasons and isinstance(reasons, (list, tuple)) else reasons
        if reason and isinstance(reason, str):
            return _plain_reason(reason)
    reason = turn.reply(decode).finish_reason
    return _plain_reason(reason) if isinstance(reason, str) else None


def culprits(outline: Outline) -> Iterator[Step]:
    """The spans that may say why the run stopped, outermost first. Errors that it got over are not among them."""
    yield outline.root.step
    last = (outline.main_turns or outline.agents)[-1]
    enclosing = _ancestors(last.step)
    for position, step in enumerate(outline.acts):
        if (position >= last.position or step in enclosing) and outline.stopped.get(step) == "failed":
            yield step


def _ancestors(step: Step) -> set[Step]:
    found = set()
    parent = step.parent
    while parent is not None:
        found.add(parent)
        parent = parent.parent
    return found


def _is_trusted(reader: Reader, root: Step) -> bool:
    """Only a real agent's span knows how its work went."""
    return not reader.quirks.hides_failure and reader.kind(root) == "agent" and reader.agent_name(root) != ""


def _plain_reason(reason: str) -> str:
    """Some write an enum's member, as `FinishReason.STOP`."""
    return reason.rpartition(".")[2].lower()
