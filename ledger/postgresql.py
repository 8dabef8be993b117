"""Transactions on PostgreSQL: each on a pooled connection in a thread. The server groups the commits."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import TypeVar

import psycopg
from sqlalchemy import Engine
from sqlalchemy.exc import SQLAlchemyError

from .engine import POOL_SIZE
from .transaction import LedgerUnavailable, Transaction

Result = TypeVar("Result")


class PostgresqlBackend:
    def __init__(self, engine: Engine, committed: Callable[[Transaction], None]) -> None:
        self._engine = engine
        self._committed = committed
        self._threads = ThreadPoolExecutor(POOL_SIZE, "ledger")

    async def read(self, work: Callable[[Transaction], Result]) -> Result:
        return await self._run(work, "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")

    async def write(self, work: Callable[[Transaction], Result], *, durable: bool) -> Result:
        return await self._run(work, None if durable else "SET LOCAL synchronous_commit = off")

    async def _run(self, work: Callable[[Transaction], Result], setting: str | None) -> Result:
        try:
            loop = asyncio.get_running_loop()
            return await loop.run_in_executor(self._threads, self._transact, loop, work, setting)
        except (psycopg.Error, SQLAlchemyError) as error:
            # The first line only: later ones may quote the statement's values.
            raise LedgerUnavailable(str(error).partition("\n")[0]) from error

    def _transact(
        self, loop: asyncio.AbstractEventLoop, work: Callable[[Transaction], Result], setting: str | None
    ) -> Result:
        tries_left = POOL_SIZE  # after a restart of the server, each pooled connection is dead once
        while True:
            with closing(self._engine.raw_connection()) as connection:
                committing = False
                try:
                    tx = Transaction(connection.cursor(), postgresql=True)
                    if setting:
                        tx.run(setting)
                    result = work(tx)
                    committing = True
                    connection.commit()
                    if tx.signals or tx.events:  # from here, since whoever asked may have been cancelled
                        loop.call_soon_threadsafe(self._committed, tx)
                    return result
                except psycopg.Error as error:
                    broken = bool(connection.driver_connection and connection.driver_connection.broken)
                    if broken:
                        connection.invalidate()
                    deadlocked = isinstance(error, psycopg.errors.DeadlockDetected)
                    # A commit that broke off may have happened, so it is never tried again here.
                    if committing or not tries_left or not (broken or deadlocked):
                        raise
                    tries_left -= 1

    async def close(self) -> None:
        await asyncio.to_thread(self._threads.shutdown)
