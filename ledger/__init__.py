"""Runs, calls, approvals, events and jobs: the only code that knows our tables."""
