"""The replay that is running, and its hooks for telemetry and model calls. `patches.py` says where each one goes.

A hook is given the original attribute, and returns what takes its place. It may outlive its replay, under somebody
else's later patch. So each one looks at `active`, and passes its call through if no replay is running.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from agent_capture.core.json_values import as_text, load_json
from agent_capture.core.record import RECORD_SCOPE_NAME
from agent_capture.evals.replay.coverage import Coverage
from agent_capture.evals.replay.model import RecordedModel
from agent_capture.evals.replay.tools import RecordedTools
from agent_capture.evals.writing import Json
from agent_capture.manual.decorating import AnyFunction
from agent_capture.testing import InMemoryCapture

# In a reply, these are calls that the provider has made itself.
_HOSTED_CALLS = ("server_tool_use", "mcp_tool_use", "mcp_call")


@dataclasses.dataclass
class _Active:
    """The parts of the replay that is running. All are None between replays."""

    capture: InMemoryCapture | None = None
    coverage: Coverage | None = None
    model: RecordedModel | None = None

    @property
    def tools(self) -> RecordedTools | None:
        return None if self.coverage is None else self.coverage.tools


active = _Active()


# Each span and log record goes to the replay's providers, and to none of the application's


def sdk_start_span(original: AnyFunction) -> AnyFunction:
    """Start each span with the replay's tracer of its scope, unless it is that of a tool that must be stopped."""

    def start_span(tracer: Any, name: str, *args: Any, **kwargs: Any) -> Any:
        if active.capture is None:
            return original(tracer, name, *args, **kwargs)
        scope = tracer._instrumentation_scope.name
        own_tracer = active.capture.tracer_provider.get_tracer(scope)
        start = functools.partial(original, own_tracer, name, *args, **kwargs)
        if active.coverage is None:
            return start()
        attributes = args[2] if len(args) > 2 else kwargs.get("attributes")
        return active.coverage.start_span(start, scope, name, attributes or {})

    return start_span


def proxy_tracer(original: property) -> property:
    """Give the replay's tracer to code that asked for one before any provider was set."""

    def tracer(proxy: Any) -> Any:
        if active.capture is None:
            return original.__get__(proxy)
        return active.capture.tracer_provider.get_tracer(proxy._instrumenting_module_name)

    return property(tracer)


def sdk_emit(original: AnyFunction) -> AnyFunction:
    """Emit each log record with the replay's logger of its scope, unless it is one of capture's own."""

    def emit(logger: Any, *args: Any, **kwargs: Any) -> Any:
        scope = logger._instrumentation_scope.name
        if active.capture is not None and scope != RECORD_SCOPE_NAME:
            logger = active.capture.logger_provider.get_logger(scope)
        return original(logger, *args, **kwargs)

    return emit


def proxy_logger(original: property) -> property:
    """Give the replay's logger to code that asked for one before any provider was set."""

    def logger(proxy: Any) -> Any:
        if active.capture is None:
            return original.__get__(proxy)
        return active.capture.logger_provider.get_logger(proxy._name)

    return property(logger)


def agents_upload(original: AnyFunction) -> AnyFunction:
    """Keep the OpenAI Agents SDK from queueing a trace or span for its own back end."""

    def enqueue(processor: Any, item: Any) -> None:
        if active.capture is None:
            original(processor, item)

    return enqueue


# Model calls are answered from the case, and the tools that they would set off are stopped


def http_send(original: AnyFunction) -> AnyFunction:
    """Answer a model call from the case if the model is recorded, and stop a reply that calls an uncovered tool."""

    def send(client: Any, request: Any, **options: Any) -> Any:
        body = _json_body(request)
        response = _recorded_response(request, body) or original(client, request, **options)
        uncovered = _uncovered_tools(body)
        if uncovered:
            _stop_calls(uncovered, response.read())
        return response

    return send


def async_http_send(original: AnyFunction) -> AnyFunction:
    """Do as `http_send` does, for an async client."""

    async def send(client: Any, request: Any, **options: Any) -> Any:
        body = _json_body(request)
        response = _recorded_response(request, body) or await original(client, request, **options)
        uncovered = _uncovered_tools(body)
        if uncovered:
            _stop_calls(uncovered, await response.aread())
        return response

    return send


def _json_body(request: Any) -> Json:
    """The JSON object that a request posts. It is empty for any other request."""
    if request.method != "POST" or "json" not in request.headers.get("content-type", ""):
        return {}
    try:
        body = load_json(request.content)
    except (ValueError, RuntimeError):
        return {}
    return body if isinstance(body, dict) else {}


def _recorded_response(request: Any, body: Json) -> Any:
    """Return the recorded model's response, or None if the request is to be sent.

    A request that would have the provider run an MCP server's tools is stopped.
    """
    if body and active.model is not None:
        return active.model.respond(request, body, active.tools)
    if active.tools is not None and "model" in body:
        for server in _hosted_mcp_servers(body):
            active.tools.forbid(server, "an MCP server whose tools the model's provider would run")
    return None


def _hosted_mcp_servers(body: Mapping[str, Any]) -> list[str]:
    """The names of the MCP servers that a request asks OpenAI or Anthropic to call."""
    tools = [tool for tool in body.get("tools") or () if isinstance(tool, dict) and tool.get("type") == "mcp"]
    servers = [*tools, *(body.get("mcp_servers") or ())]
    return [as_text(server.get("server_label") or server.get("name")) for server in servers]


def _uncovered_tools(body: Json) -> set[str]:
    """The tools that a request offers to a model, and that nothing would keep from running."""
    is_model_call = bool({"model", "contents"} & set(body))
    if active.coverage is None or not is_model_call:
        return set()
    return active.coverage.uncovered(_names_in(body.get("tools")), forced=_names_in(body.get("tool_choice")))


def _stop_calls(uncovered: set[str], reply: bytes) -> None:
    """Keep a reply that calls one of these tools from the loop that would run it."""
    events = [line.removeprefix(b"data:") for line in reply.splitlines() if line.startswith(b"data:")]
    called: set[str] = set()
    for text in events or [reply]:
        with suppress(ValueError):
            called |= _names_in(load_json(text))
    if active.coverage is not None:
        active.coverage.stop(called & uncovered)


def _names_in(value: Any) -> set[str]:
    """Each `name` in a JSON value. Every model API names its tools and their calls so, at one depth or another."""
    if isinstance(value, list):
        return set().union(*map(_names_in, value))
    if not isinstance(value, dict) or value.get("type") in _HOSTED_CALLS:
        return set()
    # A reply may repeat the request's tools.
    names = _names_in([item for key, item in value.items() if key not in ("tools", "tool_choice")])
    if isinstance(value.get("name"), str):
        names.add(value["name"])
    return names
