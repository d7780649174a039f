"""Pairing tool calls with their requests and results in the model's messages."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, takewhile
from typing import Any, NamedTuple

from agent_capture.assembly.call_tree import MAX_PARALLEL_CALLS, Call, CallTree
from agent_capture.readers.messages import last_question, listed, newest_first
from agent_capture.readers.parts import ToolPart

# How many turns before or after a call are searched for its request or its result.
_REACH = 8


class UntracedCall(NamedTuple):
    """A tool call that only the model's messages show."""

    turn: Call
    request: ToolPart
    result: ToolPart | None
    after: Call
    """The turn, or the traced call that was requested before this one."""
    is_run_by_provider: bool = False


class _Parts:
    """One turn's tool requests, or its results, indexed so that a call finds its own in constant time."""

    def __init__(self, parts: Sequence[ToolPart]) -> None:
        self.parts = parts
        self.by_id: defaultdict[str, list[ToolPart]] = defaultdict(list)
        # By the tool's name, in order.
        self._unclaimed: defaultdict[str, dict[ToolPart, None]] = defaultdict(dict)
        for part in parts:
            self.by_id[part.id].append(part)
            self._unclaimed[part.name][part] = None

    def claim(self, call_id: str, name: str, fits: Callable[[ToolPart], bool] = bool) -> ToolPart | None:
        """Return the part with this id, or else an unclaimed one for this tool. Of several, the first that `fits`."""
        candidates = self._with_id(call_id, name) or self._without_id(call_id, name)
        claimed = next(filter(fits, candidates), None)
        # With more candidates than were looked at, the first would be a guess.
        if claimed is None and 0 < len(candidates) < MAX_PARALLEL_CALLS:
            claimed = candidates[0]
        if claimed is not None:
            self._unclaimed[claimed.name].pop(claimed, None)
        return claimed

    def _with_id(self, call_id: str, name: str) -> list[ToolPart]:
        """Return the parts that a call with this id may claim."""
        same_id = self.by_id[call_id] if call_id else []
        # A call that is tried again keeps its id.
        if len(same_id) < 2:
            return same_id
        # Some servers give all parallel calls one id.
        of_this_tool = [part for part in self._next_unclaimed(name) if part.id == call_id]
        if of_this_tool:
            return of_this_tool
        return [part for part in same_id[:MAX_PARALLEL_CALLS] if part in self._unclaimed[part.name]]

    def _without_id(self, call_id: str, name: str) -> list[ToolPart]:
        """Return the unclaimed parts for this tool, where the call or the part has no id to compare."""
        return [part for part in self._next_unclaimed(name) if not (call_id and part.id)]

    def _next_unclaimed(self, name: str) -> Iterator[ToolPart]:
        """Return the first unclaimed parts for this tool, or else those that name no tool, as many results do."""
        return islice(self._unclaimed[name] or self._unclaimed[""], MAX_PARALLEL_CALLS)


def pair(requests: Sequence[ToolPart], results: Sequence[ToolPart]) -> dict[ToolPart, ToolPart | None]:
    """Return each request's result. Where ids are empty or repeated, they are paired in order."""
    parts = _Parts(results)
    return {request: parts.claim(request.id, request.name) for request in requests}


class ToolMessages:
    """What a run's model calls say of its tool calls. A payload is parsed when it is first needed."""

    def __init__(self, tree: CallTree) -> None:
        self._tree = tree
        self._decode = tree.decode
        self._request_of: dict[Call, ToolPart | None] = {}
        self._result_of: dict[Call, ToolPart | None] = {}
        self._requests: dict[Call, _Parts] = {}
        self._results: dict[Call, _Parts] = {}
        self._pairs: dict[tuple[Call, Call], dict[ToolPart, ToolPart | None]] = {}

    def request_of(self, tool: Call) -> ToolPart | None:
        """Return the model's request for a traced call."""
        if tool not in self._request_of:
            self._request_of[tool] = self._find_request(tool)
        return self._request_of[tool]

    def result_of(self, tool: Call) -> ToolPart | None:
        """Return what the model was told of a traced call's result."""
        if tool not in self._result_of:
            self._result_of[tool] = self._find_result(tool)
        return self._result_of[tool]

    def untraced_calls(self) -> list[UntracedCall]:
        """Return the calls that the application ran, but that have no span in this run."""
        traced: dict[Call | None, list[Call]] = {}
        for tool in self._tree.tools:
            traced.setdefault(tool.branch, []).append(tool)
        untraced: list[UntracedCall] = []
        for branch, turns in self._tree.turns_of_branch.items():
            if len(turns) < 2:
                continue
            # A call before the first turn was not asked for in this run.
            tools = [tool for tool in traced.get(branch, ()) if tool.position > turns[0].position]
            requested = 0
            for turn in turns:
                requested += len(turn.reply(self._decode).calls)
            # Names and ids may differ between a request and its span, so only a shortfall shows that one is missing.
            if requested > len(tools) or not traced:
                untraced += self._untraced_in(turns, tools)
        return untraced

    def _untraced_in(self, turns: list[Call], tools: list[Call]) -> Iterator[UntracedCall]:
        """Yield the requests in one branch's turns for which none of `tools` is the span."""
        tool_of = {self.request_of(tool): tool for tool in tools}
        # A span that fits no request is still taken for one of the turn before it.
        unmatched = Counter(self._tree.turn_before(tool) for tool in tools if self.request_of(tool) is None)
        # Where tools are traced, only a result shows that a request without a span was run.
        needs_result = bool(self._tree.tools) or self._tree.quirks.traces_tools
        for place, turn in enumerate(turns[:-1], 1):
            # A sub-agent's turns may come between.
            own_turns = (later for later in turns[place : place + _REACH] if later.outer is turn.outer)
            following = next(own_turns, None)
            if following is None and needs_result:
                continue  # The request has handed the run over to another agent.
            after = turn
            for request, result in self._pairs_between(turn, following or turns[place]).items():
                if request in tool_of:
                    after = tool_of[request]
                elif unmatched[turn]:
                    unmatched[turn] -= 1
                elif result is not None or not needs_result:
                    yield UntracedCall(turn, request, result, after)

    def _pairs_between(self, turn: Call, following: Call) -> dict[ToolPart, ToolPart | None]:
        """Return the requests of one turn, with their results in the input of a later one."""
        if (turn, following) not in self._pairs:
            requests = turn.reply(self._decode).calls or self._unrecorded_requests(turn, following)
            results = self._new_results(following).parts if requests else ()
            self._pairs[turn, following] = pair(requests, results)
        return self._pairs[turn, following]

    def _unrecorded_requests(self, turn: Call, following: Call) -> list[ToolPart]:
        """Return the requests that the next input adds, for instrumentations that leave them out of a reply."""
        if self._tree.tools or self._tree.quirks.traces_tools:
            return []
        before, after = turn.input(self._decode), following.input(self._decode)
        count_before, count_after = len(listed(before)), len(listed(after))
        has_grown = 0 < count_before < count_after
        if not has_grown or last_question(before) != last_question(after):
            return []
        added = islice(newest_first(after, "user"), count_after - count_before)
        return [request for message in reversed(list(added)) for request in message.calls]

    def _find_request(self, tool: Call) -> ToolPart | None:
        """Claim a call's request in the turns before it. Ids may repeat from turn to turn, so the nearest is first."""
        call_id, name = tool.call_id(), tool.reader.tool_name(tool.step)
        _, arguments = recorded_arguments(tool, self._tree)
        turns, place = self._tree.turns_around(tool)
        reach = _REACH if call_id else 1
        for turn in reversed(turns[max(0, place - reach) : place]):
            if turn not in self._requests:
                self._requests[turn] = _Parts(turn.reply(self._decode).calls)
            request = self._requests[turn].claim(call_id, name, lambda each: self._fits_arguments(each, arguments))
            if request is not None:
                return request
        if call_id and place == 0 and turns:
            # A run that resumes after an approval starts with the call, and has its request only as history.
            history = islice(newest_first(turns[0].input(self._decode), "user"), MAX_PARALLEL_CALLS)
            return next((call for message in history for call in message.calls if call.id == call_id), None)
        return None

    def _fits_arguments(self, request: ToolPart, arguments: Any) -> bool:
        """Return whether a request has the arguments that a span has recorded, if that has any.

        Parallel calls of one tool need not start in the order in which they were asked for.
        """
        if arguments is None:
            return True
        sent = self._decode.value(request.value)
        if not isinstance(sent, dict):
            return False
        values = arguments if isinstance(arguments, list) else [arguments]
        return sent == arguments or all(value in sent.values() for value in values)

    def _find_result(self, tool: Call) -> ToolPart | None:
        """Claim a call's result in the turns after it. Where its id does not single one out, its request does."""
        call_id = tool.call_id()
        turns, place = self._tree.turns_around(tool)
        reach = _REACH if call_id else 1
        for turn in turns[place : place + reach]:
            results = self._new_results(turn)
            if not results.parts:
                continue
            is_ambiguous = not call_id or len(results.by_id[call_id]) > 1
            request = self.request_of(tool) if is_ambiguous and place else None
            if request is not None:
                return self._pairs_between(turns[place - 1], turn).get(request)
            result = results.claim(call_id, tool.reader.tool_name(tool.step))
            if result is not None:
                return result
        return None

    def _new_results(self, turn: Call) -> _Parts:
        """Return the tool results in a turn's input that came after the model last spoke."""
        if turn not in self._results:
            messages = newest_first(turn.input(self._decode), "user")
            new = list(takewhile(lambda message: message.role != "assistant", messages))
            self._results[turn] = _Parts([result for message in reversed(new) for result in message.results])
        return self._results[turn]


def recorded_arguments(tool: Call, tree: CallTree) -> tuple[bool, Any]:
    """Return whether a call's spans have its arguments just as the model sent them, and what they have."""
    for reader, step in tool.spans:
        arguments = reader.arguments(step, tree.decode)
        if arguments is not None:
            return not reader.quirks.alters_arguments, arguments
    return False, None
