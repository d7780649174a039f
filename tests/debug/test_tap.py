"""The HTTP tap, with bare httpx and httpx2 clients. The real model clients are in tests/integration/debug."""

import asyncio
import contextvars
import gc
import json
import subprocess
import sys
import weakref

import httpx
import httpx2
import pytest
from opentelemetry.trace import StatusCode, set_span_in_context

import agent_capture
from agent_capture.debug.bodies import MAX_BODY_BYTES, TRUNCATED_KEY
from agent_capture.debug.console import response_lines
from tests.debug.model_server import THOUGHT
from tests.debug.support import App, chat_attributes, execution_of

CHAT = "/v1/chat/completions"


def ask(prompt="hello", **rest):
    return {"model": "m", "messages": [{"role": "user", "content": prompt}], **rest}


@pytest.fixture
def client(server):
    # Without verification no certificates are loaded, which takes longer than a test.
    with httpx2.Client(base_url=server.url, verify=False, trust_env=False) as client:
        yield client


@pytest.mark.parametrize("package", [httpx, httpx2], ids=["httpx", "httpx2"])
@pytest.mark.parametrize("gzip", [False, True])
@pytest.mark.parametrize("stream", [False, True])
def test_bodies_are_what_crossed_the_wire(app, server, package, gzip, stream):
    server.gzip = gzip
    options = {"base_url": server.url, "verify": False, "trust_env": False}

    async def call():
        async with package.AsyncClient(**options) as client:
            with app.chat("from the span"):
                await client.post(CHAT, json=ask("é", stream=stream))

    with app.agent():
        with package.Client(**options) as client, app.chat("from the span"):
            client.post(CHAT, json=ask("😀", stream=stream))
        asyncio.run(call())
    assert app.sink.wire() == server.bodies() and len(server.served) == 2


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("path", "finish_reason"),
    [
        (CHAT, "stop"),
        ("/v1/responses", "completed"),
        ("/v1/messages", "end_turn"),
        ("/model/m/invoke", "end_turn"),
        ("/model/m/invoke-with-response-stream", "end_turn"),
        ("/m:generateContent", "STOP"),
        ("/v1beta/interactions", "completed"),
    ],
)
def test_finish_reason_and_reasoning_of_each_format(app, client, path, finish_reason, stream):
    with app.chat():
        client.post(path, json=ask(stream=stream))
    [turn] = app.sink.turns()
    assert (turn.response.finish_reason, turn.response.reasoning_content) == (finish_reason, THOUGHT)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("path", ["/v1/completions", "/v1beta/interactions", "/model/m/invoke-with-response-stream"])
def test_the_answer_is_found_in_each_format(app, server, client, path, stream):
    with app.agent():
        client.post(path, json=ask(stream=stream))
    assert app.sink.wire() == server.bodies()
    assert response_lines(server.served[0].response) == [("assistant", "echo: hello")]


def test_an_error_in_bedrocks_stream_gives_nothing(app, server, client):
    with app.agent():
        client.post("/model/m/invoke-with-response-stream", json=ask("[oops]"))
    assert server.served and not app.sink.calls


def test_a_chunk_reaches_the_application_before_the_next_is_sent(app, server, client):
    with app.chat(), client.stream("POST", CHAT, json=ask("[hang]", stream=True)) as response:
        lines = response.iter_lines()
        assert json.loads(next(lines).removeprefix("data: ")) == server.served[0].response[0]
        assert not app.sink.calls
        server.resume.set()
        assert [line for line in lines if line][-1] == "data: [DONE]"
    assert app.sink.wire() == server.bodies()


@pytest.mark.parametrize("gzip", [False, True])
@pytest.mark.parametrize(
    ("path", "closing"), [(CHAT, "[DONE]"), ("/v1/messages", "message_stop"), ("/v1/responses", "response.completed")]
)
def test_a_stream_in_one_chunk_is_a_turn_only_if_it_was_read_to_its_closing_event(
    app, server, client, path, closing, gzip
):
    server.gzip = gzip
    for last in ("data:", closing):
        with app.chat("question"), client.stream("POST", path, json=ask("[burst]", stream=True)) as response:
            next(line for line in response.iter_lines() if line.startswith("data:") and last in line)
    assert app.sink.wire() == server.bodies()[1:]


@pytest.mark.parametrize(
    ("path", "answer"),
    [
        ("/v1/messages", {"content": [], "stop_reason": "end_turn"}),
        ("/responses", {"output": [], "status": "completed"}),
    ],
)
def test_a_compatible_server_need_not_name_its_replys_type(app, path, answer):
    client = httpx.Client(transport=httpx.MockTransport(lambda request: httpx.Response(200, json=answer)))
    with app.chat():
        client.post(f"http://127.0.0.1{path}", json=ask())
    assert app.sink.wire() == [(ask(), answer)]


@pytest.mark.parametrize("on_wire", [False, True])
@pytest.mark.parametrize(
    ("scope", "change", "turns"),
    [
        ("other", {}, 1),
        ("app", {}, 2),
        ("other", {"gen_ai.request.model": "x"}, 2),
        ("other", chat_attributes("a", "?"), 2),
    ],
)
def test_unrelated_spans_are_one_turn_if_they_tell_of_one_call(app, client, on_wire, scope, change, turns):
    with app.agent() as run:
        start, attributes = app.tracer(scope).start_span, chat_attributes("a", "echo: a") | change
        apart = contextvars.Context().run(start, "chat m", set_span_in_context(run), attributes=attributes)
        with app.chat("a", "echo: a"):
            if on_wire:
                client.post(CHAT, json=ask("a"))
        apart.end()
    assert len(app.sink.turns()) == turns


def test_a_stream_that_is_read_after_its_span_ended_is_one_turn(app, server, client):
    with app.agent():
        with app.chat("question"):
            response = client.send(client.build_request("POST", CHAT, json=ask(stream=True)), stream=True)
        assert not app.sink.calls
        response.read()
    assert app.sink.wire() == server.bodies()


@pytest.mark.parametrize("prompt", ["[400]", "[oops]"])
def test_an_error_that_the_span_does_not_show_gives_nothing(app, client, prompt):
    with app.chat(prompt):
        client.post(CHAT, json=ask(prompt, stream=True))
    assert not app.sink.calls


def test_a_fallback_that_the_tap_cannot_see_is_served_by_the_span(app, client):
    with app.chat("question", "the other provider's answer"):
        client.post(CHAT, json=ask("[400]"))
    assert [turn.response.source for turn in app.sink.turns()] == ["span"]


def test_a_streamed_upload_is_served_by_the_span(app, client):
    data = json.dumps(ask()).encode()
    with app.chat("question", "answer"):
        client.post(CHAT, content=iter([data]), headers={"content-length": str(len(data))})
    assert [turn.request.source for turn in app.sink.turns()] == ["span"]


def test_a_hand_written_loop_needs_no_model_span(app, server, client):
    with agent_capture.invocation("support", tracer_provider=app.tracer_provider) as run:
        client.post(CHAT, json=ask("one"))
        with agent_capture.tool("lookup"):
            pass
        with app.tracer().start_as_current_span("step"), app.tracer().start_as_current_span("attempt"):
            client.post(CHAT, json=ask("two"))
    assert app.sink.wire() == server.bodies() and len(server.served) == 2
    assert {turn[:2] for turn in app.sink.turns()} == {(execution_of(run.span), "support")}


def test_a_span_that_is_written_after_the_call_does_not_repeat_it(app, server, client):
    with app.agent():
        client.post(CHAT, json=ask("one"))
        app.turn("one", "echo: one")
        app.turn("two", "from a client that the tap cannot see")
    assert [turn.request.source for turn in app.sink.turns()] == ["wire", "span"]


@pytest.mark.parametrize("in_run", [False, True])
def test_a_span_that_says_only_later_what_it_is(app, server, client, in_run):
    outer = app.agent() if in_run else app.tracer().start_as_current_span("POST /chat")
    with outer, app.tracer().start_as_current_span("call") as span:
        client.post(CHAT, json=ask())
        span.set_attributes(chat_attributes("hello", "reworded"))
    assert app.sink.wire() == server.bodies()


@pytest.mark.parametrize(("fixed_id", "source"), [(None, "wire"), ("1", "span"), ("one-id-for-every-reply", "span")])
def test_spans_that_are_never_current_find_their_calls_by_a_unique_reply_id(app, server, client, fixed_id, source):
    server.fixed_id = fixed_id
    with app.agent():
        spans = {x: app.tracer().start_span("chat m", attributes=chat_attributes(x * 9, "echo")) for x in "abc"}
        for x in "cab":
            spans[x].set_attribute("gen_ai.response.id", client.post(CHAT, json=ask(x * 9)).json()["id"])
        for span in spans.values():
            span.end()
    requests = [turn.request for turn in app.sink.turns()]
    assert [request.source for request in requests] == [source] * 3
    assert all(x * 9 in str(request.body) for x, request in zip("abc", requests, strict=True))


def test_a_span_whose_end_is_backdated_finds_its_call(app, server, client):
    with app.agent():
        span = app.tracer().start_span("chat m", attributes=chat_attributes("hello", "reworded"))
        client.post(CHAT, json=ask())
        span.end(span.start_time + 1)
    assert app.sink.wire() == server.bodies()


def test_a_call_that_cannot_be_told_from_another_is_served_by_the_span(app, client):
    with app.agent():
        spans = [app.tracer().start_span("chat m", attributes=chat_attributes(answer="?")) for _ in "ab"]
        for prompt in "ab":
            client.post(CHAT, json=ask(prompt))
        for span in spans:
            span.end()
    assert [turn.request.source for turn in app.sink.turns()] == ["span", "span"]


@pytest.mark.parametrize("path", ["/orders", "/v1/messages", CHAT])
def test_a_tools_own_call_is_in_no_event(app, client, path):
    with app.agent():
        with app.tool():
            client.post(path, json=ask("TOOL-REQUEST"))
        with app.chat("question", "answer"):
            client.post(path, json={"channel": "TOOL-REQUEST"})
        client.post(path, json={"channel": "TOOL-REQUEST"})
    assert len(app.sink.turns()) == 1 and "TOOL-" not in app.sink.text()


@pytest.mark.parametrize(
    ("key", "agent", "tool"),
    [("gen_ai.operation.name", "invoke_agent", "execute_tool"), ("openinference.span.kind", "AGENT", "TOOL")],
)
def test_agents_and_tools_that_say_what_they_are_after_their_start(app, server, client, key, agent, tool):
    start = app.tracer().start_as_current_span
    with start("run") as run:
        run.set_attribute(key, agent)
        with start("lookup") as span:
            span.set_attribute(key, tool)
            with start("step"), start("attempt"):
                client.post(CHAT, json=ask("TOOL-REQUEST"))
        with start("step"), start("attempt"):
            client.post(CHAT, json=ask())
    assert app.sink.wire() == server.bodies()[1:]
    assert [turn.execution for turn in app.sink.turns()] == [record.invocation_id for record in app.records()]


def test_an_ordinary_span_around_a_call_passes_untouched(app, client):
    with app.tracer().start_as_current_span("job") as span:
        client.post(CHAT, json=ask())
        span.set_status(StatusCode.ERROR, "own words")
    assert "own words" in app.spans()[0].status.description


def test_another_set_ups_calls_are_not_captured(app, server, client):
    other = App()
    with other.agent(), other.chat():
        client.post(CHAT, json=ask())
    contextvars.Context().run(client.post, CHAT, json=ask())
    assert not app.sink.calls and other.sink.wire() == server.bodies()[:1]


def test_wire_bodies_past_the_limit_are_cut_and_marked(app):
    answer = {"choices": [{"message": {"content": "y" * MAX_BODY_BYTES}}]}
    client = httpx.Client(transport=httpx.MockTransport(lambda request: httpx.Response(200, json=answer)))
    with app.chat():
        assert client.post(f"http://127.0.0.1{CHAT}", json=ask("x" * MAX_BODY_BYTES)).json() == answer
    [bodies] = app.sink.wire()
    assert [(body[TRUNCATED_KEY], len(body["head"])) for body in bodies] == [(True, MAX_BODY_BYTES)] * 2
    assert app.problems() == {"debug_body_cut": 2}


def test_calls_that_wait_for_a_span_are_bounded(app, client, monkeypatch):
    monkeypatch.setattr("agent_capture.debug.exchange.MAX_POOL_BYTES", 25_000)
    with app.tracer().start_as_current_span("job"):
        for _ in range(5):
            client.post(CHAT, json=ask("x" * 10_000))
    assert app.problems() == {"debug_wire_evicted": 3}


def test_nothing_of_a_finished_run_is_kept(app, client):
    with app.agent(), app.chat("question") as span:
        step = weakref.ref(app.processor.engine.tracker.grouping.find(span.get_span_context()[:2]))
        response = client.post(CHAT, json=ask())
    app.flush()
    gc.collect()
    assert response.is_success and step() is None


def test_shutdown_removes_the_patch():
    original = httpx2.Client._send_single_request
    with App():
        assert httpx2.Client._send_single_request is not original
    assert httpx2.Client._send_single_request is original


def test_nothing_is_patched_or_imported_unless_debug_is_set():
    script = """
import sys, httpx, agent_capture
from opentelemetry.sdk.trace import TracerProvider

def state(package):
    return dict(vars(package.Client)), dict(vars(package.AsyncClient))

before, finders, provider = state(httpx), list(sys.meta_path), TracerProvider()
agent_capture.install(provider)
with agent_capture.invocation("support", tracer_provider=provider):
    pass
provider.force_flush()
assert state(httpx) == before and sys.meta_path == finders
assert not [name for name in sys.modules if name.startswith("agent_capture.debug")]

agent_capture.install(provider, debug=type("Sink", (), {"on_event": print})())
assert state(httpx) != before and "httpx2" not in sys.modules
import httpx2
assert httpx2.Client._send_single_request.__wrapped__
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)
