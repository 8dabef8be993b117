"""The config file's format, and a loader for each of its sections. `loading` puts them together."""
