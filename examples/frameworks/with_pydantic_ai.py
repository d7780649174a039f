"""Capture the runs of a Pydantic AI agent that go wrong.

In the checkout: pip install . 'pydantic-ai-slim[openai]'
OPENAI_API_KEY=... python with_pydantic_ai.py
"""

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from pydantic_ai import Agent

import agent_capture
from agent_capture.console import ConsoleRecordExporter

trace.set_tracer_provider(TracerProvider())
agent_capture.install(rule="unsuccessful,tool_error", redactor="mask", record_exporter=ConsoleRecordExporter())
Agent.instrument_all()


def find_order(email: str) -> dict:
    """Find a customer's latest order."""
    return {"error": f"no customer has the address {email}"}


agent = Agent("openai:gpt-4o-mini", name="helpdesk", instructions="Help with orders.", tools=[find_order])
agent.run_sync("Where is my order? I am ada@example.com.")
