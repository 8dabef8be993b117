"""YAML and JSON files, read so that each mistake is reported at its place."""
