"""python -m rig.bare MODULE URL REQUESTS: a service with no agent span, and an instrumented OpenAI client.

It prints capture's warnings. `install()` reads its settings from the environment.
"""

import json
import logging
import sys

from openai import OpenAI

import agent_capture

from . import backends
from .apps import openai_loop
from .casts import API_KEY, MODEL, TRAVEL
from .mock_model import MockModel
from .scenes import Scene
from .stage import request


def serve(scene):
    client = OpenAI(base_url=scene.model.base_url, api_key=API_KEY)
    messages = [{"role": "user", "content": scene.cast.question}]
    with request():
        reply = client.chat.completions.create(model=MODEL, messages=messages).choices[0].message
        [call] = scene.lookup.calls
        result = {"role": "tool", "tool_call_id": reply.tool_calls[0].id, "content": json.dumps(call.result)}
        client.chat.completions.create(model=MODEL, messages=[*messages, reply.to_dict(), result])


def main(module, url, requests):
    backends.otlp(url)
    logging.getLogger("agent_capture").addHandler(logging.StreamHandler(sys.stdout))
    agent_capture.install(rule=lambda event: True, redactor=lambda record: record)
    openai_loop.instrument(module)
    model = MockModel()
    for _ in range(int(requests)):
        serve(Scene("ok", TRAVEL, model, {}))


if __name__ == "__main__":
    main(*sys.argv[1:])
