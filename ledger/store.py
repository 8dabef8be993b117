"""The ledger's one door: work goes in as a function of a transaction."""

import asyncio
from collections.abc import Callable, Generator
from contextlib import contextmanager
from typing import TypeVar

from sqlalchemy import Engine

from ..postconditions.jsontext import JsonObject
from .engine import open_engine
from .sqlite import SqliteBackend
from .transaction import Transaction

Result = TypeVar("Result")


class Ledger:
    """`read` and `write` raise LedgerUnavailable, or whatever the work raised, having undone it.

    Work may be run again after a deadlock, so it must do nothing but use its transaction.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._listeners: dict[str, set[asyncio.Event]] = {}
        # Told the events of each transaction, once it has committed.
        self.on_events: Callable[[list[tuple[str, JsonObject]]], None] | None = None
        if engine.dialect.name == "sqlite":
            self._backend = SqliteBackend(engine, self._committed)
        else:
            from .postgresql import PostgresqlBackend  # psycopg is an optional extra

            self._backend = PostgresqlBackend(engine, self._committed)

    @classmethod
    async def open(cls, url: str) -> "Ledger":
        return cls(await asyncio.to_thread(open_engine, url))

    async def read(self, work: Callable[[Transaction], Result]) -> Result:
        """Sees one moment's state."""
        return await self._backend.read(work)

    async def look_up(self, work: Callable[[Transaction], Result]) -> Result:
        """A quicker `read`, for one statement that finds one row by an index."""
        backend = self._backend
        return await (backend.look_up(work) if isinstance(backend, SqliteBackend) else backend.read(work))

    async def write(self, work: Callable[[Transaction], Result], *, durable: bool = True) -> Result:
        """Work that is not `durable` survives our own crash, but perhaps not the machine's."""
        return await self._backend.write(work, durable=durable)

    @contextmanager
    def listening(self, topic: str) -> Generator[asyncio.Event]:
        """An event that is set when work signals `topic`. Another process's work may not set it, so poll too."""
        event = asyncio.Event()
        listeners = self._listeners.setdefault(topic, set())
        listeners.add(event)
        try:
            yield event
        finally:
            listeners.discard(event)

    def _committed(self, tx: Transaction) -> None:
        for topic in tx.signals:
            for event in self._listeners.get(topic, ()):
                event.set()
        if tx.events and self.on_events is not None:
            asyncio.get_running_loop().call_soon(self.on_events, tx.events)  # its faults must not reach a commit

    async def close(self) -> None:
        await self._backend.close()
        self._engine.dispose()
