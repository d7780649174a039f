"""Model calls over httpx or httpx2: answers them from the case, and stops the tools that they would set off."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from agent_capture.core.json_values import as_text, load_json
from agent_capture.evals.replay.hooks.state import active
from agent_capture.evals.writing import Json
from agent_capture.manual.decorating import AnyFunction
from agent_capture.sdk.patches import Patch, Wrap

_REASON = "Model calls are answered from the case, and tools that no other hook reaches are stopped."
_PACKAGES = ("httpx", "httpx2")
# In a reply, these are calls that the provider has made itself.
_HOSTED_CALLS = ("server_tool_use", "mcp_tool_use", "mcp_call")


def _send(original: AnyFunction) -> AnyFunction:
    def send(client: Any, request: Any, **options: Any) -> Any:
        body = _json_body(request)
        response = _recorded_response(request, body) or original(client, request, **options)
        uncovered = _uncovered_tools(body)
        if uncovered:
            _stop_calls(uncovered, response.read())
        return response

    return send


def _async_send(original: AnyFunction) -> AnyFunction:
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
        body = json.loads(request.content)
    except (ValueError, RuntimeError):
        return {}
    return body if isinstance(body, dict) else {}


def _recorded_response(request: Any, body: Json) -> Any:
    """The recorded model's response, or None if the request is to be sent."""
    if body and active.model is not None:
        return active.model.respond(request, body, active.tools)
    if active.tools is not None and "model" in body:
        for server in _hosted_mcp_servers(body):
            active.tools.forbid(server, "an MCP server whose tools the model's provider would run")
    return None


def _hosted_mcp_servers(body: Mapping[str, Any]) -> list[str]:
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


HOOKS: dict[Patch, Wrap] = {
    **{Patch(f"{package}:Client.send", _REASON): _send for package in _PACKAGES},
    **{Patch(f"{package}:AsyncClient.send", _REASON): _async_send for package in _PACKAGES},
}
