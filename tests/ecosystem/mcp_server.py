"""An MCP server on stdio."""

from mcp.server.fastmcp import FastMCP

server = FastMCP("sums", log_level="ERROR")


@server.tool()
def multiply(a: int, b: int) -> int:
    """Multiply two numbers."""
    return a * b


if __name__ == "__main__":
    server.run()
