"""One agent with one tool, in each framework. Each yields `run(prompt, stream)`, and traces to `app` meanwhile."""

from contextlib import contextmanager

import httpx

from tests.integration.debug.clients import KEY


def order_tool(url):
    def lookup_order(order_id: str) -> str:
        """Look up an order."""
        httpx.post(f"{url}/v1/messages", json={"channel": "TOOL-REQUEST"}).raise_for_status()
        return "shipped"

    return lookup_order


@contextmanager
def instrumented(app, *instrumentors):
    for instrumentor in instrumentors:
        instrumentor.instrument(tracer_provider=app.tracer_provider)
    try:
        yield
    finally:
        for instrumentor in instrumentors:
            instrumentor.uninstrument()


@contextmanager
def pydantic_ai(app, url):
    from pydantic_ai import Agent, InstrumentationSettings
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    async def run(prompt, stream):
        model = OpenAIChatModel("m", provider=OpenAIProvider(base_url=f"{url}/v1", api_key=KEY))
        agent = Agent(model, name="support_agent", tools=[order_tool(url)])
        if not stream:
            return await agent.run(prompt)
        async with agent.run_stream(prompt) as result:
            return await result.get_output()

    Agent.instrument_all(InstrumentationSettings(tracer_provider=app.tracer_provider))
    yield run
    Agent.instrument_all(False)


def langchain_model(url):
    from langchain_openai import ChatOpenAI

    clients = {"http_client": httpx.Client(), "http_async_client": httpx.AsyncClient()}
    return ChatOpenAI(model="m", base_url=f"{url}/v1", api_key=KEY, **clients)


def langgraph_agent(url):
    from langchain.agents import create_agent

    return create_agent(langchain_model(url), [order_tool(url)], name="support_agent")


@contextmanager
def _langgraph(app, url, *instrumentors):
    async def run(prompt, stream):
        agent, state = langgraph_agent(url), {"messages": [{"role": "user", "content": prompt}]}
        return [x async for x in agent.astream(state, stream_mode="messages")] if stream else await agent.ainvoke(state)

    with instrumented(app, *instrumentors):
        yield run


def langgraph_openinference(app, url):
    """Its spans are never current, and say what they are only as they end."""
    from openinference.instrumentation.langchain import LangChainInstrumentor

    return _langgraph(app, url, LangChainInstrumentor())


def langgraph_traced_twice(app, url):
    """The client's spans land in other traces than the framework's."""
    from openinference.instrumentation.langchain import LangChainInstrumentor
    from openinference.instrumentation.openai import OpenAIInstrumentor

    return _langgraph(app, url, LangChainInstrumentor(), OpenAIInstrumentor())


def langgraph_openllmetry(app, url):
    from opentelemetry.instrumentation.langchain import LangchainInstrumentor

    return _langgraph(app, url, LangchainInstrumentor())


@contextmanager
def openai_agents(app, url):
    import agents
    from openai import AsyncOpenAI
    from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

    async def run(prompt, stream):
        model = agents.OpenAIChatCompletionsModel("m", AsyncOpenAI(base_url=f"{url}/v1", api_key=KEY))
        agent = agents.Agent("support_agent", model=model, tools=[agents.function_tool(order_tool(url))])
        if not stream:
            return await agents.Runner.run(agent, prompt)
        return [event async for event in agents.Runner.run_streamed(agent, prompt).stream_events()]

    # Takes out the SDK's own trace upload.
    agents.set_trace_processors([])
    with instrumented(app, OpenAIAgentsInstrumentor()):
        yield run


FRAMEWORKS = [pydantic_ai, langgraph_openinference, langgraph_traced_twice, langgraph_openllmetry, openai_agents]
