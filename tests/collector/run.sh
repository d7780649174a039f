#!/bin/sh
# Usage: tests/collector/run.sh [pytest arguments]
# Tests collector-config/ and the gateway against a real Collector, a real Kafka broker and ClickHouse's engine.
# Needs uv, Go, Node, Java and Maven. What it builds is cached under ${XDG_CACHE_HOME:-~/.cache}/otel-agent-capture/.
set -eu
cd "$(dirname "$0")/../.."

python=$("${PYTHON:-python3}" -m tests.collector.builds)
exec "$python" -m pytest tests/collector "$@"
