"""Traces, metrics and the log line of each call."""
