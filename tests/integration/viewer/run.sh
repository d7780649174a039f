#!/bin/sh
# The viewer in real Chromium, from the list of issues to a case that pytest runs. Needs uv, python3 and Chromium.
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
' flask playwright pytest)
unset PYTHONDONTWRITEBYTECODE
exec "$python" -m pytest -q tests/integration/viewer "$@"
