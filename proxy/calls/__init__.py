"""A tool call from its arguments to its reply. Start at `pipeline.py`."""
