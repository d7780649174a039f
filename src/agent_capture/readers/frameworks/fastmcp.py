"""FastMCP's clients and servers."""

from agent_capture.readers.base import words
from agent_capture.readers.vocabularies.genai import GenAIReader


class FastMCPReader(GenAIReader):
    """The conventions for MCP. A component's key is not safe, since that of a resource is its URI."""

    scopes = ("fastmcp",)
    key_prefixes = ("fastmcp.",)
    safe_keys = frozenset(words("server.name component.type provider.type span.seam link.kind", "fastmcp."))
    traces_unknown_tools = True
