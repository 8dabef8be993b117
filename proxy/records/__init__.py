"""Reads records, apart from the agent: through a tool, SQL or HTTP."""
