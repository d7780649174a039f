#!/bin/sh
# Issues from the support example, and the viewer in real Chromium up to a case that pytest runs. Needs uv and python3.
# CHROMIUM names the browser. If there is none, root on Debian, as in CI, installs the package.
set -eu
cd "$(dirname "$0")/../../.."

if [ -z "${CHROMIUM:-}" ] && ! command -v chromium >/dev/null; then
    if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
        echo "Install Chromium, or set CHROMIUM to its path." >&2
        exit 1
    fi
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends chromium >/dev/null
fi
export CHROMIUM="${CHROMIUM:-$(command -v chromium)}"

python=$(python3 -c '
import sys
from tests.frameworks.environments import python_with
print(python_with("viewer", sys.argv[1:]))
' flask playwright pydantic-ai-slim==2.85.0 pytest)
unset PYTHONDONTWRITEBYTECODE
exec "$python" -m pytest -q tests/integration/viewer "$@"
