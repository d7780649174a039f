"""A hand-written loop on the openai client. Its own spans hold no content."""

import importlib
import json

from openai import OpenAI
from opentelemetry import trace

from ..casts import API_KEY, MODEL, PIXEL, SESSION_ID, USER_ID


def instrument(module):
    importlib.import_module(module).OpenAIInstrumentor().instrument()


def run(scene):
    return loop(scene, OpenAI(base_url=scene.model.base_url, api_key=API_KEY).chat.completions.create)


def loop(scene, create):
    cast = scene.cast
    content = cast.question
    if scene.name == "image":
        image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PIXEL}"}}
        content = [{"type": "text", "text": content}, image]
    turns = [("system", cast.instructions), *scene.history, ("user", content)]
    messages = [{"role": role, "content": text} for role, text in turns]
    attributes = {"gen_ai.agent.name": cast.agent, "gen_ai.conversation.id": SESSION_ID, "user.id": USER_ID}
    with _span("invoke_agent", cast.agent, attributes):
        while True:
            text, calls = _complete(create, messages, scene.streams)
            if not calls:
                return text
            messages.append({"role": "assistant", "content": text, "tool_calls": calls})
            messages += [{"role": "tool", "tool_call_id": c["id"], "content": _execute(cast.tool, c)} for c in calls]


def _span(operation, target, attributes):
    attributes = {"gen_ai.operation.name": operation, **attributes}
    return trace.get_tracer("example.agent").start_as_current_span(f"{operation} {target}", attributes=attributes)


def _complete(create, messages, streams):
    request = {"model": MODEL, "messages": messages}
    if streams:
        chunks = create(**request, stream=True, stream_options={"include_usage": True})
        parts = [choice.delta for chunk in chunks for choice in chunk.choices]
    else:
        parts = [create(**request).choices[0].message]
    calls = [call.model_dump(exclude={"index"}) for part in parts for call in part.tool_calls or []]
    return "".join(part.content or "" for part in parts) or None, calls


def _execute(tool, call):
    attributes = {"gen_ai.tool.name": tool.__name__, "gen_ai.tool.call.id": call["id"]}
    try:
        with _span("execute_tool", tool.__name__, attributes):
            return tool(**json.loads(call["function"]["arguments"]))
    except LookupError as error:
        return f"Error: {error}"
