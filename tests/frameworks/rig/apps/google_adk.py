import base64

import litellm
from google.adk.agents import LlmAgent, SequentialAgent
from google.adk.agents.run_config import RunConfig, StreamingMode
from google.adk.events import Event
from google.adk.models.lite_llm import LiteLlm
from google.adk.runners import InMemoryRunner
from google.adk.tools import FunctionTool
from google.adk.tools.agent_tool import AgentTool
from google.adk.tools.mcp_tool import McpToolset, StdioConnectionParams
from google.genai.types import Content, Part

from .. import mcp_server
from ..casts import API_KEY, MODEL, PIXEL, SESSION_ID, USER_ID
from ..mock_model import Reply


def instrument():
    """ADK traces by itself."""
    litellm.telemetry = False
    litellm.suppress_debug_info = True


async def run(scene):
    runner = InMemoryRunner(agent=_agent(scene), app_name="example")
    ids = {"user_id": USER_ID, "session_id": SESSION_ID}
    session = await runner.session_service.create_session(app_name="example", **ids)
    for role, text in scene.history:
        author, role = ("user", "user") if role == "user" else (scene.cast.agent, "model")
        event = Event(invocation_id="earlier", author=author, content=Content(role=role, parts=[Part(text=text)]))
        await runner.session_service.append_event(session, event)

    message = Content(role="user", parts=[Part(text=scene.cast.question)])
    if scene.name == "image":
        message.parts.append(Part.from_bytes(data=base64.b64decode(PIXEL), mime_type="image/png"))
    config = RunConfig(streaming_mode=StreamingMode.SSE if scene.streams else StreamingMode.NONE)
    config.max_llm_calls = 2 if scene.name == "limit_error" else 10
    events = await scene.read(runner.run_async(**ids, new_message=message, run_config=config))
    await runner.close()
    return events[-1].content.parts[0].text


def _agent(scene):
    cast = scene.cast
    model = LiteLlm(model=f"openai/{MODEL}", api_base=scene.model.base_url, api_key=API_KEY)
    shared = {"model": model, "instruction": cast.instructions}
    tool = FunctionTool(cast.tool, require_confirmation=scene.name == "pause")
    helper = LlmAgent(name=cast.helper, description="Helps.", tools=[tool], **shared)
    match scene.name:
        case "nested":
            scene.delegate(cast.helper, {"request": cast.helper_task})
            return LlmAgent(name=cast.agent, tools=[AgentTool(helper)], **shared)
        case "mcp" | "mcp_error":
            tool = McpToolset(connection_params=StdioConnectionParams(server_params=mcp_server.COMMAND, timeout=120))
        case "sequence":
            scene.script(Reply(cast.helper_answer), scene.lookup, scene.answer)
            return SequentialAgent(name=cast.agent, sub_agents=[LlmAgent(name="draft", **shared), helper])
    return LlmAgent(name=cast.agent, tools=[tool], **shared)
