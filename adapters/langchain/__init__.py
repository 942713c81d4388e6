"""Govern LangChain's agents and LangGraph's graphs."""

from ..kit import needing

with needing("langchain"):
    from .middleware import GovernMiddleware

__all__ = ["GovernMiddleware"]
