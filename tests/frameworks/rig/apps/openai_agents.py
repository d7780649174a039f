import importlib

import agents
from agents import Agent, ModelSettings, RunConfig, Runner, function_tool
from agents.mcp import MCPServerStdio
from openai import AsyncOpenAI
from opentelemetry import trace
from pydantic import create_model

from .. import mcp_server
from ..casts import API_KEY, MODEL, PIXEL, SESSION_ID, USER_ID
from ..mock_model import Reply

INSTRUMENTORS = {
    "openinference": [("openinference.instrumentation.openai_agents", "OpenAIAgentsInstrumentor", {})],
    "openllmetry": [("opentelemetry.instrumentation.openai_agents", "OpenAIAgentsInstrumentor", {})],
    "otel": [
        (
            "opentelemetry.instrumentation.genai.openai_agents",
            "OpenAIAgentsInstrumentor",
            {"disable_openai_trace_export": True},
        ),
        ("opentelemetry.instrumentation.genai.openai", "OpenAIInstrumentor", {}),
    ],
}
INSTRUMENTORS["openllmetry twice"] = [
    *INSTRUMENTORS["openllmetry"],
    ("opentelemetry.instrumentation.openai", "OpenAIInstrumentor", {}),
]


def instrument(by, api):
    agents.set_trace_processors([])  # Removes the SDK's upload to OpenAI.
    agents.set_default_openai_api(api)
    if by == "logfire":
        return _instrument_with_logfire()
    for module, name, options in INSTRUMENTORS[by]:
        getattr(importlib.import_module(module), name)().instrument(**options)


def _instrument_with_logfire():
    import logfire

    client = logfire.configure(local=True, send_to_logfire=False, console=False, fleet=False)
    client.config.get_tracer_provider().set_provider(trace.get_tracer_provider())
    client.instrument_openai_agents()


async def run(scene):
    cast = scene.cast
    provider = agents.OpenAIProvider(openai_client=AsyncOpenAI(base_url=scene.model.base_url, api_key=API_KEY))
    config = RunConfig(model=MODEL, model_provider=provider, group_id=SESSION_ID, trace_metadata={"user_id": USER_ID})
    agent, prompt = _agent(scene), cast.question
    if scene.name == "image":
        image = {"type": "input_image", "image_url": f"data:image/png;base64,{PIXEL}"}
        prompt = [{"type": "input_text", "text": prompt}, image]
    if scene.history:
        prompt = [{"role": role, "content": text} for role, text in [*scene.history, ("user", prompt)]]
    if scene.name == "resume":
        agent, prompt = scene.memory["result"].last_agent, scene.memory["result"].to_state()
        scene.expect(session_id=...)  # It is on no span of a resumed run.
        prompt.approve(scene.memory["result"].interruptions[0])
    turns = 2 if scene.name == "limit_error" else 10
    if scene.name.startswith("mcp"):
        async with MCPServerStdio(mcp_server.COMMAND, client_session_timeout_seconds=120) as server:
            result = await Runner.run(agent.clone(tools=[], mcp_servers=[server]), prompt, run_config=config)
    elif scene.streams:
        result = Runner.run_streamed(agent, prompt, run_config=config)
        await scene.read(result.stream_events())
    else:
        result = scene.memory["result"] = await Runner.run(agent, prompt, run_config=config, max_turns=turns)
    return result.final_output


def _agent(scene):
    cast = scene.cast
    retry = agents.ModelRetrySettings(max_retries=1, backoff={"initial_delay": 0}, policy=lambda context: True)
    settings = ModelSettings(include_usage=True, retry=retry if scene.name == "retry" else None)
    shared = {"instructions": cast.instructions, "model_settings": settings}
    abilities = {"tools": [function_tool(cast.tool, needs_approval=scene.name == "pause")]}
    helper = Agent(name=cast.helper, **abilities, **shared)
    match scene.name:
        case "nested":
            abilities = {"tools": [helper.as_tool("ask_helper", "Helps.")]}
            scene.delegate("ask_helper", {"input": cast.helper_task})
        case "handoff":
            abilities = {"handoffs": [agents.handoff(helper, "transfer_to_helper", "Helps.")]}
            scene.hand_off("transfer_to_helper", {})
        case "structured":
            abilities["output_type"] = create_model("Verdict", summary=str, score=int)
            scene.structure()
        case "direct":
            abilities["tool_use_behavior"] = "stop_on_first_tool"
        case "guardrail_error":
            abilities["output_guardrails"] = [agents.OutputGuardrail(_refuse)]
            scene.script(Reply(cast.answer))
    return Agent(name=cast.agent, **abilities, **shared)


def _refuse(context, agent, output):
    return agents.GuardrailFunctionOutput(output_info=output, tripwire_triggered=True)
