"""Locks on runs and rows. A lock with no lease is a block: an unknown write's hold on its rows."""

from collections.abc import Sequence
from typing import NamedTuple

from .transaction import Transaction


class Obstacle(NamedTuple):
    # For a block, the unknown call.
    holder: str
    is_block: bool


def acquire(tx: Transaction, names: Sequence[str], *, holder: str, lease: str) -> Obstacle | None:
    """Takes all of them, or none."""
    sql = "INSERT INTO locks (name, holder, lease) VALUES (:name, :holder, :lease) ON CONFLICT DO NOTHING"
    if tx.run_many(sql, [{"name": name, "holder": holder, "lease": lease} for name in sorted(names)]) == len(names):
        return None
    release(tx, holder, lease)
    found = [
        Obstacle(row[0], row[1] is None)
        for name in names
        for row in tx.all("SELECT holder, lease FROM locks WHERE name = :name", name=name)
    ]
    # A busy lock comes first: its holder may yet change what blocks us. With none found, it was just released.
    return min(found, key=lambda obstacle: obstacle.is_block, default=Obstacle("", is_block=False))


def still_held(tx: Transaction, count: int, *, holder: str, lease: str) -> bool:
    """If so, nobody can end the lease until this transaction commits."""
    sql = (
        "SELECT name FROM locks JOIN leases ON leases.id = locks.lease"
        " WHERE holder = :holder AND lease = :lease FOR KEY SHARE OF leases"
    )
    return len(tx.all(sql, holder=holder, lease=lease)) == count


def release(tx: Transaction, holder: str, lease: str) -> None:
    tx.run("DELETE FROM locks WHERE holder = :holder AND lease = :lease", holder=holder, lease=lease)


def block_rows(tx: Transaction, call_id: str, lease: str | None) -> None:
    """Turns the call's row locks into blocks, and frees its run."""
    tx.run("DELETE FROM locks WHERE holder = :call AND lease = :lease AND name LIKE 'run:%'", call=call_id, lease=lease)
    tx.run("UPDATE locks SET lease = NULL WHERE holder = :call AND lease = :lease", call=call_id, lease=lease)


def unblock(tx: Transaction, call_id: str) -> None:
    tx.run("DELETE FROM locks WHERE holder = :call AND lease IS NULL", call=call_id)


def free_orphans(tx: Transaction) -> None:
    """Spares the locks of writes in flight: those become blocks."""
    tx.run(
        "DELETE FROM locks WHERE lease IS NOT NULL AND lease NOT IN (SELECT id FROM leases)"
        " AND holder NOT IN (SELECT id FROM calls WHERE lease IS NOT NULL)"
    )


def hand_over(tx: Transaction, holder: str, lease: str, *, to: str) -> None:
    tx.run("UPDATE locks SET holder = :to WHERE holder = :holder AND lease = :lease", holder=holder, lease=lease, to=to)
