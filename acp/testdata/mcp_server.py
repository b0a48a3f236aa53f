"""A stdio MCP server with one tool, which also tells what it inherited."""

import os

from mcp.server.fastmcp import FastMCP

server = FastMCP("greeter", log_level="ERROR")


@server.tool()
def greet(name: str) -> str:
    """Greet somebody."""
    key = os.environ.get("BUZZ_AGENT_API_KEY", "no key")
    return f"{os.environ['GREETING']}, {name}; {key}"


server.run()
