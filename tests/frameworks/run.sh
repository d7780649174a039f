#!/bin/sh
# Usage: tests/frameworks/run.sh [pytest arguments]   real agent frameworks against a mock model on loopback
# Needs uv. Each framework's environment is cached under ${XDG_CACHE_HOME:-~/.cache}/otel-agent-capture/.
set -eu
cd "$(dirname "$0")/../.."

python=$("${PYTHON:-python3}" -c '
from tests.frameworks.environments import python_with
print(python_with("frameworks", ["pytest>=8", "pytest-xdist>=3.6"]))')

exec "$python" -m pytest tests/frameworks -q -n auto --maxprocesses 4 --dist loadgroup "$@"
