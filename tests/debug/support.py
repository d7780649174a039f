"""A sink that remembers, and hand-written spans for it."""

import json
import threading
from typing import Any, NamedTuple

from agent_capture import DebugEvent
from tests.support.pipeline import Pipeline


class Turn(NamedTuple):
    execution: str
    section: str
    index: int
    request: Any
    response: Any


class Recorder:
    def __init__(self):
        self.calls = []
        self.threads = set()

    def on_event(self, execution, section, turn_index, event):
        self.calls.append((execution, section, turn_index, event))
        self.threads.add(threading.current_thread())

    def turns(self):
        """Also checks that each execution's events are pairs, request first, numbered from 1 in order."""
        turns = []
        for execution in dict.fromkeys(call[0] for call in self.calls):
            calls = [call for call in self.calls if call[0] == execution]
            for index, (first, second) in enumerate(zip(calls[::2], calls[1::2], strict=True), 1):
                assert first[:3] == second[:3] and first[2] == index
                assert isinstance(first[3], DebugEvent.Request) and isinstance(second[3], DebugEvent.Response)
                turns.append(Turn(*first, second[3]))
        return turns

    def wire(self):
        """The request and response body of each turn, all of which must come from the wire."""
        turns = self.turns()
        assert all(turn.request.source == turn.response.source == "wire" for turn in turns)
        return [(turn.request.body, turn.response.body) for turn in turns]

    def text(self):
        return repr([(*call[:3], vars(call[3])) for call in self.calls])


class App(Pipeline):
    """A pipeline with debug capture on."""

    def __init__(self, debug=None, from_environment=False, **settings):
        self.sink = None if from_environment else debug or Recorder()
        super().__init__(debug=self.sink, **settings)

    def agent(self, name="support"):
        return self._span("invoke_agent", name, {"gen_ai.agent.name": name})

    def tool(self):
        return self._span("execute_tool", "lookup", {"gen_ai.tool.name": "lookup"})

    def chat(self, prompt=None, answer=None, scope="app"):
        return self._span("chat", "m", chat_attributes(prompt, answer), scope)

    def turn(self, prompt="question", answer="answer"):
        with self.chat(prompt, answer):
            pass

    def problems(self):
        return {reason: count for reason, count in self.stats().problems.items() if reason.startswith("debug_")}

    def _span(self, operation, name, attributes, scope="app"):
        attributes = {"gen_ai.operation.name": operation, **attributes}
        return self.tracer(scope).start_as_current_span(f"{operation} {name}", attributes=attributes)


def chat_attributes(prompt=None, answer=None):
    attributes = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m"}
    if prompt is not None:
        attributes["gen_ai.input.messages"] = json.dumps([_message("user", prompt)])
    if answer is not None:
        attributes["gen_ai.output.messages"] = json.dumps([_message("assistant", answer)])
        attributes["gen_ai.response.finish_reasons"] = ["stop"]
    return attributes


def _message(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def execution_of(span):
    context = span.get_span_context()
    return f"{context.trace_id:032x}-{context.span_id:016x}"
