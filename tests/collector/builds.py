"""A Collector built from the official Go modules, jars and npm packages. Each is made once, outside the checkout.

Run as a module, it makes them and the tests' environment at the same time, and prints that environment's Python.
"""

import fcntl
import functools
import hashlib
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.frameworks.environments import python_with

HERE = Path(__file__).parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "otel-agent-capture"


@functools.cache
def collector_binary():
    """`OTELCOL` names a Collector to test instead, such as the one that you run."""
    if os.environ.get("OTELCOL"):
        return Path(os.environ["OTELCOL"])
    # Unoptimised, as the build is most of a first run.
    flags = ["-mod=mod", "-gcflags=all=-N -l -dwarf=false", "-ldflags=-s -w"]
    return _built(HERE / "otelcol", ["go", "build", *flags, "-o", "otelcol", "."]) / "otelcol"


@functools.cache
def optimised_collector_binary():
    """For the benchmark: built as a release is, with only the components that strip payloads and forward them."""
    return _built(HERE / "otelcol", ["go", "build", "-mod=mod", "-tags=benchmark", "-o", "otelcol", "."]) / "otelcol"


@functools.cache
def jars(name):
    goal = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies"
    return _built(HERE / name, ["mvn", "--quiet", "--batch-mode", goal, "-DoutputDirectory=jars"]) / "jars"


@functools.cache
def typescript_example():
    """A copy of the example, with its packages installed."""
    return _built(HERE.parents[1] / "examples" / "typescript", ["npm", "install", "--no-audit", "--no-fund"])


def _built(source, command):
    """Run `command` in a copy of the folder `source`, unless that was done before with the same files."""
    sources = b"".join(path.read_bytes() for path in sorted(source.iterdir()) if path.is_file())
    folder = CACHE / f"{source.name}-{hashlib.sha256(sources + repr(command).encode()).hexdigest()[:12]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "done").exists():
            shutil.copytree(source, folder, dirs_exist_ok=True)
            subprocess.run(command, cwd=folder, env=os.environ | {"CGO_ENABLED": "0"}, stdout=sys.stderr, check=True)
            (folder / "done").touch()
    return folder


if __name__ == "__main__":
    with ThreadPoolExecutor() as pool:
        builds = [pool.submit(collector_binary), pool.submit(typescript_example)]
        builds += [pool.submit(jars, name) for name in ("kafka", "java")]
        print(python_with("collector", (HERE / "requirements.txt").read_text().split()))
        for build in builds:
            build.result()
