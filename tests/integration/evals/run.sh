#!/bin/sh
# The command: its exports in the real loaders of pydantic-evals, ADK, Inspect and OpenAI, its pages, and `replay` and
# `audit` on every recording. Needs uv and python3.
set -eu
cd "$(dirname "$0")/../../.."

python=$(python3 -c '
import sys
from tests.frameworks.environments import python_with
print(python_with("evals", sys.argv[1:]))
' pydantic-evals==2.85.0 google-adk==2.17.1 inspect-ai==0.3.299 openai pytest)
# uv compiles nothing, and the documented commands each start a process.
unset PYTHONDONTWRITEBYTECODE
export PYDANTIC_AI_NO_VERSION_CHECK=1 PYDANTIC_AI_NO_BANNER=1
exec "$python" -m pytest -q -p no:inspect_ai tests/integration/evals "$@"
