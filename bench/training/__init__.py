"""For those who train on attempts: which tasks to keep, rewards in groups, and whether two parsers agree."""

from .groups import reward

__all__ = ["reward"]
