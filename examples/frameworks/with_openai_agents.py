"""Capture the runs of an OpenAI Agents SDK agent that go wrong.

In the checkout: pip install . openai-agents openinference-instrumentation-openai-agents
OPENAI_API_KEY=... python with_openai_agents.py
"""

from agents import Agent, Runner, function_tool
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

import agent_capture
from agent_capture.console import ConsoleRecordExporter

trace.set_tracer_provider(TracerProvider())
agent_capture.install(rule="unsuccessful,tool_error", redactor="mask", record_exporter=ConsoleRecordExporter())
# This also replaces the SDK's own upload of traces, with their content, to OpenAI.
OpenAIAgentsInstrumentor().instrument(exclusive_processor=True)


@function_tool
def find_order(email: str) -> dict:
    """Find a customer's latest order."""
    return {"error": f"no customer has the address {email}"}


agent = Agent(name="helpdesk", model="gpt-4o-mini", instructions="Help with orders.", tools=[find_order])
Runner.run_sync(agent, "Where is my order? I am ada@example.com.")
