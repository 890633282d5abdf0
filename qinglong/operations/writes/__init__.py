"""The operations that change something, one file for each noun. The MCP process never loads these."""
