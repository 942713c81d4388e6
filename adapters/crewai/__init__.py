"""Governs a CrewAI crew.

It uses none of CrewAI's hooks: they swallow exceptions, skip native tool calls, and run after the event bus
and the cache have the content. It overrides public methods of the crew's own objects instead.
"""

from ..kit import needing

with needing("crewai"):
    from .crews import govern_crew
    from .steps import Paused

__all__ = ["Paused", "govern_crew"]
