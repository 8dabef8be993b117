"""Holds a config against its servers' schemas, and looks for guards that cannot work."""
