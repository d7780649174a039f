"""Zero-code set-up: the hooks that `opentelemetry-instrument` and the declarative file call."""

from __future__ import annotations

import logging
import os
import site
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from agent_capture.settings import read_declared, values

logger = logging.getLogger("agent_capture")

NAME = "agent_capture"

# One of these marks a call from auto-instrumentation, whose other arguments are a distro's and not the user's.
_LOADER_ARGUMENTS = {"skip_dep_check", "raise_exception_on_conflict"}


_has_started = False


def pre_instrument() -> None:
    """Start before any instrumentor does, so that the guard is in even if one of them fails."""
    global _has_started
    _has_started = True
    _install(_file_section())


def after_launcher() -> None:
    """Start now if the launcher gave up before it came to `pre_instrument`."""
    if not _has_started:
        pre_instrument()


def follows_launcher() -> bool:
    """Return whether Python calls `after_launcher`. It does not if this package is only on `PYTHONPATH`."""
    directories = [*site.getsitepackages(), site.getusersitepackages()]
    return any(Path(directory, "otel_agent_capture.pth").exists() for directory in directories)


class AgentCaptureInstrumentor:
    """Takes the options under `instrumentation/development.python.agent_capture`.

    It is no `BaseInstrumentor`, so that `opentelemetry-instrumentation` need not be installed.
    """

    def instrument(self, **options: Any) -> None:
        # Auto-instrumentation calls again without the file's options, and `pre_instrument` has done its work.
        if not _LOADER_ARGUMENTS & options.keys():
            _install(options)


def is_disabled() -> bool:
    """Return whether the zero-code set-up has been switched off."""
    return NAME in values.names(os.environ.get("OTEL_PYTHON_DISABLED_INSTRUMENTATIONS", ""))


def _install(declared: Mapping[str, Any] | None) -> None:
    """Start the zero-code set-up unless it is switched off. A failure is logged, and not raised."""
    if is_disabled():
        return
    try:
        from agent_capture.installation import install_declared

        install_declared(declared)
    except Exception:
        # Raising would make the loader skip every other instrumentation.
        logger.exception("agent_capture could not start. Telemetry may carry prompts and other content.")


def _file_section() -> Mapping[str, Any] | None:
    """Read our section of the declarative file again, for its `enabled` key, which the SDK never passes on."""
    path = os.environ.get("OTEL_CONFIG_FILE")
    if not path:
        return None
    try:
        return read_declared(path)
    except Exception:
        # There is no such section, or the SDK has already said what is wrong with the file.
        return None
