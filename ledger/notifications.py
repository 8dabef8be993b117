"""Carries signals between replicas, by PostgreSQL's LISTEN and NOTIFY. They only hasten what a poll would find."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress

import psycopg
from psycopg import sql
from sqlalchemy import Engine

from .engine import connection_options
from .transaction import LedgerUnavailable

_CHANNEL = "stategate"
# A connection that has died in silence, or goes through a transaction pooler, shows it only by hearing nothing.
_CHECK_SECONDS = 10.0
_RECONNECT_SECONDS = 1.0


class Notifications:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._sender = secrets.token_hex(6)
        # Whether our own notifications have lately come back to us.
        self.working = False

    def statements(self, topics: Iterable[str]) -> str:
        return "".join(f"; NOTIFY {_CHANNEL}, {sql.quote(f'{self._sender} {topic}')}" for topic in topics)

    async def keep_hearing(self, heard: Callable[[str | None], None], check: Callable[[], Awaitable[None]]) -> None:
        """`heard` gets other processes' topics, or None if some may have been missed. `check` sends any of ours."""
        while True:
            with suppress(psycopg.Error, LedgerUnavailable):
                await self._hear(heard, check)
            self._note(heard, working=False)
            await asyncio.sleep(_RECONNECT_SECONDS)

    async def _hear(self, heard: Callable[[str | None], None], check: Callable[[], Awaitable[None]]) -> None:
        url = self._engine.url
        options = self._engine.dialect.create_connect_args(url)[1] | connection_options(url)
        async with await psycopg.AsyncConnection.connect(autocommit=True, **options) as connection:
            await connection.execute(f"LISTEN {_CHANNEL}")
            came_back = True
            while came_back:
                came_back = False
                await check()
                async for notification in connection.notifies(timeout=_CHECK_SECONDS):
                    sender, _, topic = notification.payload.partition(" ")
                    if sender == self._sender:
                        came_back = True
                        self._note(heard, working=True)
                    else:
                        heard(topic)

    def _note(self, heard: Callable[[str | None], None], *, working: bool) -> None:
        if working != self.working:
            self.working = working
            heard(None)
