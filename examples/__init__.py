"""The demo's server and workflows, and configs for servers that others wrote."""
