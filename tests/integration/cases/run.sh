#!/bin/sh
# Cases replayed on the real frameworks and model clients, and the support example. Needs uv and python3.
set -eu
cd "$(dirname "$0")/../../.."

python=$(python3 -c '
import sys
from tests.frameworks.environments import python_with
print(python_with("cases", sys.argv[1:]))
' 'pydantic-ai-slim[openai,anthropic,mcp]==2.85.0' google-adk==2.17.1 openai-agents==0.30.0 anthropic==2.25.0 \
    langchain==1.7.1 langchain-core==1.9.8 langchain-openai==1.8.11 langgraph==1.3.6 mcp==2.4.1 \
    openinference-instrumentation-langchain==0.1.90 openinference-instrumentation-openai-agents==2.6.0 pytest)
# uv compiles nothing, and the example's commands each start a process.
unset PYTHONDONTWRITEBYTECODE
exec "$python" -m pytest -q -p no:langsmith_plugin tests/integration/cases "$@"
