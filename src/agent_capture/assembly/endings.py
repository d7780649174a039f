"""How a span, and a whole run, ended."""

from __future__ import annotations

from collections.abc import Iterator

from opentelemetry.trace import StatusCode

from agent_capture.assembly.outline import Act, Outline
from agent_capture.conventions import registry
from agent_capture.conventions.payloads import Decoder
from agent_capture.conventions.reader import Ending, Reader, as_name, first, first_text
from agent_capture.model.step import Step
from agent_capture.model.values import clean_text

_ERROR = StatusCode.ERROR
_TOOL_FINISH_REASONS = ("tool_call", "tool_calls", "tool_use", "function_call")


def step_ending(reader: Reader, step: Step) -> Ending:
    """What the span itself has recorded, and a cancellation or pause that passed through it."""
    span = step.span
    said = reader.ending(step)
    errored = said == "failed" or span.status.status_code is _ERROR or "error.type" in step.attributes
    if not errored and step.raised is None and not span.events:
        return said or "completed"
    meanings = registry.index.exceptions
    meant = meanings.get(error_type(step) or "")
    if errored:
        return meant or ("failed" if said != "cancelled" else said)
    return (step.raised and meanings.get(step.raised.__name__)) or said or meant or "completed"


def error_type(step: Step) -> str | None:
    """The class of the exception that ended the span, without its module."""
    names = (_recorded(step, "exception.type"), step.raised and step.raised.__name__, step.attributes.get("error.type"))
    for name in names:
        # Some write `<class 'module.Name'>`.
        bare = as_name(str(name or "").removeprefix("<class '").removesuffix("'>").rpartition(".")[2])
        if bare and bare != "_OTHER":
            return bare
    return None


def exception_message(step: Step) -> str:
    return clean_text(_recorded(step, "exception.message"))


def error_message(step: Step) -> str:
    return exception_message(step) or clean_text(step.span.status.description or "")


def may_hide_ending(reader: Reader, root: Step) -> bool:
    """Whether a root that ended well may still be that of a failed run."""
    return root.raised is not None or reader.hides_failure or not _is_agent(reader, root)


def hidden_ending(outline: Outline, decode: Decoder) -> Ending:
    """The ending of a run whose root says nothing: that of the last work that the root was waiting for."""
    [(reader, root)] = outline.root.views
    trusted = _is_agent(reader, root) and not reader.hides_failure
    raised = root.raised is not None and root.raised.__name__ not in registry.index.exceptions
    ending: Ending = "completed"
    if raised and not (trusted and root.span.status.status_code is StatusCode.OK):
        ending = "failed"
    elif not trusted:
        last = [agent for agent in outline.agents if agent.outer is outline.root][-1:]
        last += outline.main_turns[-1:] if reader.hides_failure else ()
        # Frameworks close their own streams too.
        endings = (step_ending(*act.views[0]) for act in last if error_type(act.views[0][1]) != "GeneratorExit")
        ending = next((each for each in endings if each in ("failed", "cancelled")), "completed")
        if ending == "completed" and reader.hides_failure and _was_left_mid_turn(outline, decode):
            return "cancelled"
    # An application that caught the error and answered anyway has completed its run.
    if ending != "completed" and not reader.hides_failure and reader.output(root, decode):
        return "completed"
    return ending


def _was_left_mid_turn(outline: Outline, decode: Decoder) -> bool:
    """Whether the run ended, with no answer, before its model had finished."""
    [(reader, root)] = outline.root.views
    if not outline.main_turns:
        return False
    turn_reader, turn = outline.main_turns[-1].views[0]
    ended = turn.span.end_time
    cut_off = ended is None or ended > (root.span.end_time or ended) or error_type(turn) == "GeneratorExit"
    return cut_off and not any(turn_reader.tokens(turn)) and not reader.output(root, decode)


def was_closed_after_answer(outline: Outline, decode: Decoder) -> bool:
    [(reader, root)] = outline.root.views
    if not reader.is_closed_early or error_type(root) != "GeneratorExit" or not outline.main_turns:
        return False
    turn = outline.main_turns[-1]
    return bool(finish_reason(turn, decode)) and not turn.reply(decode).calls and not outline.tools_after(turn)


def is_paused(outline: Outline, decode: Decoder) -> bool:
    """Whether a run that ended well is waiting for an approval."""
    last = outline.main_turns[-1] if outline.main_turns else None
    for reader, step, act in outline.views[1:]:
        if step_ending(reader, step) == "interrupted":
            # If the model was asked again, a tool's pause was settled within the run.
            inside_tool = act.kind == "tool" or act.branch is not None
            if not inside_tool or last is None or last.position < act.position:
                return True
    [(reader, root)] = outline.root.views
    if last is None or not reader.pauses_before_tools:
        return False
    asked = len(last.reply(decode).calls) or finish_reason(last, decode) in _TOOL_FINISH_REASONS
    return asked > len(outline.tools_after(last)) and reader.confirms_pause(root, decode)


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
    yield outline.root.views[0][1]
    start = (outline.main_turns or outline.agents)[-1].position
    enclosing = _ancestors(outline.views[start][1])
    for position, (reader, step, _) in enumerate(outline.views[1:], 1):
        if (position >= start or step in enclosing) and step_ending(reader, step) == "failed":
            yield step


def _ancestors(step: Step) -> set[Step]:
    found = set()
    parent = step.parent
    while parent is not None:
        found.add(parent)
        parent = parent.parent
    return found


def _is_agent(reader: Reader, step: Step) -> bool:
    return reader.kind(step) == "agent" and bool(reader.agent_name(step))


def _plain_reason(reason: str) -> str:
    """Some write an enum's member, as `FinishReason.STOP`."""
    return reason.rpartition(".")[2].lower()


def _recorded(step: Step, key: str) -> str:
    for event in reversed(step.span.events):
        if event.name == "exception":
            return first_text(event.attributes or {}, (key,))
    return ""
