"""The demo's agent without a framework."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from opentelemetry.trace import Tracer, TracerProvider

from agent_capture.demo import script
from agent_capture.manual import invocation, tool


class ModelError(Exception):
    pass


def hand_written_agent(provider: TracerProvider) -> Callable[[str], object]:
    tracer = provider.get_tracer("demo")
    find_order = tool(script.find_order)

    @invocation(script.AGENT, tracer_provider=provider)
    def answer(question: str) -> str:
        scene = script.scene_for(question)
        with _model_call(tracer, question):
            if scene.answer is None:
                raise ModelError(script.refusal(scene))
        with suppress(LookupError):
            find_order(scene.email)
        with _model_call(tracer, question):
            return scene.answer

    return answer


@contextmanager
def _model_call(tracer: Tracer, question: str) -> Iterator[None]:
    """The span that a model client's instrumentation would make."""
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": script.MODEL,
        "gen_ai.input.messages": f'[{{"role": "user", "parts": [{{"type": "text", "content": "{question}"}}]}}]',
    }
    with tracer.start_as_current_span(f"chat {script.MODEL}", attributes=attributes) as span:
        yield
        span.set_attributes({"gen_ai.usage.input_tokens": len(question), "gen_ai.usage.output_tokens": 12})
