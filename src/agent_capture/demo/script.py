"""The demo's customers, its one tool, and what its scripted model says."""

from __future__ import annotations

from typing import NamedTuple

AGENT = "support_agent"
MODEL = "scripted-model"


class Scene(NamedTuple):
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
    """Providers quote the prompt in their errors."""
    return f"request refused: {scene.question}"


def find_order(email: str) -> dict[str, str]:
    """Find a customer's latest order."""
    if email not in _ORDERS:
        raise LookupError(f"no order for {email}")
    return _ORDERS[email]
