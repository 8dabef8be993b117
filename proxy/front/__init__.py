"""The MCP server that agents talk to, over HTTP and stdio."""
