"""Pydantic AI: `Agent(…, capabilities=[GovernCapability(gov)])`."""

from ..kit import needing

with needing("pydantic-ai"):
    from .capability import GovernCapability

__all__ = ["GovernCapability"]
