"""Capture the runs of a LangGraph agent that go wrong.

In the checkout: pip install . langchain langchain-openai openinference-instrumentation-langchain
OPENAI_API_KEY=... python with_langgraph.py
"""

from langchain.agents import create_agent
from openinference.instrumentation.langchain import LangChainInstrumentor
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

import agent_capture
from agent_capture.console import ConsoleRecordExporter

trace.set_tracer_provider(TracerProvider())
agent_capture.install(rule="unsuccessful,tool_error", redactor="mask", record_exporter=ConsoleRecordExporter())
LangChainInstrumentor().instrument()


def find_order(email: str) -> dict:
    """Find a customer's latest order."""
    return {"error": f"no customer has the address {email}"}


agent = create_agent("openai:gpt-4o-mini", [find_order], system_prompt="Help with orders.", name="helpdesk")
agent.invoke({"messages": [{"role": "user", "content": "Where is my order? I am ada@example.com."}]})
