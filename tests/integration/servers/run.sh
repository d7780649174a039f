#!/bin/sh
# Real web servers and task workers against a receiver on loopback, and green threads. Needs uv and python3.
set -eu
cd "$(dirname "$0")/../../.."

python=$(python3 -c '
import sys
from tests.frameworks.environments import python_with
print(python_with("servers", sys.stdin.read().split()))
' <<PACKAGES
opentelemetry-sdk==1.45.2 opentelemetry-distro==0.66b2
celery==5.7.0 eventlet==0.41.4 gevent==26.9.0 gunicorn==27.0.1 uvicorn
pytest pytest-xdist
PACKAGES
)
# uv compiles nothing, and every test starts several processes.
unset PYTHONDONTWRITEBYTECODE
exec "$python" -m pytest -q -n 2 tests/integration/servers "$@"
