"""Database URLs as people write them, made into ones that SQLAlchemy opens from any folder."""

import os
from pathlib import Path

from sqlalchemy.engine import make_url
from sqlalchemy.exc import ArgumentError

from ..files.nodes import Node


def database_url(node: Node, written: str, *, backends: tuple[str, ...] | None = None) -> str:
    if written in node.sources.unexpanded:
        return written
    try:
        url = make_url(written)
        if url.drivername in ("postgres", "postgresql"):
            url = url.set(drivername="postgresql+psycopg")
        backend = url.get_backend_name()
    except (ArgumentError, ValueError):
        node.report("must be a database URL, such as sqlite:///file.db or postgresql://user:password@host/name")
        return written
    if backends and backend not in backends:
        node.report("must start with " + " or ".join(f"{name}://" for name in backends))
    elif url.password and written.partition("://")[2].partition(":")[2].count("@") > 1:
        # The rest of the password would be taken for the host, which errors name.
        node.report('has a second "@"; in a password or an option, write it as %40')
    elif backend == "sqlite" and url.host:
        node.report("needs three slashes before a relative path, and four before an absolute one: sqlite:///file.db")
    elif backend == "sqlite" and url.database:
        url = url.set(database=_from_folder(url.database, node.folder))
    return url.render_as_string(hide_password=False)


def _from_folder(database: str, folder: Path) -> str:
    file = database.removeprefix("file:")
    if file == ":memory:" or Path(file).is_absolute():
        return database
    path = folder / os.path.expanduser(file)  # noqa: PTH111 (Path's own raises on an unknown user)
    return str(path) if file == database else path.as_uri()
