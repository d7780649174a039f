"""Cached virtual environments, each with pinned packages and this checkout installed."""

import fcntl
import hashlib
import os
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "otel-agent-capture" / "environments"


def python_with(name: str, packages: Iterable[str]) -> Path:
    """Return a Python that has `packages` and this checkout (editable), building it on first use.

    Processes and threads may ask for the same environment at once.
    """
    requirements = sorted(packages)
    folder = CACHE / f"{name}-{_digest(sys.version, str(CHECKOUT), *requirements)}"
    python, stamp = folder / "bin" / "python", folder / "installed"
    project = _digest((CHECKOUT / "pyproject.toml").read_text())
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists() or stamp.read_text() != project:
            _uv("venv", "--allow-existing", "--python", sys.executable, folder)
            _uv("pip", "install", "--python", python, "--editable", CHECKOUT, *requirements)
            stamp.write_text(project)
    return python


def _digest(*texts: str) -> str:
    return hashlib.sha256("\n".join(texts).encode()).hexdigest()[:12]


def _uv(*arguments: str | Path) -> None:
    subprocess.run(["uv", "--quiet", *arguments], check=True)
