"""Expressions, assertions, diffs and verdicts. No I/O."""
