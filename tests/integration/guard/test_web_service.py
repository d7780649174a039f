"""A FastAPI, httpx and SQLAlchemy service whose agent fails, with the guard and without."""

import httpx
import pytest
import sqlalchemy
from fastapi import FastAPI
from fastapi.testclient import TestClient
from opentelemetry.instrumentation.fastapi import FastAPIInstrumentor
from opentelemetry.instrumentation.httpx import HTTPXClientInstrumentor
from opentelemetry.instrumentation.sqlalchemy import SQLAlchemyInstrumentor
from pydantic_ai import Agent, InstrumentationSettings
from pydantic_ai.messages import ModelResponse, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from tests.support.pipeline import Pipeline
from tests.support.receivers import HttpReceiver


def serve_two_requests(pipeline, upstream):
    provider = pipeline.tracer_provider
    database = sqlalchemy.create_engine(
        "sqlite://", poolclass=sqlalchemy.StaticPool, connect_args={"check_same_thread": False}
    )
    SQLAlchemyInstrumentor().instrument(engine=database, tracer_provider=provider, skip_dep_check=True)
    client = httpx.Client(base_url=upstream, trust_env=False)
    HTTPXClientInstrumentor.instrument_client(client, tracer_provider=provider)

    def look_up(order: str) -> str:
        client.post("/v1/logs", params={"order": order})
        with database.connect() as connection:
            return connection.exec_driver_sql(f"SELECT '{order}'").scalar()

    def model(messages, info):
        if len(messages) == 1:
            return ModelResponse([ToolCallPart("look_up", {"order": "CANARY-7"})])
        raise RuntimeError(f"POST http://testserver/chat was refused for {messages[0].parts[-1].content}")

    Agent.instrument_all(InstrumentationSettings(tracer_provider=provider))
    agent = Agent(FunctionModel(model), name="support", tools=[look_up])
    app = FastAPI()

    @app.post("/chat")
    async def chat():
        look_up("before-the-run")
        try:
            await agent.run("CANARY question")
        finally:
            look_up("after-the-run")

    @app.get("/orders/{order}")
    def show(order: str):
        raise RuntimeError(f"there is no order {look_up(order)}")

    FastAPIInstrumentor.instrument_app(app, tracer_provider=provider)
    with TestClient(app, raise_server_exceptions=False) as browser:
        assert browser.post("/chat?lang=de").status_code == browser.get("/orders/12").status_code == 500
    SQLAlchemyInstrumentor().uninstrument()
    return pipeline.spans()


@pytest.fixture(scope="module")
def outcome():
    with HttpReceiver() as upstream, Pipeline(guarded=False) as plain, Pipeline() as guarded:
        yield guarded, serve_two_requests(plain, upstream.endpoint), serve_two_requests(guarded, upstream.endpoint)


def split(spans):
    """The ordinary spans outside the run, and those inside it."""
    by_id = {span.context.span_id: span for span in spans}
    outside, inside = [], []
    for span in spans:
        parent = span.parent and by_id[span.parent.span_id]
        if span.instrumentation_scope.name != "pydantic-ai":
            (inside if parent and parent.instrumentation_scope.name == "pydantic-ai" else outside).append(span)
    return outside, inside


def test_the_spans_outside_the_run_keep_every_attribute(outcome):
    _, plain, guarded = outcome
    before, after = ([(span.name, dict(span.attributes)) for span in split(spans)[0]] for spans in (plain, guarded))
    assert after == before and len(after) > 12
    assert "before-the-run" in str(after) and "lang=de" in str(after)


def test_the_runs_content_is_nowhere_and_the_spans_inside_it_keep_their_shape(outcome):
    pipeline, plain, guarded = outcome
    assert any("CANARY" in str(span.attributes) for span in split(plain)[1])
    pipeline.assert_no_leak("CANARY")
    attributes = {key: value for span in split(guarded)[1] for key, value in span.attributes.items()}
    assert attributes["db.statement"] == "SELECT ?"
    assert attributes["http.url"].startswith("http://127.0.0.1:") and attributes["http.url"].count("/") == 2


def test_the_runs_error_keeps_its_frames_and_the_other_request_its_text(outcome):
    pipeline, *_ = outcome
    [chat], [orders] = (pipeline.span(name).events for name in ("POST /chat", "GET /orders/{order}"))
    assert "in model\n" in chat.attributes["exception.stacktrace"]
    assert orders.attributes["exception.message"] == "there is no order 12"
