"""The demo: a help desk that enforces no policy, the workflow that guards it, and three stories."""
