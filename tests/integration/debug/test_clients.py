import asyncio
import contextlib
import gc
import threading

import pytest

from tests.debug.model_server import THOUGHT
from tests.debug.support import execution_of
from tests.integration.debug.clients import CLIENTS, FURTHER_CLIENTS, KEY, Chat

streamed_or_not = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@pytest.fixture(params=CLIENTS)
def client(request, server):
    return request.param(server.url)


@pytest.fixture(params=["sync", "async"])
def call(request, client):
    return client.call if request.param == "sync" else lambda *args, **kw: asyncio.run(client.acall(*args, **kw))


@streamed_or_not
@pytest.mark.parametrize("gzip", [False, True], ids=["plain", "gzip"])
def test_bodies_equal_what_the_model_received_and_sent(app, server, call, stream, gzip):
    server.gzip = gzip
    with app.agent():
        with app.chat("the span's version"):
            call("RAW naïve 😀", stream)
        call("RAW [burst], with no model span", stream)
    assert app.sink.wire() == server.bodies() and len(server.served) == 2
    assert all(turn.response.finish_reason and turn.response.reasoning_content == THOUGHT for turn in app.sink.turns())
    assert app.sink.threads == {threading.current_thread()}
    assert KEY not in app.sink.text()
    app.assert_no_leak("RAW")


@streamed_or_not
@pytest.mark.parametrize("client", FURTHER_CLIENTS, indirect=True)
@pytest.mark.parametrize("prompt", ["hello", "[burst]"])
def test_further_apis_give_a_turn_with_no_model_span(app, server, call, stream, prompt):
    with app.agent():
        call(prompt, stream)
    assert app.sink.wire() == server.bodies() and len(server.served) == 1


@streamed_or_not
def test_a_retried_500_is_one_turn(app, server, call, stream):
    with app.agent(), app.chat():
        call("[500]", stream)
    assert len(server.refused) == len(server.served) == 1 and app.sink.wire() == server.bodies()


@pytest.mark.parametrize(("prompt", "stream"), [("[400]", False), ("[400]", True), ("[break]", True), ("[oops]", True)])
def test_an_error_gives_nothing(app, server, call, prompt, stream):
    with app.agent(), contextlib.suppress(Exception), app.chat(prompt):
        call(prompt, stream)
    assert (server.refused or server.served) and not app.sink.calls


@pytest.mark.parametrize("prompt", ["[hang]", "[burst]", "as it comes"])
def test_an_abandoned_stream_gives_nothing(app, server, call, prompt):
    with app.agent(), app.chat(prompt):
        call(prompt, True, limit=1)
    gc.collect()
    assert server.served and not app.sink.calls


@streamed_or_not
def test_a_cancellation_gives_nothing(app, server, client, stream):
    async def run():
        with app.agent(), app.chat("question"):
            await client.acall("[hang]", stream)

    async def cancel():
        task = asyncio.create_task(run())
        assert await asyncio.to_thread(server.hanging.wait, 20)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(cancel())
    assert not app.sink.calls


def test_concurrent_runs_keep_their_own_order_and_numbering(app, server):
    server.gather = threading.Barrier(8)

    async def run(number):
        with app.agent(f"agent-{number}") as span:
            for turn in (1, 2, 3):
                with app.chat():
                    await Chat(server.url).acall(f"{number}.{turn}", stream=turn == 2)
        return [(execution_of(span), f"agent-{number}", turn, f"{number}.{turn}") for turn in (1, 2, 3)]

    async def run_all():
        return await asyncio.gather(*map(run, range(8)))

    expected = [turn for turns in asyncio.run(run_all()) for turn in turns]
    found = [(*turn[:3], turn.request.body["messages"][0]["content"]) for turn in app.sink.turns()]
    assert sorted(found) == sorted(expected)
    assert all(pair in server.bodies() for pair in app.sink.wire())
