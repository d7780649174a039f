import importlib

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_agentchat.tools import AgentTool
from autogen_core.model_context import UnboundedChatCompletionContext
from autogen_core.models import AssistantMessage, UserMessage
from autogen_ext.models.openai import OpenAIChatCompletionClient

from ..casts import API_KEY, MODEL


def instrument(module, name="OpenAIInstrumentor"):
    getattr(importlib.import_module(module), name)().instrument()


async def run(scene):
    cast = scene.cast
    usage = {"stream_options": {"include_usage": True}} if scene.streams else {}
    client = OpenAIChatCompletionClient(model=MODEL, base_url=scene.model.base_url, api_key=API_KEY, **usage)
    shared = {"model_client": client, "system_message": cast.instructions, "description": "Helps."}
    shared |= {"max_tool_iterations": 1 if scene.name == "direct" else 4, "model_client_stream": scene.streams}
    tools = [cast.tool]
    if scene.name == "nested":
        tools = [AgentTool(AssistantAgent(cast.helper, tools=tools, **shared), return_value_as_last_message=True)]
        scene.delegate(cast.helper, {"task": cast.helper_task})
    kinds = {"user": UserMessage, "assistant": AssistantMessage}
    history = [kinds[role](content=text, source=role) for role, text in scene.history]
    agent = AssistantAgent(cast.agent, tools=tools, model_context=UnboundedChatCompletionContext(history), **shared)
    if scene.name == "team":
        agent = RoundRobinGroupChat([agent], max_turns=1)
    if scene.streams:
        return (await scene.read(agent.run_stream(task=cast.question)))[-1].messages[-1].content
    return (await agent.run(task=cast.question)).messages[-1].content
