"""A run's tool calls. What their spans lack is taken from the model's messages, as are the calls that have no span."""

from __future__ import annotations

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from agent_capture.assembly.call_tree import MAX_PARALLEL_CALLS, Call, CallTree
from agent_capture.assembly.errors import error_message, error_type, exception_message
from agent_capture.assembly.metadata import sub_agent_name
from agent_capture.assembly.pairing import ToolMessages, UntracedCall, pair, recorded_arguments
from agent_capture.assembly.results import ERROR_FINDER, provider_call_failed, unwrapped, without_media
from agent_capture.core.event import ToolActivity
from agent_capture.core.json_values import clean_text
from agent_capture.core.names import as_name
from agent_capture.readers.base import UNNAMED_TOOL
from agent_capture.readers.payloads import HIDDEN, Decoder

AnyCall = Call | UntracedCall


class ToolCalls:
    """The tool calls of one run, in the order in which they started."""

    def __init__(self, tree: CallTree, has_completed: bool) -> None:
        self._tree = tree
        self._has_completed = has_completed
        self._messages = ToolMessages(tree)
        traced = self._in_start_order(tree.tools)
        if tree.stopped:
            traced = list(self._without_replays(traced))
        self.calls: list[AnyCall] = [*traced, *self._messages.untraced_calls(), *self._provider_calls()]
        if len(self.calls) > len(traced):
            self.calls.sort(key=_start_time)

    def has_failed(self, call: AnyCall) -> bool:
        """Return whether a call has failed. Its result is parsed only if it may hold an error flag."""
        if isinstance(call, UntracedCall):
            failed, _ = self._untraced_outcome(call, ERROR_FINDER)
        else:
            failed, _ = self._traced_outcome(call, ERROR_FINDER)
        return failed

    def outline(self, call: AnyCall, failed: bool) -> ToolActivity:
        """Return a call without its content."""
        if isinstance(call, UntracedCall):
            name = as_name(call.request.name) if self._is_real_tool(call) else ""
            return _outlined(name or UNNAMED_TOOL, failed, sub_agent_name(self._tree, call.turn), None)
        name = "" if self._is_made_up(call, failed) else call.reader.tool_name(call.step)
        raised = self._error_type(call) if failed else None
        return _outlined(name or UNNAMED_TOOL, failed, sub_agent_name(self._tree, call), raised)

    def whole(self, call: AnyCall) -> ToolActivity:
        """Return a call with its arguments and its result."""
        tree = self._tree
        if isinstance(call, UntracedCall):
            failed, result = self._untraced_outcome(call, tree.decode)
            name, agent, raised = as_name(call.request.name), sub_agent_name(tree, call.turn), None
        else:
            failed, result = self._traced_outcome(call, tree.decode)
            name, agent = call.reader.tool_name(call.step), sub_agent_name(tree, call)
            raised = self._error_type(call) if failed else None
            if self._is_made_up(call, failed):
                # Such a name is content, but one that is spelt like a name tells a rule what went wrong.
                name = as_name(name)
        name = clean_text(name or UNNAMED_TOOL)
        return ToolActivity(name, self.arguments(call), without_media(result), failed, agent, raised)

    def arguments(self, call: AnyCall) -> Any:
        """Return a call's arguments, as the model sent them where that is known."""
        decode = self._tree.decode
        if isinstance(call, UntracedCall):
            return decode.value(call.request.value)
        are_as_sent, recorded = recorded_arguments(call, self._tree)
        # Without an id, a request could be told from the others only by these same arguments.
        is_final = are_as_sent or (isinstance(recorded, dict) and not call.call_id())
        # Some write an empty object in place of arguments that are hidden.
        if is_final and recorded != {}:
            return recorded
        request = self._messages.request_of(call)
        sent = decode.value(request.value) if request else None
        return recorded if sent is None else sent

    def known_arguments(self, call: AnyCall) -> Any:
        """Return a call's arguments, or None if they were not recorded whole."""
        decode = self._tree.decode
        cuts = decode.cuts
        arguments = self.arguments(call)
        return arguments if decode.cuts == cuts else None

    def by_turn(self) -> dict[Call | None, list[AnyCall]]:
        """Return the calls that the application ran, under the turn that came before each."""
        calls: dict[Call | None, list[AnyCall]] = {}
        for call in self.calls:
            if not isinstance(call, UntracedCall):
                calls.setdefault(self._tree.turn_before(call), []).append(call)
            elif not call.is_run_by_provider:
                calls.setdefault(call.turn, []).append(call)
        return calls

    def _in_start_order(self, tools: list[Call]) -> list[Call]:
        """Return calls in the order of their spans' times. Some spans are made only later, with the true times."""
        times = {tool: _start_time(tool) for tool in tools}
        # JavaScript's clock ticks in milliseconds, so parallel calls often start together.
        if len(set(times.values())) < len(tools):
            return sorted(tools, key=lambda tool: (times[tool], self._place_in_reply(tool)))
        return sorted(tools, key=times.__getitem__)

    def _place_in_reply(self, tool: Call) -> int:
        """Return how many calls the model asked for before this one in the same reply, or 0 if that is not known."""
        turn, request = self._tree.turn_before(tool), self._messages.request_of(tool)
        requests = turn.reply(self._tree.decode).calls[:MAX_PARALLEL_CALLS] if turn else []
        return requests.index(request) if request in requests else 0

    def _traced_outcome(self, call: Call, decode: Decoder) -> tuple[bool, Any]:
        """Return whether a call has failed, and its result. That of a call that raised is the error's text."""
        stopped = self._tree.stopped
        if not stopped:
            return self._recorded_outcome(call, decode)
        if any(stopped.get(step) == "interrupted" for _, step in call.spans):
            return False, None
        failed_span = self._tree.failed_span(call)
        is_flagged, result = self._recorded_outcome(call, decode)
        if failed_span is None:
            return is_flagged or self._cancellation_of(call) is not None, result
        _, step = failed_span
        message = exception_message(step)
        if message:
            return True, message
        if is_flagged and result:
            return True, result
        return True, error_message(step) or result

    def _error_type(self, call: Call) -> str | None:
        return self._tree.error_type(call) or self._cancellation_of(call)

    def _cancellation_of(self, call: Call) -> str | None:
        """Return the exception that cancelled a call in a run that went on, as a time-out around the tool does."""
        if not self._has_completed:
            return None
        for reader, step in call.spans:
            if self._tree.stopped.get(step) == "cancelled":
                name = error_type(reader, step)
                # A tool that streams is closed by whoever has read enough.
                if name not in (None, "GeneratorExit"):
                    return name
        return None

    def _recorded_outcome(self, call: Call, decode: Decoder) -> tuple[bool, Any]:
        """Return whether a call's result has an error flag, and the result: from its spans, or else the messages."""
        for reader, step in call.spans:
            result = reader.result(step, decode)
            if result is not None:
                return unwrapped(result, reader, decode)
        response = self._messages.result_of(call)
        if response is None:
            return False, None
        is_flagged, result = unwrapped(decode.value(response.value), call.reader, decode)
        return is_flagged or response.failed, result

    def _untraced_outcome(self, call: UntracedCall, decode: Decoder) -> tuple[bool, Any]:
        """Return whether a call that has no span has failed, and its result. A tool that was not offered has failed."""
        if call.result is None:
            return False, None
        is_flagged, result = unwrapped(decode.value(call.result.value), self._tree.root.reader, decode)
        if call.is_run_by_provider:
            is_flagged = is_flagged or provider_call_failed(call.result.value)
        elif _was_offered(call.request.name, call.turn) is False:
            is_flagged = True
        return is_flagged or call.result.failed, result

    def _provider_calls(self) -> Iterator[UntracedCall]:
        """Yield the calls that the provider has run, but for those to which an instrumentation gave a span."""
        traced_ids = None
        for turn in self._tree.turns:
            reply = turn.reply(self._tree.decode)
            if not reply.provider_calls:
                continue
            if traced_ids is None:
                traced_ids = {tool.call_id() for tool in self._tree.tools} - {""}
            for request, result in pair(reply.provider_calls, reply.results).items():
                if request.id not in traced_ids:
                    yield UntracedCall(turn, request, result, turn, is_run_by_provider=True)

    def _is_made_up(self, call: Call, failed: bool) -> bool:
        """Return whether the telemetry says that there is no such tool, or the model asked for one not on offer."""
        if call.reader.traces_unknown_tools and call.reader.is_unknown_tool(call.step, failed):
            return True
        turn = self._tree.turn_before(call) if failed else None
        if turn is None:
            return False
        name = call.reader.tool_name(call.step)
        if _was_offered(name, turn) is not False:
            return False
        return any(request.name == name for request in turn.reply(self._tree.decode).calls)

    def _is_real_tool(self, call: UntracedCall) -> bool:
        """Return whether the tool exists. Only then may its name, which the model wrote, go into every record."""
        if call.is_run_by_provider:
            return True
        was_offered = _was_offered(call.request.name, call.turn)
        if was_offered is not None:
            return was_offered
        # Where all real calls are traced, the usual reason for a missing span is that there is no such tool.
        if self._tree.quirks.traces_tools:
            tools = self._tree.tools[:MAX_PARALLEL_CALLS]
            return any(tool.reader.tool_name(tool.step) == call.request.name for tool in tools)
        return True

    def _without_replays(self, tools: list[Call]) -> Iterator[Call]:
        """Yield the calls, but for one that paused and was run again with no new request: the two are one call."""
        for place, tool in enumerate(tools, 1):
            is_paused = self._tree.stopped.get(tool.step) == "interrupted"
            later_tools = tools[place : place + MAX_PARALLEL_CALLS] if is_paused else ()
            if not any(self._is_replay(later, tool) for later in later_tools):
                yield tool

    def _is_replay(self, later: Call, paused: Call) -> bool:
        """Return whether `later` repeats the paused call, after it and with no turn between them."""
        ended = paused.step.span.end_time
        if ended is None or ended > _start_time(later) or later.branch is not paused.branch:
            return False
        if self._tree.turn_before(later) is not self._tree.turn_before(paused):
            return False
        return self._signature(later) == self._signature(paused)

    def _signature(self, tool: Call) -> tuple[str, str, Any]:
        return tool.reader.tool_name(tool.step), tool.call_id(), recorded_arguments(tool, self._tree)


def _was_offered(name: str, turn: Call) -> bool | None:
    """Return whether the tool is among those that the model was offered, or None if they are not listed in full."""
    definitions = [
        (str(value), step.length_limit)
        for reader, step in turn.spans
        for key, value in step.attributes.items()
        if key.startswith(reader.definition_prefixes) and value and value not in HIDDEN
    ]
    if any(name in text or json.dumps(name) in text for text, _ in definitions):
        return True
    is_whole = bool(definitions) and all(len(text) != length_limit for text, length_limit in definitions)
    return False if is_whole else None


def _start_time(call: AnyCall) -> int:
    timed = call.after if isinstance(call, UntracedCall) else call
    return timed.step.span.start_time or 0


# A frozen dataclass takes 1.5 µs to make, and an agent has few tools.
@lru_cache(maxsize=512)
def _outlined(name: str, error: bool, agent: str | None, raised: str | None) -> ToolActivity:
    return ToolActivity(clean_text(name), None, None, error, agent, raised)
