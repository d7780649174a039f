#!/bin/sh
# Debug capture with the real model clients and frameworks, against a loopback model. Needs uv and python3.
set -eu
cd "$(dirname "$0")/../../.."

python=$(python3 -c '
from tests.frameworks.environments import python_with
from tests.frameworks.pins import PINS
clients = ["anthropic[bedrock]==2.25.0", "google-genai==3.12.0", "httpx==0.29.0", "pytest"]
instrumentations = ["openinference-instrumentation-openai==0.1.81"]
frameworks = {*PINS["pydantic-ai"], *PINS["langgraph"], *PINS["openai-agents"]}
print(python_with("debug", {*clients, *instrumentations, *frameworks}))
')
exec "$python" -m pytest -q -p no:langsmith_plugin tests/integration/debug "$@"
