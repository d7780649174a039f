"""Capture an agent loop that uses no framework. It needs no key and no network."""

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

import agent_capture
from agent_capture.console import ConsoleRecordExporter

trace.set_tracer_provider(TracerProvider())
agent_capture.install(redactor="mask", record_exporter=ConsoleRecordExporter())


@agent_capture.tool
def find_order(email: str) -> dict:
    return {"order": "A-1042", "state": "shipped"}


TOOLS = {"find_order": find_order}


def call_model(messages: list[dict]) -> dict:
    """Stands in for your model client."""
    if messages[-1]["role"] == "user":
        return {"role": "assistant", "tool": "find_order", "arguments": {"email": "ada@example.com"}}
    return {"role": "assistant", "content": "Order A-1042 has shipped."}


def answer(question: str, user_id: str) -> str:
    with agent_capture.invocation("support_agent", question, user_id=user_id) as run:
        messages = [{"role": "user", "content": question}]
        while "tool" in (reply := call_model(messages)):
            result = TOOLS[reply["tool"]](**reply["arguments"])
            messages += [reply, {"role": "tool", "content": result}]
        run.set_output(reply["content"])
        return reply["content"]


if __name__ == "__main__":
    answer("Where is my order? I am ada@example.com.", user_id="customer-7")
