"""A first config, guessed from what servers say of their tools."""
