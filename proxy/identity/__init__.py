"""Dealings with OAuth and OpenID providers, and the credentials of a run."""
