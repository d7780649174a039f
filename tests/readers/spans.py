"""Short ways to make GenAI spans on a real SDK and to get at the events that they give."""

import json
from contextlib import contextmanager

from opentelemetry.trace import StatusCode

from tests.support.pipeline import Pipeline


class Capture(Pipeline):
    """Keeps every run with its content, and collects the events."""

    def __init__(self, scope="app", rule=lambda event: True, **settings):
        self._events = []
        self.scope = scope
        settings.setdefault("redactor", lambda record: record)
        super().__init__(rule=lambda event: self._events.append(event) or rule(event), **settings)

    def events(self):
        self.flush()
        return self._events

    def event(self):
        [event] = self.events()
        return event

    def record(self):
        [record] = self.records()
        return record

    @contextmanager
    def start(self, name, attributes=None, scope=None, error=None, **options):
        """With `error`, the span ends as failed by that exception, which does not pass through it."""
        tracer = self.tracer(scope or self.scope)
        with tracer.start_as_current_span(name, attributes=attributes, **options) as span:
            yield span
            if error is not None:
                span.record_exception(error)
                span.set_status(StatusCode.ERROR, str(error))

    def agent(self, question=None, answer=None, name="planner", attributes=None, **options):
        own = {"gen_ai.agent.name": name, **_messages(question, answer), **(attributes or {})}
        return self._operation("invoke_agent", name, own, options)

    def workflow(self, name="pipeline", **options):
        return self._operation("invoke_workflow", name, {"gen_ai.workflow.name": name}, options)

    def chat(self, question=None, answer=None, attributes=None, **options):
        usage = {"gen_ai.usage.input_tokens": 10, "gen_ai.usage.output_tokens": 3}
        own = {"gen_ai.request.model": "m-1", **usage, **_messages(question, answer), **(attributes or {})}
        return self._operation("chat", "m-1", own, options)

    def tool(self, name="search", arguments=None, result=None, call_id=None, **options):
        values = {"name": name, "call.arguments": arguments, "call.result": result, "call.id": call_id}
        own = {f"gen_ai.tool.{key}": as_attribute(value) for key, value in values.items() if value is not None}
        return self._operation("execute_tool", name, own, options)

    def _operation(self, operation, target, attributes, options):
        return self.start(f"{operation} {target}", {"gen_ai.operation.name": operation, **attributes}, **options)


def done(*spans):
    """Start and end each span in turn."""
    for span in spans:
        with span:
            pass


def said(role, *parts):
    return {"role": role, "parts": [{"type": "text", "content": p} if isinstance(p, str) else p for p in parts]}


def asks(call_id, name="search", **arguments):
    return {"type": "tool_call", "id": call_id, "name": name, "arguments": arguments}


def told(call_id, response):
    return said("tool", {"type": "tool_call_response", "id": call_id, "response": response})


def as_attribute(value):
    return value if isinstance(value, str) else json.dumps(value)


def _messages(question, answer):
    sides = {"gen_ai.input.messages": ("user", question), "gen_ai.output.messages": ("assistant", answer)}
    return {
        key: json.dumps([said(role, value)] if isinstance(value, str) else value)
        for key, (role, value) in sides.items()
        if value is not None
    }
