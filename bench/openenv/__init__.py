"""Tasks as an OpenEnv environment. We speak its protocol ourselves, since its package needs an older MCP SDK."""
