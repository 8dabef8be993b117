"""The MCP front, upstreams, record readers, the call pipeline, job workers, the HTTP API and telemetry."""
