"""See what goes to a model and what comes back. It needs httpx, and no key or network.

With no argument the turns are printed. With a directory they are written there as files.
"""

import json
import sys

import httpx
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

import agent_capture
from agent_capture.console import ConsoleRecordExporter
from agent_capture.debug import ConsoleDebugCapture, FileDebugCapture


def scripted_model(request: httpx.Request) -> httpx.Response:
    """Stands in for a chat completions endpoint."""
    message, finish_reason = {"role": "assistant", "content": "Order A-1042 has shipped."}, "stop"
    if json.loads(request.content)["messages"][-1]["role"] == "user":
        call = {"id": "1", "type": "function", "function": {"name": "find_order", "arguments": '{"order": "A-1042"}'}}
        message, finish_reason = {"role": "assistant", "content": None, "tool_calls": [call]}, "tool_calls"
    return httpx.Response(200, json={"choices": [{"message": message, "finish_reason": finish_reason}]})


client = httpx.Client(base_url="http://127.0.0.1/v1", transport=httpx.MockTransport(scripted_model))


@agent_capture.tool
def find_order(order: str) -> str:
    return "shipped"


@agent_capture.invocation("support_agent")
def answer(question: str) -> str:
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": question}]
    while True:
        response = client.post("/chat/completions", json={"model": "scripted", "messages": messages})
        messages.append(reply := response.json()["choices"][0]["message"])
        if not reply.get("tool_calls"):
            return reply["content"]
        for call in reply["tool_calls"]:
            result = find_order(**json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})


if __name__ == "__main__":
    trace.set_tracer_provider(TracerProvider())
    sink = FileDebugCapture(sys.argv[1]) if sys.argv[1:] else ConsoleDebugCapture()
    agent_capture.install(debug=sink, record_exporter=ConsoleRecordExporter())
    answer("Where is order A-1042?")
