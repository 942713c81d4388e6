"""Tools and resources of MCP servers."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from starlette.routing import Router

    from govern.sidecar.gateway import Gateway


def install(app: "Router", gateway: "Gateway") -> None:
    from govern.sidecar.mcp.http import McpProxy  # The stdio wrapper is spared the imports of a web server.

    gateway.agent_route(app, "/mcp/{server}", ["POST", "GET", "DELETE"], McpProxy(gateway).serve)
