#!/bin/sh
# The Presidio adapter against the real Presidio and spaCy's small English model. Needs uv, python3 and micromamba.
set -eu
cd "$(dirname "$0")/../../.."

# spaCy's models are not on PyPI.
models="${XDG_CACHE_HOME:-$HOME/.cache}/otel-agent-capture/spacy-models"
find_model() { find "$models/env" -type d -name en_core_web_sm-3.8.0 2>/dev/null | head -n 1; }
[ -n "$(find_model)" ] || micromamba create --quiet --yes --no-deps --root-prefix "$models" --prefix "$models/env" \
  --override-channels --channel conda-forge spacy-model-en_core_web_sm=3.8.0
SPACY_MODEL=$(find_model)
export SPACY_MODEL

python=$(python3 -c '
from tests.frameworks.environments import python_with
print(python_with("presidio", ["presidio-analyzer==2.2.366", "spacy==3.8.*", "pytest"]))
')
exec "$python" -m pytest -q tests/integration/presidio "$@"
