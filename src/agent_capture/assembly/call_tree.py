"""A run's spans sorted into calls of agents, models and tools, with each real call once."""

from __future__ import annotations

from bisect import bisect, bisect_left
from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import Any

from msgspec import Struct

from agent_capture.assembly.errors import error_type, span_ending
from agent_capture.core.step import Run, Step
from agent_capture.readers.base import Ending, Kind, Reader, call_id_of, first_text, model_of, tokens_of
from agent_capture.readers.messages import newest_first, whole_reply
from agent_capture.readers.parts import Message
from agent_capture.readers.payloads import Decoder
from agent_capture.readers.registry import Registry

MAX_PARALLEL_CALLS = 32
"""How many neighbouring calls are compared with one. It keeps the time for a long run in step with its length."""
_POSITION = attrgetter("position")

ReadStep = tuple[Reader, Step]
"""A span with the reader that understands it."""


class Call(Struct, eq=False, gc=False):
    """The work of an agent or a workflow, a model's turn, a tool call or an aside."""

    kind: Kind
    reader: Reader
    step: Step
    """Its outermost span."""
    spans: tuple[ReadStep, ...]
    """All its spans, outermost first. There are several where more than one instrumentation traces it."""
    position: int = 0
    """Its place in start order."""
    outer: Call | None = None
    branch: Call | None = None
    """The tool call or aside that this is part of. None on the run's main line."""
    reply_is_cut: bool = False
    _reply: Message | None = None

    def input(self, decode: Decoder) -> Any:
        for reader, step in self.spans:
            value = reader.input(step, decode)
            if value:
                return value
        return None

    def output(self, decode: Decoder) -> Any:
        for reader, step in self.spans:
            value = reader.output(step, decode)
            if value:
                return value
        return None

    def reply(self, decode: Decoder) -> Message:
        """Return what the model said in this turn."""
        if self._reply is None:
            cuts = decode.cuts
            for reader, step in self.spans:
                reply = whole_reply(reader.output(step, decode))
                if not reply.is_blank:
                    break
            self._reply = reply
            self.reply_is_cut = decode.cuts > cuts
        return self._reply

    def call_id(self) -> str:
        for reader, step in self.spans:
            call_id = call_id_of(reader, step)
            if call_id:
                return call_id
        return ""

    def enclosing(self) -> Iterator[Call]:
        """Yield the calls around this one, nearest first."""
        call = self.outer
        while call is not None:
            yield call
            call = call.outer


class CallTree:
    """The calls of one run, and the decoder of its payloads. Building it parses nothing.

    The main line is the work of the run's agent and of those that it hands over to. What happens inside a tool call
    or an aside is a branch.
    """

    def __init__(self, run: Run, registry: Registry, decode: Decoder) -> None:
        self.run = run
        self.steps = run.in_start_order()
        self.registry = registry
        self.decode = decode
        reader = registry.reader_for(run.root)
        kind = reader.kind(run.root)
        root_kind: Kind = "agent" if kind == "agent" else "workflow"
        self.root = Call(root_kind, reader, run.root, ((reader, run.root),))
        self.quirks = reader.quirks
        self.agents = [self.root]
        """The root, and the agents and workflows on the main line."""
        self.turns: list[Call] = []
        self.main_turns: list[Call] = []
        self.turns_of_branch: dict[Call | None, list[Call]] = {None: self.main_turns}
        self.tools: list[Call] = []
        self.retrievals: list[ReadStep] = []
        self.call_of: dict[Step | None, Call] = {run.root: self.root}
        """Every span in start order, with the call that it is or is part of."""
        self.stopped: dict[Step, Ending] = {}
        """The spans of calls and steps below the root that did not complete."""
        self.agent_name = ""
        """The run's own agent, once `metadata.agent_name` has found it."""

        self._first_request: tuple[Any, int] | None = None
        """The input of the first turn once it is parsed, and how many of its payloads were cut."""
        self._has_several_scopes = False
        for step in self.steps[1:]:
            self._add(step)
        # A lone model call is a run's root, and so is an agent's span onto which a client writes its call.
        if not self.turns and "model" in (kind, Reader.kind(reader, run.root)):
            self._register(Call("model", reader, run.root, self.root.spans, 0, self.root))
            if span_ending(reader, run.root, registry) == "failed":
                self.stopped[run.root] = "failed"
        self.last_turn = self.main_turns[-1] if self.main_turns else None
        """The last model call on the main line."""

    def input_of(self, call: Call) -> Any:
        """Return a call's input. The first turn's is parsed only once, as both question and history come from it."""
        decode = self.decode
        if not self.main_turns or call is not self.main_turns[0]:
            return call.input(decode)
        cuts_before = decode.cuts
        if self._first_request is None:
            self._first_request = call.input(decode), decode.cuts - cuts_before
        request, cuts = self._first_request
        decode.cuts = cuts_before + cuts
        return request

    def newest_output(self) -> Message:
        """Return the last message in the root's own output, or an empty one."""
        return next(newest_first(self.root.output(self.decode), "assistant"), Message("assistant"))

    def turns_around(self, tool: Call) -> tuple[list[Call], int]:
        """Return the turns of a call's branch, and how many of them came before it."""
        turns = self.turns_of_branch.get(tool.branch, [])
        return turns, bisect(turns, tool.position, key=_POSITION)

    def turn_before(self, tool: Call) -> Call | None:
        turns, place = self.turns_around(tool)
        return turns[place - 1] if place else None

    def tools_after(self, turn: Call) -> list[Call]:
        return [tool for tool in self.tools if tool.position > turn.position and tool.branch is turn.branch]

    def failed_span(self, call: Call) -> ReadStep | None:
        """Return the outermost of a call's spans that has failed."""
        for reader, step in call.spans:
            if self.stopped.get(step) == "failed":
                return reader, step
        return None

    def error_type(self, call: Call) -> str | None:
        """Return the class of the error with which a call has failed."""
        for reader, step in call.spans:
            if self.stopped.get(step) == "failed":
                name = error_type(reader, step)
                if name:
                    return name
        return None

    def _add(self, step: Step) -> None:
        reader = self.registry.reader_for(step)
        ending = span_ending(reader, step, self.registry)
        if ending != "completed":
            self.stopped[step] = ending
        if step.scope != self.run.root.scope:
            self._has_several_scopes = True
        self.call_of[step] = self._call_for(reader, step)

    def _call_for(self, reader: Reader, step: Step) -> Call:
        """Return the call that a span is part of: the one around it, one that it traces again, or a new one."""
        kind = reader.kind(step)
        outer = self.call_of.get(step.parent, self.root)
        if kind == "retriever":
            self.retrievals.append((reader, step))
        if kind is None or kind in ("other", "retriever"):
            return outer
        if self._has_several_scopes or kind == outer.kind:
            known = self._join_known_call(kind, outer, reader, step)
            if known is not None:
                return known
        if kind == "agent" and reader.quirks.flattens_agents and self._works_for_sibling(step, outer):
            kind = "aside"
        branch = outer if outer.kind in ("tool", "aside") else outer.branch
        call = Call(kind, reader, step, ((reader, step),), len(self.call_of), outer, branch)
        self._register(call)
        return call

    def _register(self, call: Call) -> None:
        """Add a new call to the lists of its kind."""
        if call.kind == "model":
            self.turns.append(call)
            self.turns_of_branch.setdefault(call.branch, []).append(call)
        elif call.kind == "tool":
            self.tools.append(call)
        elif call.kind != "aside" and call.branch is None:
            self.agents.append(call)

    def _works_for_sibling(self, step: Step, outer: Call) -> bool:
        """Return whether an agent ran from start to end while the one that started before it was still at work."""
        sibling = self.agents[-1]
        ended = step.span.end_time
        return sibling.outer is outer and ended is not None and ended < (sibling.step.span.end_time or 0)

    def _join_known_call(self, kind: Kind, outer: Call, reader: Reader, step: Step) -> Call | None:
        """If the span traces a known call once more, add it to that call and return the call."""
        if kind == "model" and outer.kind == "model":
            return self._add_inner_request(outer, reader, step)
        if kind == "tool" and outer.kind == "tool":
            call = outer if _is_same_tool_call(outer, reader, step) else None
        else:
            call = self._call_beside(kind, outer, reader, step)
        if call is not None:
            call.spans += ((reader, step),)
        return call

    def _call_beside(self, kind: Kind, outer: Call, reader: Reader, step: Step) -> Call | None:
        """Return a recent call that the span traces again without being inside it.

        Some instrumentations never make their spans current, so another's span for the call is not their child.
        """
        if kind not in ("model", "tool"):
            return None
        calls = self.turns if kind == "model" else self.tools
        recent = calls[-MAX_PARALLEL_CALLS:]
        is_late_reply = reader.quirks.is_late_reply
        if kind == "model" and is_late_reply and is_late_reply(step):
            matches = (call for call in recent if _awaits_reply(call, reader, step))
        else:
            matches = (call for call in recent if _is_twin(call, outer, reader, step))
        return next(matches, None)

    def _add_inner_request(self, turn: Call, reader: Reader, step: Step) -> Call:
        """Add a model span to the turn that it is inside, and return the turn that it is now part of.

        Such a span is the same request. Earlier attempts inside the turn become turns of their own.
        """
        ancestors = set(step.ancestors())
        # The turn keeps the spans that are around this one. The rest are those of an earlier attempt.
        shared = len(turn.spans)
        while shared > 1 and turn.spans[shared - 1][1] not in ancestors:
            shared -= 1
        turn.spans, earlier = turn.spans[:shared], turn.spans[shared:]
        if earlier:
            self._add_attempt(turn, earlier)
        _, around = turn.spans[-1]
        is_failed_attempt = not step.span.status.is_ok and around.span.status.is_ok and around.scope == step.scope
        if is_failed_attempt:
            return self._add_attempt(turn, ((reader, step),))
        turn.spans += ((reader, step),)
        return turn

    def _add_attempt(self, turn: Call, spans: tuple[ReadStep, ...]) -> Call:
        """Add a turn just before `turn`."""
        attempt = Call("model", *spans[0], spans, turn.position, turn.outer, turn.branch)
        _insert_before(self.turns, turn, attempt)
        _insert_before(self.turns_of_branch[turn.branch], turn, attempt)
        return attempt


def _insert_before(turns: list[Call], turn: Call, attempt: Call) -> None:
    # A turn shares its position with its attempts, and is the last of them.
    place = bisect_left(turns, turn.position + 1, key=_POSITION) - 1
    turns.insert(place, attempt)


def _is_same_tool_call(outer: Call, reader: Reader, step: Step) -> bool:
    """Return whether a tool span inside another is for the same call, and not for one that the tool makes."""
    outer_reader, outer_step = outer.spans[-1]
    outer_id, call_id = call_id_of(outer_reader, outer_step), call_id_of(reader, step)
    outer_name, name = outer_reader.tool_name(outer_step), reader.tool_name(step)
    is_same_scope = outer_step.scope == step.scope
    # A framework may prefix the name of a plug-in's or an MCP server's tool.
    prefix = outer_name.removesuffix(name)
    is_same_name = outer_name.endswith(name) and not prefix[-1:].isalnum()
    if outer_id and outer_id == call_id:
        return is_same_name or not is_same_scope
    if not is_same_scope or outer_step.span.kind != step.span.kind:
        return is_same_name
    # A tool that calls itself makes spans that are alike in every way.
    return outer_name == name and outer_step.span.name != step.span.name and not (outer_id and call_id)


def _awaits_reply(turn: Call, reader: Reader, step: Step) -> bool:
    """Return whether the turn is a stream of the same instrumentation, whose reply `step` may report."""
    if turn.step.scope != step.scope or turn.step.parent is not step.parent or not turn.step.span.status.is_ok:
        return False
    if any(tokens_of(turn.reader, turn.step)) or any(inner.scope == step.scope for _, inner in turn.spans[1:]):
        return False  # Its reply has been reported already.
    ids = _response_ids(turn.spans)
    return not ids or _response_ids([(reader, step)]) <= ids


def _is_twin(call: Call, outer: Call, reader: Reader, step: Step) -> bool:
    """Return whether a span of another instrumentation starts within the call's time and says the same."""
    if any(known.scope == step.scope for _, known in call.spans):
        return False
    call_ended = call.step.span.end_time
    if step.span.end_time is None or call_ended is None or (step.span.start_time or 0) >= call_ended:
        return False
    is_alike = _is_same_request if call.kind == "model" else _is_same_tool
    if not is_alike(call, reader, step):
        return False
    # Another agent, below the call or beside it, may make one that is just like it.
    return outer.step in call.step.ancestors() or _is_one_agent(outer, call.outer)


def _is_same_request(turn: Call, reader: Reader, step: Step) -> bool:
    """Return whether a model span has the turn's tokens or response id, or has failed as the turn has."""
    if not step.span.status.is_ok and not turn.step.span.status.is_ok:
        # A failed request has no tokens or response id to go by.
        models = {model_of(reader, step), model_of(turn.reader, turn.step)} - {""}
        return len(models) < 2
    tokens = tokens_of(reader, step)
    if any(tokens) and tokens == tokens_of(turn.reader, turn.step):
        return True
    return not _response_ids([(reader, step)]).isdisjoint(_response_ids(turn.spans))


def _is_same_tool(call: Call, reader: Reader, step: Step) -> bool:
    ids = {call_id_of(reader, step), call_id_of(call.reader, call.step)} - {""}
    return len(ids) < 2 and reader.tool_name(step) == call.reader.tool_name(call.step)


def _response_ids(spans: Iterable[ReadStep]) -> set[str]:
    return {first_text(step.attributes, ("gen_ai.response.id",)) for _, step in spans} - {""}


def _is_one_agent(agent: Call, other: Call | None) -> bool:
    """Return whether two agents are one, as with two instrumentations of a framework. They may nest or be siblings."""
    if other is None or agent.kind not in ("agent", "workflow") or agent.branch is not other.branch:
        return False
    if agent.outer is not other and agent.step.scope == other.step.scope:
        return False
    name = _name_of(agent)
    return bool(name) and name == _name_of(other)


def _name_of(agent: Call) -> str:
    return agent.reader.agent_name(agent.step) or agent.reader.workflow_name(agent.step)
