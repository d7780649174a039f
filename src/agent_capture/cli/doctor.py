"""`doctor`: the settings in effect, the instrumentations found, and the guard's self-test."""

from __future__ import annotations

import logging
import os
import platform
import re
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from importlib.metadata import distributions, version
from pathlib import Path
from typing import Any, NamedTuple, cast
from urllib.parse import urlsplit

from agent_capture.cli.options import AsJson
from agent_capture.cli.output import FAILED, CommandError, counted, print_json_lines, print_table
from agent_capture.cli.settings import declared_options
from agent_capture.core.json_values import json_safe
from agent_capture.core.step import Step
from agent_capture.entry_points import follows_launcher, is_disabled
from agent_capture.readers.registry import registered
from agent_capture.sdk.self_test import self_test
from agent_capture.sdk.vendors import open_bypasses
from agent_capture.settings import TABLE, Options, describe, merge, values
from agent_capture.version import __version__

# Packages that trace themselves. An instrumentation package's scope follows from its name.
_SCOPES = {
    "agent-framework-core": "agent_framework",
    "autogen-core": "autogen-core",
    "google-adk": "gcp.vertex.agent",
    "langfuse": "langfuse-sdk",
    "pydantic-ai-slim": "pydantic-ai",
    "semantic-kernel": "semantic_kernel",
    "strands-agents": "strands",
}
_INSTRUMENTATION = re.compile(r"(open(?:inference|telemetry)-instrumentation(?:-genai)?)-(.+)")
_VARIABLE = re.compile(r"[A-Z]+_[A-Z_]+\*?")
_HOST = r"(?:[\w.-]+|\[[0-9a-fA-F:.]+\])(?::\d+)?"
_STANDARD_VARIABLES = (
    "OTEL_LOGS_EXPORTER",
    "OTEL_EXPORTER_OTLP_ENDPOINT",
    "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT",
    "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT",
    "OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT",
)


class Row(NamedTuple):
    """One finding. The kind `problem` makes the command fail."""

    kind: str
    name: str
    value: str


def doctor(as_json: AsJson = False) -> None:
    """Check the settings, the instrumentations and the guard.

    Run it in the application's environment. It prints no secret, and exits with 1 if it finds a problem.
    """
    rows = [*_versions(), *_settings(), *_instrumentations(), *_guard()]
    if as_json:
        # A variable need not be UTF-8.
        print_json_lines(json_safe(row._asdict()) for row in rows)
    else:
        print_table(("KIND", "NAME", "VALUE"), rows)
    problems = sum(row.kind == "problem" for row in rows)
    if problems:
        raise CommandError(f"found {counted(problems, 'problem')}", FAILED)


def _versions() -> Iterator[Row]:
    yield Row("version", "otel-agent-capture", __version__)
    yield Row("version", "opentelemetry-sdk", version("opentelemetry-sdk"))
    yield Row("version", "python", platform.python_version())


def _settings() -> Iterator[Row]:
    """The settings in effect, where each came from, and what is wrong with them."""
    try:
        declared = declared_options()
    except CommandError as error:
        declared = {}
        yield Row("problem", "settings", str(error))
    options = Options(declared, os.environ)
    yield Row("setting", "in effect", describe(merge({}, options)))
    for name, value in options.values.items():
        shown = values.names(options.written[name]) if TABLE[name].kind.imports_code else value
        yield Row("setting", options.origins[name], _without_secrets(name, shown))
    for name in _STANDARD_VARIABLES:
        if os.environ.get(name):
            yield Row("setting", name, _without_secrets(name.lower(), os.environ[name]))
    for level, message in options.complaints():
        kind = "problem" if level == logging.ERROR else "warning"
        yield Row(kind, "settings", message)
    for name, value in options.values.items():
        if TABLE[name].kind is values.DIRECTORY and not _can_write_in(Path(value)):
            yield Row("problem", options.origins[name], "this user cannot write there")


def _without_secrets(name: str, value: Any) -> str:
    """Return a setting's value as text, without any part that could be a secret."""
    if name.endswith("headers"):
        return f"{counted(len(value), 'header')}, not shown"
    if name.endswith("endpoint"):
        return _origin(value.strip())
    if name in TABLE and TABLE[name].kind.is_secret:
        return "set, not shown"
    return ", ".join(value) if type(value) is tuple else str(value)


def _origin(address: str) -> str:
    """Return a URL's scheme, host and port. A token can stand anywhere else, or be pasted into the wrong variable."""
    with suppress(ValueError):
        url = urlsplit(address if "://" in address else f"//{address}")
        host = url.netloc.rpartition("@")[2]
        # An `@` further on shows a password with a `/` in it, whose start was taken for the host.
        is_host_a_password = "@" in url.path + url.query + url.fragment
        if re.fullmatch(_HOST, host) and (url.scheme or url.port) and not is_host_a_password:
            return f"{url.scheme}://{host}".removeprefix("://")
    return "not a plain URL, and not shown"


def _can_write_in(directory: Path) -> bool:
    """Return whether this user can write in a directory, or can create it."""
    nearest = next(path for path in (directory, *directory.parents) if os.path.exists(path))
    return nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)


def _instrumentations() -> list[Row]:
    """The installed packages that a reader knows, each with the switch that turns its content on."""
    rows = set()
    registry = registered()
    for package in distributions():
        name = re.sub(r"[-_.]+", "-", package.name or "").lower()
        scope = _scope_of(name)
        if registry.scope_readers(scope):
            empty_step = Step(cast(Any, None), 0, scope, {}, None, True)
            switch = registry.reader_for(empty_step).content_switch
            rows.add(Row("instrumentation", f"{name} {package.version}", f"content switch: {_with_values(switch)}"))
    return sorted(rows) or [Row("instrumentation", "none found", "hand-written spans need none")]


def _scope_of(package: str) -> str:
    """The scope under which a package makes its spans. Empty if it makes none that we know of."""
    parts = _INSTRUMENTATION.fullmatch(package)
    if parts is None:
        return _SCOPES.get(package, "")
    family, library = parts.groups()
    return f"{family.replace('-', '.')}.{library.replace('-', '_')}"


def _with_values(switch: str) -> str:
    """The description of a content switch, and how the variables that it names are set now."""
    patterns = _VARIABLE.findall(switch)
    if not patterns:
        return switch
    named = [name for name in sorted(os.environ) if any(fnmatchcase(name, pattern) for pattern in patterns)]
    assignments = ", ".join(f"{name}={os.environ[name]}" for name in named)
    return f"{switch} (now {assignments or 'unset'})"


def _guard() -> Iterator[Row]:
    """Whatever would keep the guard from starting or from seeing all, and the result of its self-test."""
    if is_disabled():
        yield Row(
            "problem", "OTEL_PYTHON_DISABLED_INSTRUMENTATIONS", "under opentelemetry-instrument there is no guard"
        )
    elif not follows_launcher():
        yield Row(
            "warning",
            "start-up",
            "otel_agent_capture.pth is in no site-packages folder, so under opentelemetry-instrument there is no guard "
            "after a mistake in the SDK's own settings",
        )
    for variable, effect in open_bypasses(os.environ).items():
        yield Row("warning", variable, f"the guard cannot stop it: {effect}")
    if os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        yield Row("problem", "OTEL_SDK_DISABLED", "the SDK is off, so nothing is captured and no self-test can run")
        return
    problems = self_test()
    for problem in problems:
        yield Row("problem", "self-test", problem)
    if not problems:
        yield Row("guard", "self-test", "passed")
