"""A run's steps sorted into agents, model turns and tool calls, with each real call once. Nothing is parsed."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable
from operator import attrgetter
from typing import Any

from msgspec import Struct

from agent_capture.assembly.outcomes import step_ending
from agent_capture.core.step import Run, Step
from agent_capture.readers.base import Ending, Kind, Reader, first_text
from agent_capture.readers.messages import whole_reply
from agent_capture.readers.parts import Message
from agent_capture.readers.payloads import Decoder
from agent_capture.readers.registry import reader_for

POSITION = attrgetter("position")
MAX_PARALLEL_CALLS = 32
View = tuple[Reader, Step]


class Act(Struct, eq=False, gc=False):
    """An agent's or workflow's work, a model turn, a tool call or an aside."""

    kind: Kind
    reader: Reader
    step: Step
    """Its outermost span."""
    position: int = 0
    """That span's place in start order."""
    outer: Act | None = None
    branch: Act | None = None
    """The tool call or aside that this is part of. None on the run's main line."""
    inner: tuple[View, ...] = ()
    """Its other spans, where nested instrumentations trace one call."""
    _reply: Message | None = None

    @property
    def views(self) -> tuple[View, ...]:
        """All its spans, outermost first."""
        return ((self.reader, self.step), *self.inner)

    def input(self, decode: Decoder) -> Any:
        for reader, step in self.views:
            if value := reader.input(step, decode):
                return value
        return None

    def reply(self, decode: Decoder) -> Message:
        """What the model said in this turn."""
        if self._reply is None:
            for reader, step in self.views:
                self._reply = whole_reply(reader.output(step, decode))
                if self._reply.texts or self._reply.calls:
                    break
        assert self._reply is not None
        return self._reply


class Outline:
    __slots__ = ("acts", "agents", "main_turns", "root", "stopped", "tools", "turns")

    def __init__(self, run: Run, reader: Reader) -> None:
        """`reader` is the root's."""
        root = self.root = Act("agent" if reader.kind(run.root) == "agent" else "workflow", reader, run.root)
        self.agents = [root]
        """The root, and the agents and workflows on the main line."""
        self.turns: list[Act] = []
        self.main_turns: list[Act] = []
        self.tools: list[Act] = []
        self.acts: dict[Step, Act] = {run.root: root}
        """Every span in start order, with the act that it is or is part of."""
        self.stopped: dict[Step, Ending] = {}
        """The spans below the root that did not complete."""
        acts, scope, mixed = self.acts, run.root.scope, False
        for step in run.steps[1:]:
            reader = reader_for(step)
            if (ending := step_ending(reader, step)) != "completed":
                self.stopped[step] = ending
            kind, outer = reader.kind(step), acts.get(step.parent, root)  # type: ignore[arg-type]
            mixed = mixed or step.scope != scope
            if kind is None or kind == "other":
                acts[step] = outer
            elif (mixed or kind == outer.kind) and (joined := self._join(kind, outer, reader, step)):
                acts[step] = joined
            else:
                if kind == "agent" and reader.quirks.flattens_agents and self._works_for_sibling(step, outer):
                    kind = "aside"
                branch = outer if outer.kind in ("tool", "aside") else outer.branch
                act = acts[step] = Act(kind, reader, step, len(acts), outer, branch)
                if kind == "model":
                    self.turns.append(act)
                    if branch is None:
                        self.main_turns.append(act)
                elif kind == "tool":
                    self.tools.append(act)
                elif kind != "aside" and branch is None:
                    self.agents.append(act)

    def tools_after(self, turn: Act) -> list[Act]:
        return [tool for tool in self.tools if tool.position > turn.position and tool.branch is turn.branch]

    def _works_for_sibling(self, step: Step, outer: Act) -> bool:
        """Whether an agent ran from start to end while the one that started before it was still at work."""
        sibling, ended = self.agents[-1], step.span.end_time
        return sibling.outer is outer and ended is not None and ended < (sibling.step.span.end_time or 0)

    def _join(self, kind: Kind, outer: Act, reader: Reader, step: Step) -> Act | None:
        """The call that this span traces once more, if it is not one of its own."""
        if kind == "model" and outer.kind == "model":
            return self._join_turn(outer, reader, step)
        call: Act | None
        if kind == "tool" and outer.kind == "tool":
            call = outer if _is_same_call(outer, reader, step) else None
        else:
            # Some instrumentations never make their spans current, so another's span for the call is not their child.
            calls = self.turns if kind == "model" else self.tools if kind == "tool" else []
            is_same = (
                _is_prequel
                if kind == "model" and reader.quirks.is_late_reply and reader.quirks.is_late_reply(step)
                else _is_twin
            )
            call = next((each for each in calls[-MAX_PARALLEL_CALLS:] if is_same(each, outer, reader, step)), None)
        if call is not None:
            call.inner += ((reader, step),)
        return call

    def _join_turn(self, outer: Act, reader: Reader, step: Step) -> Act:
        """A model span inside another is the same request. Earlier attempts inside it are turns of their own."""
        shared = len(outer.inner)
        while shared and not _encloses(outer.inner[shared - 1][1], step):
            shared -= 1
        if earlier := outer.inner[shared:]:
            self._add_attempt(outer, *earlier)
            outer.inner = outer.inner[:shared]
        around = outer.views[-1][1]
        if not step.span.status.is_ok and around.span.status.is_ok and around.scope == step.scope:
            return self._add_attempt(outer, (reader, step))
        outer.inner += ((reader, step),)
        return outer

    def _add_attempt(self, turn: Act, view: View, *inner: View) -> Act:
        attempt = Act("model", *view, turn.position, turn.outer, turn.branch, inner)
        for turns in (self.turns, self.main_turns) if turn.branch is None else (self.turns,):
            turns.insert(bisect_left(turns, turn.position + 1, key=POSITION) - 1, attempt)
        return attempt


def _encloses(outer: Step, step: Step) -> bool:
    parent = step.parent
    while parent is not None and parent is not outer:
        parent = parent.parent
    return parent is outer


def _is_same_call(outer: Act, reader: Reader, step: Step) -> bool:
    outer_reader, outer_step = outer.views[-1]
    outer_id, call_id = outer_reader.call_id(outer_step), reader.call_id(step)
    outer_name, name = outer_reader.tool_name(outer_step), reader.tool_name(step)
    same_scope = outer_step.scope == step.scope
    # A framework may prefix the name of a plug-in's or an MCP server's tool.
    is_prefixed = outer_name.endswith(name) and not outer_name.removesuffix(name)[-1:].isalnum()
    if outer_id and outer_id == call_id:
        return is_prefixed or not same_scope
    if not same_scope or outer_step.span.kind != step.span.kind:
        return is_prefixed
    # A tool that calls itself makes spans that are alike in every way.
    return outer_name == name and outer_step.span.name != step.span.name and not (outer_id and call_id)


def _is_prequel(call: Act, outer: Act, reader: Reader, step: Step) -> bool:
    """Whether the call is a stream of the same instrumentation whose reply is still to come."""
    if call.step.scope != step.scope or call.step.parent is not step.parent or not call.step.span.status.is_ok:
        return False
    if any(call.reader.tokens(call.step)) or any(inner.scope == step.scope for _, inner in call.inner):
        return False
    ids = _response_ids(call.views)
    return not ids or _response_ids([(reader, step)]) <= ids


def _is_twin(call: Act, outer: Act, reader: Reader, step: Step) -> bool:
    """Whether a span of another instrumentation starts within the call's time and says the same."""
    if call.step.scope == step.scope or any(inner.scope == step.scope for _, inner in call.inner):
        return False
    call_ended = call.step.span.end_time
    if step.span.end_time is None or call_ended is None or (step.span.start_time or 0) >= call_ended:
        return False
    if call.kind == "model":
        is_alike = any(tokens := reader.tokens(step)) and tokens == call.reader.tokens(call.step)
        is_alike = is_alike or not _response_ids([(reader, step)]).isdisjoint(_response_ids(call.views))
    else:
        ids = {reader.call_id(step), call.reader.call_id(call.step)} - {""}
        is_alike = len(ids) < 2 and reader.tool_name(step) == call.reader.tool_name(call.step)
    # Another agent, below the call or beside it, may make one that is just like it.
    return is_alike and (_encloses(outer.step, call.step) or _is_one_agent(outer, call.outer))


def _response_ids(views: Iterable[View]) -> set[str]:
    return {first_text(step.attributes, ("gen_ai.response.id",)) for reader, step in views} - {""}


def _is_one_agent(inner: Act, outer: Act | None) -> bool:
    """Whether an agent is the one around it once more, as with two instrumentations of one framework."""
    if outer is None or inner.outer is not outer or inner.kind not in ("agent", "workflow"):
        return False
    name = inner.reader.agent_name(inner.step) or inner.reader.workflow_name(inner.step)
    return bool(name) and name == outer.reader.agent_name(outer.step)
