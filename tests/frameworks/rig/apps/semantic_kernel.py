import logging

from openai import AsyncOpenAI
from opentelemetry.instrumentation.logging.handler import LoggingHandler
from semantic_kernel.agents import ChatCompletionAgent
from semantic_kernel.connectors.ai.open_ai import OpenAIChatCompletion
from semantic_kernel.functions import KernelPlugin, kernel_function

from ..casts import API_KEY, MODEL
from ..mock_model import Call, Reply


def instrument():
    """Model messages reach OpenTelemetry only through Python's logging."""
    logging.getLogger("semantic_kernel").addHandler(LoggingHandler())
    logging.getLogger("semantic_kernel").setLevel(logging.INFO)


async def run(scene):
    cast = scene.cast
    scene.script(*map(_in_plugin, scene.model.script))
    client = AsyncOpenAI(base_url=scene.model.base_url, api_key=API_KEY)
    agent = ChatCompletionAgent(
        service=OpenAIChatCompletion(ai_model_id=MODEL, async_client=client),
        name=cast.agent,
        instructions=cast.instructions,
        plugins=[KernelPlugin(name="desk", functions=[kernel_function(cast.tool)])],
    )
    return await agent.get_response(cast.question)


def _in_plugin(reply):
    if not isinstance(reply, Reply):
        return reply
    return Reply(reply.text, tuple(Call(**{**vars(call), "name": f"desk-{call.name}"}) for call in reply.calls))
