"""Serves the shop's tool over MCP on standard input and output. A failure is a result with `isError`."""

import os
import sys

COMMAND = {"command": sys.executable, "args": ["-m", __name__], "env": {"PYTHONPATH": os.environ["PYTHONPATH"]}}

if __name__ == "__main__":
    from mcp.server.mcpserver import MCPServer
    from mcp.types import CallToolResult, TextContent

    from .casts import BROKEN, TOOL_ERROR
    from .casts import find_stock as find

    server = MCPServer("stock", log_level="CRITICAL")

    @server.tool()
    def find_stock(sku: str) -> CallToolResult:
        text = TOOL_ERROR if sku == BROKEN else find(sku)
        return CallToolResult(content=[TextContent(type="text", text=text)], is_error=sku == BROKEN)

    server.run()
