"""One agent named `support` on each framework. Each function takes its tools, and returns the answer."""

import asyncio

import agents
import pydantic_ai
from google.adk.agents import LlmAgent
from google.adk.agents.run_config import RunConfig, StreamingMode
from google.adk.events import Event
from google.adk.integrations.openai import OpenAILlm
from google.adk.runners import InMemoryRunner
from google.genai.types import Content, Part
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from openai import AsyncOpenAI

QUESTION = "Refund order A-1"
MODES = ["plain", "streamed"]


def on_pydantic_ai(tools, mode="plain", history=(), model="openai-chat:m", **options):
    agent = pydantic_ai.Agent(model, name="support", tools=tools, **options)

    async def run():
        if mode == "plain":
            return (await agent.run(QUESTION, message_history=history)).output
        async with agent.run_stream(QUESTION, message_history=history) as stream:
            return await stream.get_output()

    return asyncio.run(run())


def on_langgraph(tools, mode="plain", history=(), **options):
    """Plain is synchronous, where tools run on a thread pool, and streamed is asynchronous."""
    agent = create_agent(ChatOpenAI(model="m", max_retries=0, **options), tools, name="support")
    request = {"messages": [*history, ("user", QUESTION)]}
    if mode == "plain":
        return agent.invoke(request)["messages"][-1].text

    async def stream():
        return [part async for part in agent.astream(request, stream_mode=["messages", "values"])]

    return asyncio.run(stream())[-1][1]["messages"][-1].text


def on_openai_agents(tools, mode="plain", history=(), **options):
    tools = [agents.function_tool(tool) if callable(tool) and not hasattr(tool, "name") else tool for tool in tools]

    async def run():
        agent = agents.Agent("support", model=agents_model(), tools=tools, **options)
        items = [*history, {"role": "user", "content": QUESTION}]
        if mode == "plain":
            return (await agents.Runner.run(agent, items)).final_output
        result = agents.Runner.run_streamed(agent, items)
        async for _ in result.stream_events():
            pass
        return result.final_output

    return asyncio.run(run())


def agents_model():
    return agents.OpenAIResponsesModel("m", AsyncOpenAI(max_retries=0))


def on_adk(tools, mode="plain", history=(), **options):
    runner = InMemoryRunner(LlmAgent(name="support", model=OpenAILlm(model="m"), tools=tools, **options))
    config = RunConfig(streaming_mode=StreamingMode.NONE if mode == "plain" else StreamingMode.SSE)

    async def run():
        session = await runner.session_service.create_session(app_name=runner.app_name, user_id="u")
        for content in history:
            event = Event(author="user" if content.role == "user" else "support", content=content)
            await runner.session_service.append_event(session, event)
        message = Content(role="user", parts=[Part(text=QUESTION)])
        events = runner.run_async(user_id="u", session_id=session.id, new_message=message, run_config=config)
        last = [event async for event in events][-1]
        return "".join(part.text for part in last.content.parts) if last.content else ""

    return asyncio.run(run())


FRAMEWORKS = {
    "pydantic-ai": on_pydantic_ai,
    "langgraph": on_langgraph,
    "openai-agents": on_openai_agents,
    "adk": on_adk,
}
