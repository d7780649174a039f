import base64

from pydantic_ai import Agent, BinaryContent, DeferredToolRequests, DeferredToolResults, InstrumentationSettings, Tool
from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart, UserPromptPart
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.usage import UsageLimits

from ..casts import API_KEY, MODEL, PIXEL, USER_ID, Verdict


def instrument(**settings):
    Agent.instrument_all(InstrumentationSettings(**settings))


async def run(scene):
    agent, prompt, options = _agent(scene), scene.cast.question, {"metadata": {"user_id": USER_ID}}
    options["message_history"] = [
        ModelRequest([UserPromptPart(text)]) if role == "user" else ModelResponse([TextPart(text)])
        for role, text in scene.history
    ]
    if scene.name == "image":
        prompt = [prompt, BinaryContent(base64.b64decode(PIXEL), media_type="image/png")]
    if scene.name == "limit_error":
        options["usage_limits"] = UsageLimits(request_limit=2)
    if scene.name == "resume":
        prompt, paused = None, scene.memory["result"]
        approvals = {call.tool_call_id: True for call in paused.output.approvals}
        options["message_history"] = paused.all_messages()
        options["deferred_tool_results"] = DeferredToolResults(approvals=approvals)
    if scene.streams:
        async with agent.run_stream_events(prompt, **options) as events:
            return (await scene.read(events))[-1].result.output
    result = scene.memory["result"] = await agent.run(prompt, **options)
    return result.output


def _agent(scene):
    cast = scene.cast
    model = OpenAIChatModel(MODEL, provider=OpenAIProvider(base_url=scene.model.base_url, api_key=API_KEY))
    options = {"instructions": cast.instructions, "tools": [cast.tool]}
    match scene.name:
        case "nested":
            helper = Agent(model, name=cast.helper, **options)

            async def ask_helper(task: str) -> str:
                return (await helper.run(task)).output

            options["tools"] = [ask_helper]
            scene.delegate("ask_helper", {"task": cast.helper_task})
        case "retry":
            model = FallbackModel(model, model)
        case "structured":
            options["output_type"] = Verdict
            scene.structure("final_result")
        case "pause" | "resume":
            options |= {"tools": [Tool(cast.tool, requires_approval=True)], "output_type": [str, DeferredToolRequests]}
    return Agent(model, name=cast.agent, **options)
