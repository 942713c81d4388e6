"""Govern a Google ADK team: `App(name=…, root_agent=…, plugins=[GovernPlugin(gov)])`."""

from ..kit import needing

with needing("adk"):
    from .plugin import GovernPlugin

__all__ = ["GovernPlugin"]
