"""Statements that change the store. The MCP process never loads these."""
