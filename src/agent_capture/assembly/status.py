"""How a whole run ended, and why its model stopped."""

from __future__ import annotations

from collections.abc import Iterator

from agent_capture.assembly.call_tree import Call, CallTree, ReadStep
from agent_capture.assembly.errors import error_type, span_ending
from agent_capture.assembly.input_output import answer_at_end
from agent_capture.core.step import Run, Step
from agent_capture.readers.base import Ending, Reader, first, tokens_of, words
from agent_capture.readers.payloads import Decoder
from agent_capture.readers.quirks import UntrimmedText
from agent_capture.readers.registry import Registry

# The words of the GenAI conventions, with the providers' own.
_SPELLINGS = {
    "stop": "stop end_turn stop_sequence complete completed eos eos_token finished",
    "length": "length max_tokens max_output_tokens model_length model_context_window_exceeded token_limit",
    "tool_call": "tool_call tool_calls tool_use function_call",
    "content_filter": """
        content_filter content_filtered refusal safety guardrail_intervened recitation blocklist prohibited_content
        spii image_safety image_prohibited_content error_toxic
        """,
    "error": "error failed malformed_function_call unexpected_tool_call malformed_tool_use malformed_model_output",
}
_FINISH_REASONS = {spelling: reason for reason, spellings in _SPELLINGS.items() for spelling in words(spellings)}


def is_plainly_completed(run: Run, registry: Registry) -> bool:
    """Return whether the root alone shows that the run has not failed or been cancelled, as it does for most runs."""
    root = run.root
    if run.abandoned or root.raised is not None:
        return False
    reader = registry.reader_for(root)
    return span_ending(reader, root, registry) == "completed" and _knows_its_ending(reader, root)


def run_ending(tree: CallTree) -> str:
    """Return the run's status, short of a pause deep inside it."""
    if tree.run.abandoned:
        return "failed" if _has_fatal_error(tree) else "abandoned"
    ending = span_ending(tree.root.reader, tree.root.step, tree.registry)
    if ending == "completed":
        return _hidden_ending(tree)
    if ending == "cancelled" and _was_closed_after_answer(tree):
        return "completed"
    return ending


def is_paused(tree: CallTree) -> bool:
    """Return whether a run that ended well is waiting for an approval."""
    turn = tree.last_turn
    for step, ending in tree.stopped.items():
        if ending == "interrupted" and not _was_settled(tree.call_of[step], turn):
            return True
    if turn is None or not tree.quirks.pauses_before_tools:
        return False

    reply = turn.reply(tree.decode)
    if reply.asks_for_approval:
        return True
    requested = len(reply.calls)
    if reply.is_blank and finish_reason(tree, turn) == "tool_call":
        requested = 1  # Content is off, but the finish reason shows that a tool was requested.
    if requested <= len(tree.tools_after(turn)):
        return False
    return not tree.quirks.outputs_paused_request or bool(tree.newest_output().calls)


def failed_spans(tree: CallTree) -> Iterator[ReadStep]:
    """Yield the spans that may say why the run stopped, outermost first. Errors that it got over are not among them."""
    root = tree.root.spans[0]
    # All that a web server's span may know is its status code.
    is_root_last = tree.run.bare and not tree.root.step.span.events
    if not is_root_last:
        yield root
    last = tree.last_turn or tree.agents[-1]
    enclosing = set(last.step.ancestors())
    for position, step in enumerate(tree.steps):
        if tree.stopped.get(step) == "failed" and (position >= last.position or step in enclosing):
            yield tree.registry.reader_for(step), step
    if is_root_last:
        yield root


def last_finish_reason(tree: CallTree) -> str | None:
    """Return why the run's last model call stopped."""
    turn = tree.last_turn
    if turn is None:
        return finish_reason(tree, tree.agents[-1])
    reason = finish_reason(tree, turn)
    if reason is None and tree.quirks.outputs_finish_reason:
        newest = tree.newest_output()
        return _FINISH_REASONS.get(str(newest.finish_reason).lower())
    return reason


def finish_reason(tree: CallTree, turn: Call) -> str | None:
    """Return why the model stopped, in the words of the GenAI conventions. None if that is not known."""
    reason = _FINISH_REASONS.get(recorded_finish_reason(turn, tree.decode).replace("-", "_"))
    if reason in ("length", "content_filter") or turn.kind != "model":
        return reason
    if tree.stopped.get(turn.step) == "failed":
        return "error"
    # Gemini and the Responses API say "stop" after a request for a tool too, and some say nothing.
    if reason in ("stop", None) and turn.reply(tree.decode).calls:
        return "tool_call"
    return reason


def recorded_finish_reason(turn: Call, decode: Decoder) -> str:
    """Return why the model stopped, in its provider's word, or an empty text."""
    reason = None
    for reader, step in turn.spans:
        reason = decode(first(step.attributes, reader.finish_reason_keys))
        if reason and isinstance(reason, (list, tuple)):
            reason = reason[0]
        if reason:
            break
    if not reason and turn.kind == "model":
        reason = turn.reply(decode).finish_reason
    if not isinstance(reason, str):
        return ""
    # Some write an enum's member, as `FinishReason.STOP`.
    return reason.rpartition(".")[2].lower()


def _knows_its_ending(reader: Reader, root: Step) -> bool:
    """Return whether the root's own ending can be trusted. Only a real agent's span knows how its work went."""
    return not reader.quirks.hides_failure and reader.kind(root) == "agent" and reader.agent_name(root) != ""


def _has_fatal_error(tree: CallTree) -> bool:
    is_fatal = tree.quirks.is_fatal
    return is_fatal is not None and any(is_fatal(step) for step in tree.stopped if step.parent is tree.root.step)


def _hidden_ending(tree: CallTree) -> Ending:
    """Return the ending of a run whose root records nothing wrong."""
    reader, root = tree.root.reader, tree.root.step
    knows_its_ending = _knows_its_ending(reader, root)
    says_ok = knows_its_ending and root.span.status.status_code.name == "OK"
    has_raised = root.raised is not None and root.raised.__name__ not in tree.registry.exceptions
    ending: Ending = "completed"
    if has_raised and not says_ok:
        ending = "failed"
    elif not knows_its_ending:
        ending = _ending_of_last_work(tree)
        if ending == "completed" and tree.quirks.hides_failure and _was_left_mid_turn(tree):
            return "cancelled"
    # An application that caught the error and answered anyway has completed its run.
    if ending != "completed" and _has_answer(tree):
        return "completed"
    return ending


def _ending_of_last_work(tree: CallTree) -> Ending:
    """Return the failure or cancellation with which the run's last delegate or turn ended, or else `completed`."""
    last_work = _last_delegates(tree)
    if tree.quirks.hides_failure or tree.run.bare:
        last_work += tree.main_turns[-1:]
    for call in last_work:
        ending = tree.stopped.get(call.step)
        # Frameworks close their own streams too.
        if ending in ("failed", "cancelled") and not _was_closed(call):
            return ending
    return "completed"


def _last_delegates(tree: CallTree) -> list[Call]:
    """Return the root's last agent, and the workflows on the way to it."""
    last_under = {agent.outer: agent for agent in tree.agents}
    delegates: list[Call] = []
    call = last_under.get(tree.root)
    while call is not None:
        delegates.append(call)
        call = last_under.get(call) if call.kind == "workflow" else None
    turn = tree.last_turn
    if turn is None:
        return delegates
    # A team's leader that has asked its model again has got over a member's failure.
    return [call for call in delegates if call.outer is not turn.outer or call.position > turn.position]


def _has_answer(tree: CallTree) -> bool:
    output = tree.root.output(tree.decode)
    if tree.quirks.hides_failure:
        # Its output may be the error's text, or what was streamed until then.
        return isinstance(output, UntrimmedText) and bool(answer_at_end(output, tree))
    return bool(output)


def _was_left_mid_turn(tree: CallTree) -> bool:
    """Return whether the run ended, with no answer, before its model had finished."""
    turn = tree.last_turn
    if turn is None:
        return False
    ended = turn.step.span.end_time
    outlived_run = ended is None or ended > (tree.root.step.span.end_time or ended)
    if not outlived_run and not _was_closed(turn):
        return False
    return not any(tokens_of(turn.reader, turn.step)) and not tree.root.output(tree.decode)


def _was_closed_after_answer(tree: CallTree) -> bool:
    """Return whether the run was a stream that was closed only after its model had given the final answer."""
    turn = tree.last_turn
    if turn is None or not tree.quirks.is_closed_early or not _was_closed(tree.root):
        return False
    has_finished = bool(recorded_finish_reason(turn, tree.decode))
    return has_finished and not turn.reply(tree.decode).calls and not tree.tools_after(turn)


def _was_closed(call: Call) -> bool:
    """Return whether the call was a generator that its consumer has closed."""
    return error_type(call.reader, call.step) == "GeneratorExit"


def _was_settled(paused: Call, last_turn: Call | None) -> bool:
    """Return whether a tool's pause was settled within the run, which it was if the model was asked again."""
    is_in_tool = paused.kind == "tool" or paused.branch is not None
    return is_in_tool and last_turn is not None and last_turn.position >= paused.position
