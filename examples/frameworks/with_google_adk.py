"""Capture the runs of a Google ADK agent that go wrong.

In the checkout: pip install . google-adk litellm
OPENAI_API_KEY=... python with_google_adk.py
"""

import asyncio
import os

from google.adk.agents import LlmAgent
from google.adk.models.lite_llm import LiteLlm
from google.adk.runners import InMemoryRunner
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

import agent_capture
from agent_capture.console import ConsoleRecordExporter

trace.set_tracer_provider(TracerProvider())
agent_capture.install(rule="unsuccessful,tool_error", redactor="mask", record_exporter=ConsoleRecordExporter())
# ADK traces by itself, but without content until it is asked for it.
os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "SPAN_ONLY"


def find_order(email: str) -> dict:
    """Find a customer's latest order."""
    return {"error": f"no customer has the address {email}"}


model = LiteLlm("openai/gpt-4o-mini")
agent = LlmAgent(name="helpdesk", model=model, instruction="Help with orders.", tools=[find_order])
asyncio.run(InMemoryRunner(agent).run_debug("Where is my order? I am ada@example.com.", quiet=True))
