"""The three kinds of agent: a model, a script, and a program of the user's own."""
