"""A run's steps sorted into agents, model turns and tool calls, with each real call once. Nothing is parsed."""

from __future__ import annotations

from bisect import bisect_left
from operator import attrgetter
from typing import Any

from agent_capture.conventions.messages import whole_reply
from agent_capture.conventions.parts import Message
from agent_capture.conventions.payloads import Decoder
from agent_capture.conventions.reader import Kind, Reader
from agent_capture.conventions.registry import reader_for
from agent_capture.model.step import Run, Step

POSITION = attrgetter("position")


class Act:
    """An agent's or workflow's work, a model turn, a tool call or an aside."""

    __slots__ = ("_reply", "branch", "kind", "outer", "position", "views")

    def __init__(self, kind: Kind, reader: Reader, step: Step, outer: Act | None, position: int) -> None:
        self.kind = kind
        self.views = [(reader, step)]
        """Its spans, outermost first. There are several where nested instrumentations trace one call."""
        self.outer = outer
        self.branch: Act | None = outer and (outer if outer.kind == "tool" or outer.kind == "aside" else outer.branch)
        """The tool call or aside that this is part of. None on the run's main line."""
        self.position = position
        """Its first span's place in start order."""
        self._reply: Message | None = None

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
    __slots__ = ("agents", "main_turns", "root", "tools", "turns", "views")

    def __init__(self, run: Run) -> None:
        reader = reader_for(run.root)
        kind: Kind = "agent" if reader.kind(run.root) == "agent" else "workflow"
        self.root = Act(kind, reader, run.root, None, 0)
        self.agents = [self.root]
        """The root, and the agents and workflows on the main line."""
        self.turns: list[Act] = []
        self.tools: list[Act] = []
        self.views = [(reader, run.root, self.root)]
        """Every span in start order, with the act that it is or is part of."""
        acts: dict[Step | None, Act] = {run.root: self.root}
        for position, step in enumerate(run.steps[1:], 1):
            reader = reader_for(step)
            act = acts[step] = self._place(reader, step, acts.get(step.parent, self.root), position)
            self.views.append((reader, step, act))
        self.main_turns = [turn for turn in self.turns if turn.branch is None]

    def tools_after(self, turn: Act) -> list[Act]:
        return [tool for tool in self.tools if tool.position > turn.position and tool.branch is turn.branch]

    def _place(self, reader: Reader, step: Step, outer: Act, position: int) -> Act:
        kind = reader.kind(step)
        if kind is None or kind == "other":
            return outer
        if kind == "tool" and outer.kind == "tool" and _is_same_call(outer, reader, step):
            outer.views.append((reader, step))
            return outer
        if kind == "model" and outer.kind == "model":
            return self._place_inner_turn(reader, step, outer)
        act = Act(kind, reader, step, outer, position)
        if kind == "model":
            self.turns.append(act)
        elif kind == "tool":
            self.tools.append(act)
        elif kind != "aside" and act.branch is None:
            self.agents.append(act)
        return act

    def _place_inner_turn(self, reader: Reader, step: Step, outer: Act) -> Act:
        """A model span inside another is the same request. Earlier attempts inside it are turns of their own."""
        shared = [view for view in outer.views if _encloses(view[1], step)]
        if earlier := outer.views[len(shared) :]:
            self._add_attempt(earlier, outer)
        outer.views = shared
        around = shared[-1][1] if shared else step
        if not step.span.status.is_ok and around.span.status.is_ok and around.scope == step.scope:
            return self._add_attempt([(reader, step)], outer)
        shared.append((reader, step))
        return outer

    def _add_attempt(self, views: list[tuple[Reader, Step]], turn: Act) -> Act:
        attempt = Act("model", *views[0], turn.outer, turn.position)
        attempt.views = views
        self.turns.insert(bisect_left(self.turns, turn.position + 1, key=POSITION) - 1, attempt)
        return attempt


def _encloses(outer: Step, step: Step) -> bool:
    parent = step.parent
    while parent is not None and parent is not outer:
        parent = parent.parent
    return parent is outer


def _is_same_call(outer: Act, reader: Reader, step: Step) -> bool:
    outer_reader, outer_step = outer.views[-1]
    outer_id, call_id = outer_reader.call_id(outer_step), reader.call_id(step)
    # A framework may prefix the name of a plug-in's or an MCP server's tool.
    alike = outer_reader.tool_name(outer_step).endswith(reader.tool_name(step))
    if outer_id and outer_id == call_id:
        return alike or outer_step.scope != step.scope
    # A tool that calls itself makes spans that are alike in every way.
    return alike and _make(outer_step) != _make(step)


def _make(step: Step) -> tuple[object, ...]:
    return step.scope, step.span.name, step.span.kind
