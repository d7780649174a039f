import base64

from agent_framework import Agent, Content, Message, WorkflowBuilder, tool
from agent_framework.openai import OpenAIChatCompletionClient

from ..casts import API_KEY, MODEL, PIXEL
from ..mock_model import Reply


def instrument():
    """Agent Framework traces by itself."""


async def run(scene):
    cast = scene.cast
    client = OpenAIChatCompletionClient(model=MODEL, base_url=scene.model.base_url, api_key=API_KEY)
    tools = [tool(cast.tool, approval_mode="always_require" if scene.name == "pause" else "never_require")]
    agent, helper = (
        Agent(client=client, name=name, instructions=cast.instructions, tools=tools)
        for name in (cast.agent, cast.helper)
    )
    if scene.name in ("sequence", "sequence_error"):
        refusal = scene.refusal if scene.name == "sequence_error" else scene.answer
        scene.script(Reply(cast.helper_answer), scene.lookup, refusal)
        workflow = WorkflowBuilder(name="two_steps", start_executor=agent).add_edge(agent, helper).build()
        return (await workflow.run(cast.question)).get_outputs()[-1].text

    image = [Content.from_data(base64.b64decode(PIXEL), "image/png")] if scene.name == "image" else []
    messages = [*(Message(role, [text]) for role, text in scene.history), Message("user", [cast.question, *image])]
    if scene.streams:
        stream = agent.run(messages, stream=True)
        await scene.read(stream)
        return (await stream.get_final_response()).messages[-1].text
    return (await agent.run(messages)).text
