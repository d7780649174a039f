"""MCP tools, through each framework and through the bare client."""

import asyncio
import sys
import warnings
from pathlib import Path

import agents
import mcp
import openai
import pytest
from agents.mcp import MCPServerStdio
from fastmcp.client.transports import StdioTransport
from google.adk.tools.mcp_tool import McpToolset, StdioConnectionParams
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from pydantic_ai.mcp import MCPToolset

from tests.frameworks.rig.mock_model import Call, Reply
from tests.integration.cases.agents_under_test import QUESTION, agents_model, on_adk, on_pydantic_ai

SERVER = str(Path(__file__).with_name("mcp_server.py"))


def with_pydantic_ai(arguments):
    on_pydantic_ai([], toolsets=[MCPToolset(StdioTransport(sys.executable, arguments, keep_alive=False))])


def with_adk(arguments):
    parameters = mcp.StdioServerParameters(command=sys.executable, args=arguments)
    on_adk([McpToolset(connection_params=StdioConnectionParams(server_params=parameters, timeout=60))])


async def with_openai_agents(arguments):
    parameters = {"command": sys.executable, "args": arguments}
    async with MCPServerStdio(parameters, client_session_timeout_seconds=60) as server:
        await agents.Runner.run(agents.Agent("support", model=agents_model(), mcp_servers=[server]), QUESTION)


async def with_langgraph(arguments):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from langchain.mcp import MCPAdapter
    async with MCPAdapter(StdioTransport(sys.executable, arguments, keep_alive=False)) as adapter:
        agent = create_agent(ChatOpenAI(model="m"), await adapter.list_tools(), name="support")
        await agent.ainvoke({"messages": [("user", QUESTION)]})


async def with_bare_client(arguments):
    parameters = mcp.StdioServerParameters(command=sys.executable, args=arguments)
    async with mcp.stdio_client(parameters) as streams, mcp.ClientSession(*streams) as session:
        await session.initialize()
        tools = [{"type": "function", "function": {"name": tool.name}} for tool in (await session.list_tools()).tools]
        reply = await openai.AsyncOpenAI().chat.completions.create(model="m", messages=[], tools=tools)
        [call] = reply.choices[0].message.tool_calls
        return (await session.call_tool(call.function.name, {"order": "A-1"})).content[0].text


@pytest.mark.parametrize("client", [with_pydantic_ai, with_adk, with_openai_agents, with_langgraph, with_bare_client])
def test_an_mcp_tool_does_not_run(case, model, tmp_path, client):
    model.load([Reply(calls=(Call("refund", {"order": "A-1"}),)), Reply("Done.")])
    with case(tools=[{"name": "refund", "result": "recorded refund"}]).replay() as run:
        told = client([SERVER, str(tmp_path / "calls")])
        if told is not None:
            told = asyncio.run(told)
    assert "recorded refund" in (told or str(run.record.tool_calls[0].result))
    assert not (tmp_path / "calls").exists()


def test_a_real_mcp_tool_runs_under_its_prefixed_name(case, model, tmp_path):
    transport = StdioTransport(sys.executable, [SERVER, str(tmp_path / "calls")], keep_alive=False)
    model.load([Reply(calls=(Call("shop_refund", {"order": "A-1"}),)), Reply("Done.")])
    with case().replay(real=["shop_refund"]):
        on_pydantic_ai([], toolsets=[MCPToolset(transport).prefixed("shop")])
    assert (tmp_path / "calls").read_text() == "A-1\n"
