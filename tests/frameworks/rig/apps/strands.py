import base64

from mcp import StdioServerParameters, stdio_client
from strands import Agent, ModelRetryStrategy, tool
from strands.hooks import BeforeToolCallEvent
from strands.models.openai import OpenAIModel
from strands.multiagent import GraphBuilder
from strands.tools.mcp import MCPClient

from .. import mcp_server
from ..casts import API_KEY, MODEL, PIXEL, SESSION_ID, USER_ID
from ..mock_model import Reply


def instrument():
    """Strands traces by itself."""


async def run(scene):
    cast = scene.cast
    model = OpenAIModel(client_args={"base_url": scene.model.base_url, "api_key": API_KEY}, model_id=MODEL)
    shared = {"model": model, "system_prompt": cast.instructions, "callback_handler": None}
    shared["trace_attributes"] = {"session.id": SESSION_ID, "user.id": USER_ID}
    tools = [tool(cast.tool)]
    helper = Agent(name=cast.helper, tools=tools, **shared)
    if scene.name == "nested":
        tools = [helper.as_tool(description="Helps.")]
        scene.delegate(cast.helper, {"input": cast.helper_task}, ending="\n")
    if scene.name.startswith("mcp"):
        tools = [MCPClient(lambda: stdio_client(StdioServerParameters(**mcp_server.COMMAND)), startup_timeout=120)]
    agent = Agent(
        name=cast.agent,
        tools=tools,
        messages=[{"role": role, "content": [{"text": text}]} for role, text in scene.history],
        retry_strategy=ModelRetryStrategy(initial_delay=0),
        **shared,
    )

    prompt = cast.question
    if scene.name == "cancelled":
        scene.expect(model_turns=...)  # The unanswered request's span never ends.
    if scene.name == "image":
        prompt = [{"text": prompt}, {"image": {"format": "png", "source": {"bytes": base64.b64decode(PIXEL)}}}]
    if scene.name == "sequence":
        scene.script(Reply(cast.helper_answer), scene.lookup, scene.answer)
        graph = GraphBuilder()
        graph.add_edge(graph.add_node(agent, "draft"), graph.add_node(helper, "check"))
        return (await graph.build().invoke_async(prompt)).results["check"].result
    if scene.name == "pause":
        agent.hooks.add_callback(BeforeToolCallEvent, lambda event: event.interrupt("allow", reason=event.tool_use))
        scene.memory["paused"] = agent, await agent.invoke_async(prompt)
        return None
    if scene.name == "resume":
        agent, paused = scene.memory["paused"]
        prompt = [{"interruptResponse": {"interruptId": each.id, "response": "yes"}} for each in paused.interrupts]
    if scene.streams:
        return (await scene.read(agent.stream_async(prompt)))[-1]["result"]
    return await agent.invoke_async(prompt)
