"""A run's writes, and writes that touch one row, go one at a time, across processes too."""

import asyncio
import hashlib
from collections.abc import AsyncGenerator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from ...ledger import calls, locks, runs
from ...ledger.calls import Call
from ...ledger.locks import BUSY, Obstacle
from ...ledger.mapping import new_id
from ...ledger.transaction import LedgerUnavailable, Transaction
from ...postconditions.records import Ref
from ..background import wait_for
from ..runtime import Runtime
from .active import ActiveCall, RunClosed, Stop
from .unknowns import look_again


class Blocked(Stop):
    """Another write stands in the way."""


@dataclass(slots=True)
class Locks:
    names: list[str]
    holder: str
    lease: str
    # Why they could not be had.
    obstacle: Obstacle | None = None
    # The run's latest call with the same fingerprint, and the run's revision, as they stood under the locks.
    earlier: Call | None = None
    revision: int = 0
    # Cleared by whoever takes over the duty of releasing them.
    ours_to_release: bool = False

    def require(self) -> None:
        if self.obstacle is None:
            return
        if not self.obstacle.is_block:
            raise Blocked.for_now("Another change to the same run or record is taking a long time.")
        raise Blocked(
            "denied",
            f"An earlier change to the same record ({self.obstacle.holder}) has an unknown outcome. No other change"
            " may be made to it until the records, or an operator, settle that. Tell the user.",
            error_class="conflict",
        )

    def confirm(self, tx: Transaction) -> None:
        if not locks.still_held(tx, len(self.names), holder=self.holder, lease=self.lease):
            raise Stop.for_now("stategate lost its lock while it checked this call.")

    def release(self, tx: Transaction) -> None:
        locks.release(tx, self.holder, self.lease)


def _run_lock(run_id: str) -> str:
    return f"run:{run_id}"


def row_lock(ref: Ref) -> str:
    # Keys that differ only in case or spacing are one row to many stores, and sharing a lock is harmless.
    key = hashlib.blake2b(ref.key_text.strip().casefold().encode(errors="replace"), digest_size=16).hexdigest()
    return f"row:{ref.record}:{key}"


@asynccontextmanager
async def locking(active: ActiveCall, rows: Iterable[Ref], fingerprint: str | None) -> AsyncGenerator[Locks]:
    """Waits a bounded time, and yields even without the locks: a repeat needs none. Others call `require`."""
    runtime = active.runtime
    # A stored call may be tried several times, and no try may take another's locks for its own.
    holder = new_id("try") if active.resumed else active.call.id
    held = Locks([_run_lock(active.run.id), *{row_lock(ref) for ref in rows}], holder, runtime.lease.id)
    deadline = asyncio.get_running_loop().time() + runtime.policy.limits.lock_wait
    if not await runtime.turns.take(held.names, deadline):
        held.obstacle = BUSY
        if fingerprint is not None:
            held.earlier = await runtime.ledger.look_up(lambda tx: calls.recall(tx, active.run.id, fingerprint))
        yield held
        return
    try:
        await _acquire(active, held, fingerprint, deadline)
        yield held
    except LedgerUnavailable:
        if held.ours_to_release:  # without keeping the caller for a second wait on the ledger
            held.ours_to_release = False
            runtime.background.commit_later(held.release)
        raise
    finally:
        try:
            if held.ours_to_release:
                # Durably: a lock that came back after the database's crash would last as long as our lease.
                await runtime.background.commit_or_keep_trying(held.release)
        finally:
            runtime.turns.give_back(held.names)


async def _acquire(active: ActiveCall, held: Locks, fingerprint: str | None, deadline: float) -> None:
    runtime, run_id = active.runtime, active.run.id

    def enter(tx: Transaction) -> None:
        held.obstacle = locks.acquire(tx, held.names, holder=held.holder, lease=held.lease)
        status, held.revision = runs.standing(tx, run_id)
        if status == "closed":
            raise RunClosed
        held.earlier = None if fingerprint is None else calls.recall(tx, run_id, fingerprint)

    ledger, pause, looked_at = runtime.ledger, 0.005, set[str]()
    with ledger.listening(*held.names) as freed:
        while True:
            freed.clear()
            held.lease, held.ours_to_release = runtime.lease.id, True
            await ledger.write(enter, durable=False)
            if held.obstacle is None:
                return
            held.ours_to_release = False
            if held.obstacle.is_block:
                # The rows may show by now that the unknown write landed.
                if held.obstacle.holder in looked_at or not await look_again(runtime, held.obstacle.holder):
                    return
                looked_at.add(held.obstacle.holder)
            elif (left := deadline - asyncio.get_running_loop().time()) < pause:
                return
            else:
                will_hear = ledger.hears_others and held.obstacle != BUSY
                await wait_for(freed, min(ledger.poll_seconds, left) if will_hear else pause)
                pause = min(pause * 1.5, 0.1)


async def outwait_writes(runtime: Runtime, run_id: str, seconds: float) -> None:
    """Until the run has no write under way in any process, or the time is up."""
    name, loop = _run_lock(run_id), asyncio.get_running_loop()
    deadline = loop.time() + seconds
    if await runtime.turns.take([name], deadline):
        runtime.turns.give_back([name])
    while loop.time() < deadline and await runtime.ledger.look_up(lambda tx: locks.holder_of(tx, name)):
        await asyncio.sleep(0.05)
