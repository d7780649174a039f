#!/bin/sh
# Usage: benchmarks/run.sh [name] [arguments]
# Runs benchmarks/<name>.py, by default peers.py, in a cached environment that holds the peers and this checkout.
set -eu

here=$(cd "$(dirname "$0")" && pwd)
root=$(dirname "$here")

name=peers
case "${1:--}" in
  -*) ;;
  *) name=$1 && shift ;;
esac
if [ ! -f "$here/$name.py" ]; then
  echo "There is no benchmark '$name'. Choose from:" $(cd "$here" && ls ./*.py | sed 's|^\./||; s|\.py$||') >&2
  exit 2
fi

# One environment for each checkout, as the install is editable.
venv="${XDG_CACHE_HOME:-$HOME/.cache}/otel-agent-capture/benchmarks-$(printf %s "$root" | cksum | cut -d ' ' -f 1)"
[ -x "$venv/bin/python" ] || uv venv --quiet --clear --python "${PYTHON:-python3}" "$venv"
uv pip install --quiet --python "$venv/bin/python" --requirement "$here/requirements.txt" --editable "$root"

PATH="$venv/bin:$PATH" PYTHONPATH="$root" exec "$venv/bin/python" "$here/$name.py" "$@"
