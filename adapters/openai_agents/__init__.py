"""The OpenAI Agents SDK: `set_default_agent_runner(GovernedRunner(gov))` governs every run."""

from ..kit import needing

with needing("openai-agents"):
    from .runner import GovernedRunner

__all__ = ["GovernedRunner"]
