"""The soak's agent service. It is set up as the docs say, and does nothing of its own to flush or shut down.

Its models are scripted, so it needs no key. `COLLECTOR` is an OTLP/HTTP base URL, and `STORE` a directory or empty.
"""

import asyncio
import dataclasses
import logging
import os

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.instrumentation.logging.handler import LoggingHandler
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from pydantic import BaseModel
from pydantic_ai import Agent, InstrumentationSettings
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

import agent_capture
from agent_capture.sdk import logs

collector = os.environ["COLLECTOR"]
tracers, loggers = TracerProvider(), logs.LoggerProvider()
tracers.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{collector}/v1/traces")))
log_exporter = logs.otlp_exporter_class("http/protobuf")(f"{collector}/v1/logs")
loggers.add_log_record_processor(logs.BatchLogRecordProcessor(log_exporter))
trace.set_tracer_provider(tracers)
logs.set_logger_provider(loggers)

store = agent_capture.LocalCaptureStore(os.environ["STORE"]) if os.environ["STORE"] else None
capture = agent_capture.install(rule="unsuccessful", redactor="mask", store=store)


class ModelError(Exception):
    """Like a provider's error, it quotes the prompt."""


class Chat(BaseModel):
    message: str


async def complete(question: str) -> str:
    await asyncio.sleep(0)
    if "refund" in question:
        raise ModelError(f"The model refused this request: {question}")
    return f"You asked: {question}"


@agent_capture.tool
async def lookup_order(question: str) -> dict:
    return {"status": "shipped", "note": question}


@agent_capture.invocation("orders")
async def hand_written_agent(question: str) -> str:
    order = await lookup_order(question)
    return await complete(order["note"])


async def scripted_model(messages, _) -> ModelResponse:
    question = messages[0].parts[-1].content
    part = TextPart(await complete(question)) if messages[1:] else ToolCallPart("find_order", {"question": question})
    return ModelResponse([part])


# Without settings each run makes its own, with a meter that the API keeps for as long as there is no MeterProvider.
Agent.instrument_all(InstrumentationSettings())
pydantic_agent = Agent(FunctionModel(scripted_model), name="support")


@pydantic_agent.tool_plain
async def find_order(question: str) -> dict:
    return {"status": "shipped", "note": question}


# FastAPI makes its own spans, and logs each unhandled error, through the global providers.
app = FastAPI()


@app.post("/hand-written")
async def hand_written(chat: Chat) -> str:
    return await hand_written_agent(chat.message)


@app.post("/pydantic-ai")
async def pydantic_ai(chat: Chat) -> str:
    return (await pydantic_agent.run(chat.message)).output


@app.get("/stats")
async def stats() -> dict:
    return {"pid": os.getpid(), **dataclasses.asdict(capture.stats)}


@app.exception_handler(Exception)
async def name_the_error(_: Request, error: Exception) -> JSONResponse:
    """The error then goes on to the server, which logs it and closes the connection."""
    return JSONResponse(type(error).__name__, 500, {"connection": "close"})


# A worker logs through the handlers of this logger.
logging.getLogger("gunicorn.error").addHandler(LoggingHandler(logger_provider=loggers))
