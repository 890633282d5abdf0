"""Where each common host of agents keeps its MCP servers, and in what form."""

import json
from typing import NamedTuple

from qinglong.model.shapes import Json


class McpHost(NamedTuple):
    file: str
    table: str = "mcpServers"
    needs_type: bool = False
    is_toml: bool = False

    def settings_text(self, name: str, entry: Json) -> str:
        settings = {self.table: {name: {"type": "stdio", **entry} if self.needs_type else entry}}
        if not self.is_toml:
            return json.dumps(settings, indent=2)
        import tomli_w

        return tomli_w.dumps(settings).rstrip()


ANY_HOST = McpHost("its host's MCP settings")
HOSTS = {
    "claude-code": McpHost(".mcp.json in the project's folder"),
    "claude-desktop": McpHost("claude_desktop_config.json (Settings > Developer > Edit Config)"),
    "codex": McpHost("~/.codex/config.toml", table="mcp_servers", is_toml=True),
    "cursor": McpHost("~/.cursor/mcp.json", needs_type=True),
    "gemini": McpHost("~/.gemini/settings.json"),
    "vscode": McpHost(".vscode/mcp.json", table="servers", needs_type=True),
    "zed": McpHost("Zed's settings.json", table="context_servers"),
}
