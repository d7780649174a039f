"""A Pydantic AI application that knows nothing of agent_capture. Its argument names a vendor to set up first."""

import os
import sys

from pydantic_ai import Agent, InstrumentationSettings
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel


def logfire(endpoint):
    import logfire
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    processor = BatchSpanProcessor(OTLPSpanExporter(f"{endpoint}/v1/traces"))
    instance = logfire.configure(send_to_logfire=False, console=False, additional_span_processors=[processor])
    return instance.config.get_tracer_provider()


def langfuse(endpoint):
    from langfuse import Langfuse

    Langfuse(public_key="pk-test", secret_key="sk-test", base_url=endpoint)


def phoenix(endpoint):
    from phoenix.otel import register

    return register(endpoint=f"{endpoint}/v1/traces", protocol="http/protobuf", verbose=False)


def adk(endpoint):
    from google.adk.telemetry.setup import maybe_set_otel_providers

    os.environ["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"] = f"{endpoint}/v1/traces"
    maybe_set_otel_providers()


def model(messages, info):
    if "refuse" in messages[0].parts[-1].content:
        raise RuntimeError(f"cannot answer {messages[0].parts[-1].content}")
    if len(messages) == 1:
        return ModelResponse([ToolCallPart("forecast", {"city": "CANARY-argument"})])
    return ModelResponse([TextPart("CANARY-output")])


def forecast(city: str) -> str:
    return "CANARY-result"


provider = globals()[sys.argv[1]](sys.argv[2]) if sys.argv[1:] else None
Agent.instrument_all(InstrumentationSettings(tracer_provider=provider))
agent = Agent(FunctionModel(model), name="weather", tools=[forecast])
agent.run_sync("CANARY-input from ada@example.com")
try:
    agent.run_sync("refuse CANARY-error")
except RuntimeError:
    print("the application ran to its end")
