"""The demo's customers, its one tool, what its scripted model says, and an agent that plays all that."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from opentelemetry.trace import Tracer, TracerProvider

from agent_capture.manual import invocation, tool

AGENT = "support_agent"
MODEL = "scripted-model"


class Scene(NamedTuple):
    """One run of the demo."""

    title: str
    question: str
    email: str
    answer: str | None
    """What the model says once the tool has run. None: the provider refuses the request."""


SCENES = (
    Scene(
        "A good run",
        "Where is my order? I am ada@example.com.",
        "ada@example.com",
        "Your order has shipped. Tracking went to ada@example.com.",
    ),
    Scene(
        "A tool error",
        "Please cancel the order for ben@example.org.",
        "ben@example.org",
        "Sorry, I cannot find an order for ben@example.org.",
    ),
    Scene("A model error", "Refund cleo@example.net, card 4111 1111 1111 1111.", "cleo@example.net", None),
)
PRIVATE = (*(scene.email for scene in SCENES), "4111 1111 1111 1111")

_ORDERS = {"ada@example.com": {"order": "A-1042", "state": "shipped"}}


def scene_for(question: str) -> Scene:
    return next(scene for scene in SCENES if scene.question == question)


def refusal(scene: Scene) -> str:
    """Return the text of the model's error. Providers quote the prompt in their errors."""
    return f"request refused: {scene.question}"


def find_order(email: str) -> dict[str, str]:
    """Find a customer's latest order."""
    if email not in _ORDERS:
        raise LookupError(f"no order for {email}")
    return _ORDERS[email]


class ModelError(Exception):
    """The scripted provider refused a request."""


def hand_written_agent(provider: TracerProvider) -> Callable[[str], object]:
    """Return an agent without a framework: a function that plays the scene of its question."""
    tracer = provider.get_tracer("demo")
    traced_find_order = tool(find_order)

    @invocation(AGENT, tracer_provider=provider)
    def answer(question: str) -> str:
        scene = scene_for(question)
        with _model_call(tracer, question):
            if scene.answer is None:
                raise ModelError(refusal(scene))
        with suppress(LookupError):
            traced_find_order(scene.email)
        with _model_call(tracer, question):
            return scene.answer

    return answer


@contextmanager
def _model_call(tracer: Tracer, question: str) -> Iterator[None]:
    """Open the span that a model client's instrumentation would make."""
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": MODEL,
        "gen_ai.input.messages": f'[{{"role": "user", "parts": [{{"type": "text", "content": "{question}"}}]}}]',
    }
    with tracer.start_as_current_span(f"chat {MODEL}", attributes=attributes) as span:
        yield
        span.set_attributes({"gen_ai.usage.input_tokens": len(question), "gen_ai.usage.output_tokens": 12})
