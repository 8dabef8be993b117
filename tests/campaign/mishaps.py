"""What befalls the proxies. Each mishap waits for the proof that it struck, so none can pass unmet."""

import asyncio
import os
import resource
import signal
import sqlite3
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tests.support.waiting import eventually

_PATIENCE = 60


class Mishap(NamedTuple):
    name: str
    # Takes the fleet and the agents.
    strike: Callable


async def _order(fleet, order):
    path = fleet.orders / order
    path.touch()
    await eventually(lambda: not path.exists(), _PATIENCE)


async def _kill(step, fleet, _agents):
    before = len(fleet.deaths())
    await _order(fleet, f"kill {step}")
    await eventually(lambda: len(fleet.deaths()) > before, _PATIENCE)


async def _doubt(commit, fleet, _agents):
    await _order(fleet, f"doubt {commit}")


def _is_stopped(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("T")


async def _pause(step, fleet, _agents):
    fleet.is_paused = True
    await _order(fleet, f"pause {step}")
    pid = await eventually(lambda: next(filter(_is_stopped, map(fleet.pid, fleet.names)), None))

    async def is_given_up():
        held = "SELECT 1 FROM leases WHERE pid = :pid UNION ALL SELECT 1 FROM calls WHERE lease IS NOT NULL"
        return not await fleet.sql(f"{held} AND lease NOT IN (SELECT id FROM leases)", pid=pid)

    try:
        await eventually(is_given_up, _PATIENCE)
        await asyncio.sleep(1)  # for the others to go on with its rows and jobs
    finally:
        os.kill(pid, signal.SIGCONT)
        fleet.is_paused = False


async def _until_refused(agents):
    before = agents.ledger_refusals
    await eventually(lambda: agents.ledger_refusals > before, _PATIENCE)


async def _fill_the_disk(fleet, agents):
    """The kernel refuses every write to a file: the ledger's, and the log's."""
    await _until_served(agents)
    pids = [fleet.pid(name) for name in fleet.names]
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        for pid in pids:
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, usual[1]))
        await _until_refused(agents)
        await asyncio.sleep(1)  # so that the lease, the sweep and the jobs meet it too
    finally:
        for pid in pids:
            resource.prlimit(pid, resource.RLIMIT_FSIZE, usual)


async def _lock_the_ledger(fleet, agents):
    await _until_served(agents)
    path = fleet.ledger_url.removeprefix("sqlite:///")
    with closing(sqlite3.connect(path, timeout=_PATIENCE, isolation_level=None, check_same_thread=False)) as other:
        await asyncio.to_thread(other.execute, "BEGIN IMMEDIATE")
        await _until_refused(agents)


async def _crash_postgres(fleet, agents):
    await _until_served(agents)
    await asyncio.to_thread(fleet.postgres.stop, "immediate")
    try:
        await _until_refused(agents)
    finally:
        await asyncio.to_thread(fleet.postgres.start)


async def _until_served(agents):
    """So that the mishap finds writes under way, and not a proxy still down from the last."""
    before = len(agents.told)
    await eventually(lambda: len(agents.told) >= before + 10, _PATIENCE)


def kills(steps):
    return [Mishap(f"kill -9: {step}", partial(_kill, step)) for step in steps]


def pauses(steps):
    return [Mishap(f"paused past its lease: {step}", partial(_pause, step)) for step in steps]


def doubts(commits):
    return [Mishap(f"commit reported as failed: {commit}", partial(_doubt, commit)) for commit in commits]


FULL_DISK = Mishap("full disk", _fill_the_disk)
LOCKED_LEDGER = Mishap("locked ledger", _lock_the_ledger)
POSTGRES_CRASH = Mishap("PostgreSQL crashed and restarted", _crash_postgres)
