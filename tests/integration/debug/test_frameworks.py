import asyncio
import threading

import pytest

from tests.integration.debug.clients import KEY
from tests.integration.debug.frameworks import FRAMEWORKS, langchain_model, langgraph_agent, langgraph_openinference

streamed_or_not = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@pytest.fixture(params=FRAMEWORKS)
def run(request, app, server):
    with request.param(app, server.url) as run:
        yield run


@streamed_or_not
@pytest.mark.parametrize("gzip", [False, True], ids=["plain", "gzip"])
def test_each_turn_comes_once_from_the_wire(app, server, run, stream, gzip):
    server.gzip = gzip
    asyncio.run(run("RAW question [500]", stream))
    assert app.sink.wire() == server.bodies() and len(server.served) == 2
    [record] = app.records()
    assert [turn[:3] for turn in app.sink.turns()] == [(record.invocation_id, "support_agent", n) for n in (1, 2)]
    assert [turn.response.finish_reason for turn in app.sink.turns()] == ["tool_calls", "stop"]
    assert KEY not in app.sink.text() and "TOOL-" not in app.sink.text()
    app.assert_no_leak("RAW question")


@pytest.mark.parametrize(("prompt", "stream"), [("[400]", False), ("[break]", True)])
def test_an_error_gives_nothing(app, run, prompt, stream):
    with pytest.raises(Exception, match=r"refused|peer closed|onnection"):
        asyncio.run(run(prompt, stream))
    assert not app.sink.calls


@streamed_or_not
def test_a_cancellation_gives_nothing(app, server, run, stream, request):
    if stream and "langgraph" in request.node.name:
        pytest.skip("a cancelled astream waits for its model call to finish")

    async def cancel():
        task = asyncio.create_task(run("[hang]", stream))
        assert await asyncio.to_thread(server.hanging.wait, 20)
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(cancel())
    assert not app.sink.calls


@streamed_or_not
def test_concurrent_runs_are_not_mixed(app, server, run, stream):
    server.gather, server.fixed_id = threading.Barrier(6), "1"

    async def run_all():
        await asyncio.gather(*(run(f"question {number}", stream) for number in range(6)))

    asyncio.run(run_all())
    runs = {record.invocation_id: [] for record in app.records()}
    for turn in app.sink.turns():
        runs[turn.execution].append((turn.request.body, turn.response.body))
    prompts = {each.prompt for each in server.served}
    expected = [[(each.request, each.response) for each in server.served if each.prompt == x] for x in prompts]
    assert len(runs) == 6 and all(turns in runs.values() for turns in expected)


def test_async_langchain_calls_outside_any_graph(app, server):
    async def call_all():
        model = langchain_model(server.url)
        await asyncio.gather(*(model.ainvoke(prompt) for prompt in "aabc"))

    server.gather = threading.Barrier(4)
    with langgraph_openinference(app, server.url):
        asyncio.run(call_all())
    assert len(app.sink.wire()) == 4 and all(pair in app.sink.wire() for pair in server.bodies())
    assert {turn[1:3] for turn in app.sink.turns()} == {("", 1)}


def test_a_blocking_langgraph_batch(app, server):
    with langgraph_openinference(app, server.url):
        langgraph_agent(server.url).batch([{"messages": [{"role": "user", "content": x}]} for x in "abc"])
    assert len(app.sink.wire()) == 6 and all(pair in app.sink.wire() for pair in server.bodies())
