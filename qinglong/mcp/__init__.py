"""The MCP stdio loop and its tools."""
