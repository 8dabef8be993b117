"""Records the calls that changed nothing, in batches, behind their replies."""

import asyncio
import time
from contextlib import suppress

import structlog

from ...approvals.working_data import as_journalled
from ...ledger import calls, erasing, runs
from ...ledger.calls import Call
from ...ledger.store import Ledger
from ...ledger.transaction import LedgerUnavailable, Transaction
from ...policies.policy import Policy

log = structlog.get_logger()

_BATCH_SECONDS = 0.02
_MOST_WAITING = 20_000


class Journal:
    def __init__(self, ledger: Ledger, policy: Policy) -> None:
        self._ledger = ledger
        self.policy = policy
        self._calls: list[Call] = []
        self._idle_times: dict[str, float] = {}
        self._waiting = asyncio.Event()
        self._flushing = asyncio.Lock()

    def add(self, call: Call, *, idle: float) -> None:
        call.finished_at = time.time()
        if len(self._calls) >= _MOST_WAITING:
            log.error("the ledger is too far behind; this call is in the log only", call=call.id)
            return
        self._calls.append(call)
        self._idle_times[call.run_id] = idle
        self._waiting.set()

    async def add_now(self, call: Call, *, idle: float) -> None:
        self.add(call, idle=idle)
        await self.flush_if_possible()

    async def flush_if_possible(self) -> None:
        """If the ledger is unavailable, the calls wait for the next batch."""
        with suppress(LedgerUnavailable):
            await self.flush()

    async def flush(self) -> None:
        """When this returns, all that was added before it is committed."""
        async with self._flushing:
            batch, idle_times = self._calls[:], dict(self._idle_times)
            if not batch:
                return

            def record(tx: Transaction) -> None:
                kept = batch
                if runs.mark_active(tx, idle_times) < len(idle_times):  # a purged run must get no call back
                    there = erasing.still_there(tx, idle_times)
                    kept = [call for call in batch if call.run_id in there]
                calls.add(tx, *(kept if self.policy.redact is None else as_journalled(tx, self.policy, kept)))

            await self._ledger.write(record, durable=False)
            del self._calls[: len(batch)]
            self._idle_times = {call.run_id: self._idle_times[call.run_id] for call in self._calls}

    async def keep_flushing(self) -> None:
        while True:
            await self._waiting.wait()
            await asyncio.sleep(_BATCH_SECONDS)
            self._waiting.clear()
            try:
                await self.flush()
            except LedgerUnavailable as error:
                log.error("cannot record calls yet", waiting=len(self._calls), error=str(error))
                await asyncio.sleep(0.5)
                self._waiting.set()
