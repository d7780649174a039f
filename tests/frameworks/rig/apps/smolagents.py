from openinference.instrumentation import using_attributes
from openinference.instrumentation.smolagents import SmolagentsInstrumentor
from smolagents import CodeAgent, OpenAIModel, Tool
from smolagents.agents import EMPTY_PROMPT_TEMPLATES

from ..casts import API_KEY, MODEL, SESSION_ID, USER_ID
from ..mock_model import Call, Reply


def instrument():
    SmolagentsInstrumentor().instrument()


def run(scene):
    cast = scene.cast

    class Lookup(Tool):
        name, description, output_type = cast.tool.__name__, "Looks up.", "any"
        inputs = {name: {"type": "any", "description": name} for name in cast.arguments[0]}  # noqa: RUF012
        skip_forward_signature_validation = True

        def forward(self, *arguments, **named):
            return cast.tool(*arguments, **named)

    scene.script(*(_as_code(reply) if isinstance(reply, Reply) else reply for reply in scene.model.script))
    agent = CodeAgent(
        name=cast.agent,
        tools=[Lookup()],
        model=OpenAIModel(model_id=MODEL, api_base=scene.model.base_url, api_key=API_KEY),
        prompt_templates={**EMPTY_PROMPT_TEMPLATES, "system_prompt": cast.instructions},
        verbosity_level=-1,
        stream_outputs=scene.streams,
    )
    with using_attributes(session_id=SESSION_ID, user_id=USER_ID):
        result = agent.run(cast.question, stream=scene.streams)
        return list(result)[-1].output if scene.streams else result


def _as_code(reply):
    calls = reply.calls or (Call("final_answer", {"answer": reply.text}, reply.text),)
    lines = [f"print({call.name}(**{call.arguments!r}))" for call in calls]
    return Reply("\n".join(["Thought: next step.", "<code>", *lines, "</code>"]), written_calls=calls)
