#!/bin/sh
# The guard in a real web service, and beside Logfire's and Langfuse's own uploads. Needs uv and python3.
set -eu
cd "$(dirname "$0")/../../.."

python=$(python3 -c '
import sys
from tests.frameworks.environments import python_with
print(python_with("guard", sys.stdin.read().split()))
' <<PACKAGES
opentelemetry-sdk==1.45.2 fastapi==0.170.9 sqlalchemy==2.1.10 httpx greenlet
opentelemetry-instrumentation-fastapi==0.66b2 opentelemetry-instrumentation-httpx==0.66b2
opentelemetry-instrumentation-sqlalchemy==0.66b2
pydantic-ai-slim==2.85.0 langfuse==5.4.0 logfire==6.2.0
pytest
PACKAGES
)
export PYDANTIC_AI_NO_VERSION_CHECK=1 PYDANTIC_AI_NO_BANNER=1
exec "$python" -m pytest -q -p no:logfire -p no:pytest_logfire tests/integration/guard "$@"
