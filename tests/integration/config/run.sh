#!/bin/sh
# Zero-code set-up against the real launcher, a real framework and real vendors' clients. Needs uv and python3.
set -eu
cd "$(dirname "$0")/../../.."

python=$(python3 -c '
import sys
from tests.frameworks.environments import python_with
print(python_with("config", sys.stdin.read().split()))
' <<PACKAGES
opentelemetry-sdk==1.45.2 opentelemetry-distro==0.66b2 opentelemetry-configuration==0.66b2
pydantic-ai-slim==2.85.0 google-adk==2.17.1
langfuse==5.4.0 logfire==6.2.0 arize-phoenix-otel==0.17.2
pytest pytest-xdist
PACKAGES
)
# uv compiles nothing, and every test starts a process that imports a framework.
unset PYTHONDONTWRITEBYTECODE
exec "$python" -m pytest -q -n 2 -p no:logfire -p no:pytest_logfire tests/integration/config "$@"
