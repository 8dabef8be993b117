"""A run from its start to its verdict: which one a call belongs to, its history, and how it is judged."""
