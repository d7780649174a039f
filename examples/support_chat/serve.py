"""Production, in small: customers chat with the agent, and the runs that go wrong are kept in `captures/`.

FRAMEWORK is pydantic_ai (the default) or langgraph, and RELEASE is broken (the default) or fixed.
"""

import importlib
import os

import release
from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider

import agent_capture

framework = importlib.import_module(f"with_{os.environ.get('FRAMEWORK', 'pydantic_ai')}")

# Each chat is what one customer says. It is named after the bug that it meets, if any.
CHATS = {
    "order": ["Where is order A-1042?"],
    "billing": ["What was I charged for B-7?"],
    "lower_case_ids": ["Please refund A-1042 and look up b-7. I am ada@example.com."],
    "unknown_carrier": ["Where is the parcel for D-55?"],
    "polling": ["The parcel for C-310 is late."],
    "short_answers": ["How do I return a kettle?"],
    "no_fallback": ["Order A-1042 came broken: [photo]"],
    "knives": ["How do I sharpen my knife?"],
    "first_order": ["Has C-310 left yet?", "And B-7?", "Then cancel it."],
}


def chat(agent, messages: list[str], user: str) -> list[tuple[str, str]]:
    """Serve one customer. Returns each answer, with the id of the trace that feedback on it would name."""
    history, answers = [], []
    for message in messages:
        with trace.get_tracer("shop").start_as_current_span("POST /chat", attributes={"user.id": user}):
            try:
                answer = agent(message, history)
            except Exception:
                answer = "Sorry, something went wrong."
            answers.append((answer, agent_capture.current_run_id()))
        history += [{"role": "user", "content": message}, {"role": "assistant", "content": answer}]
    return answers


def main() -> None:
    deployed = release.current()
    resource = Resource.create({"service.name": "support-chat", "service.version": deployed.version})
    trace.set_tracer_provider(TracerProvider(resource=resource))
    agent_capture.install(
        rule="suspicious",
        redactor="mask",
        conversation=True,
        hold="2h",
        store=agent_capture.LocalCaptureStore("captures"),
    )
    framework.instrument()

    agent = framework.SupportAgent(deployed)
    for name, messages in CHATS.items():
        answer, run_id = chat(agent, messages, user=f"customer-{name}")[-1]
        print(f"{messages[-1]}\n  {answer}")
        if "C-310 is cancelled" in answer:
            # Nothing in the run shows this mistake. The customer's thumbs-down does.
            agent_capture.feedback(run_id, good=False, comment="I meant the pan!")
    print("Changes:", ", ".join(agent.shop.changes))


if __name__ == "__main__":
    main()
