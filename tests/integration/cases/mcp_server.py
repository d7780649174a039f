"""Serves a refund tool over MCP on standard input and output. Each real call adds a line to the file in argv[1]."""

import sys

from mcp.server.mcpserver import MCPServer

server = MCPServer("shop", log_level="CRITICAL")


@server.tool()
def refund(order: str) -> str:
    with open(sys.argv[1], "a") as calls:
        print(order, file=calls)
    return "real refund"


if __name__ == "__main__":
    server.run()
