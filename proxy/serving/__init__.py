"""The process: its socket, what it lets in, its config's reload, and how it stops."""
