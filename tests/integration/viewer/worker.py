"""One worker of the support example. It plays a list of steps from standard input, and prints each chat's run id."""

import json
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[3] / "examples" / "support_chat"))

import release
import scripted_model
import serve
from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider

import agent_capture

directory, version, *bugs = sys.argv[1:]
trace.set_tracer_provider(TracerProvider(resource=Resource.create({"service.version": version})))
agent_capture.install(
    rule="suspicious",
    redactor="mask",
    conversation=True,
    hold="2h",
    content_per_issue="20/h",
    pseudonym_key="not a secret: only a test",
    store=agent_capture.LocalCaptureStore(directory),
)
serve.framework.instrument()
agent = serve.framework.SupportAgent(release.Release(version, frozenset(bugs)))

for step in json.load(sys.stdin):
    if "dislike" in step:
        agent_capture.feedback(step["dislike"], good=False, comment="Not helpful. I am ada@example.com")
        continue
    scripted_model.outage = step["chat"] == "outage"
    [(_, run_id)] = serve.chat(agent, serve.CHATS.get(step["chat"], serve.CHATS["order"]), step["user"])
    print(run_id)
