"""A session in text mode: no room, no audio, and nothing of LiveKit Cloud."""

import functools

from livekit.agents import Agent, AgentSession, function_tool, telemetry
from livekit.plugins import openai
from opentelemetry import trace

from ..casts import API_KEY, MODEL, SESSION_ID, USER_ID
from ..mock_model import Reply


def instrument():
    telemetry.set_tracer_provider(trace.get_tracer_provider(), metadata={"user.id": USER_ID, "session.id": SESSION_ID})


async def run(scene):
    cast = scene.cast

    @functools.wraps(cast.tool)
    async def tool(*args, **kwargs):
        return cast.tool(*args, **kwargs)

    class Assistant(Agent):
        pass

    agent = Assistant(id=cast.agent, instructions=cast.instructions, tools=[function_tool(tool)])
    model = openai.LLM(model=MODEL, base_url=scene.model.base_url, api_key=API_KEY)
    async with AgentSession(llm=model, vad=None, turn_handling={"turn_detection": "manual"}) as session:
        await session.start(agent, record=False)
        await session.say(cast.history[1])
        if scene.history:
            script = scene.model.script
            scene.script(Reply(cast.history[1]))
            await session.run(user_input=cast.history[0])
            scene.end_earlier_run(*cast.history)
            scene.script(*script)
        result = await session.run(user_input=cast.question)
    return result.events[-1].item.text_content
