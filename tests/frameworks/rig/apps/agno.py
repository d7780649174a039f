import base64

from agno.agent import Agent
from agno.media import Image
from agno.models.message import Message
from agno.models.openai import OpenAIChat
from agno.team import Team
from agno.tools import tool
from agno.workflow import Step, Workflow
from openinference.instrumentation.agno import AgnoInstrumentor

from ..casts import API_KEY, MODEL, PIXEL, SESSION_ID, USER_ID
from ..mock_model import Reply


def instrument():
    AgnoInstrumentor().instrument()


def run(scene):
    cast = scene.cast
    model = OpenAIChat(id=MODEL, base_url=scene.model.base_url, api_key=API_KEY)
    shared = {"model": model, "instructions": cast.instructions, "telemetry": False}
    lookup = tool(requires_confirmation=scene.name == "pause")(cast.tool)
    retries = {"retries": 1, "delay_between_retries": 0} if scene.name == "retry" else {}
    agent = Agent(name=cast.agent, tools=[lookup], **retries, **shared)
    helper = Agent(name=cast.helper, id="helper", tools=[lookup], **shared)
    if scene.name == "nested":
        agent = Team(name=cast.agent, members=[helper], system_message=cast.instructions, **shared)
        scene.delegate("delegate_task_to_member", {"member_id": "helper", "task": cast.helper_task})
    if scene.name == "sequence":
        steps = [Step(name="draft", agent=agent), Step(name="check", agent=helper)]
        agent = Workflow(name="two_steps", steps=steps, telemetry=False)
        scene.script(Reply(cast.helper_answer), scene.lookup, scene.answer)

    options = {"input": cast.question, "user_id": USER_ID, "session_id": SESSION_ID}
    if scene.name == "image":
        options["images"] = [Image(content=base64.b64decode(PIXEL), format="png")]
    elif scene.history:
        options["input"] = [
            Message(role=role, content=text) for role, text in [*scene.history, ("user", cast.question)]
        ]
    if scene.streams or scene.name == "cancelled":
        return _run_async(agent, options, scene)
    return agent.run(**options).content


async def _run_async(agent, options, scene):
    if not scene.streams:
        return (await agent.arun(**options)).content
    events = await scene.read(agent.arun(**options, stream=True))
    return "".join(event.content or "" for event in events[-2:])
