"""The MCP SDK's own spans."""

from __future__ import annotations

from agent_capture.core.names import as_given_name
from agent_capture.core.step import Step
from agent_capture.readers.vocabularies.genai import GenAIReader


class MCPReader(GenAIReader):
    """A span's name has the method, and then the tool or the resource."""

    scopes = ("mcp-python-sdk",)
    loggers = ("mcp", "fastmcp")

    def safe_name(self, step: Step) -> str | None:
        # No attribute names the tool in `MCP send tools/call <tool>`. Other methods' targets can be URIs.
        name = step.span.name
        return name if as_given_name(name) and step.attributes.get("mcp.method.name") == "tools/call" else None
