"""Alembic's entry point. `engine.py` supplies the connection, and commits."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], version_table="stategate_version")
context.run_migrations()
