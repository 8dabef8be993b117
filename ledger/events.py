"""The audit log. Each event's hash covers the one before, so none can be altered or removed unseen."""

import hashlib
import json
import secrets
from dataclasses import dataclass
from typing import NamedTuple

from ..postconditions.jsontext import JsonObject, dumps
from . import schema
from .mapping import Mapper
from .transaction import Transaction


@dataclass(slots=True, kw_only=True)
class Event:
    seq: int
    at: float
    type: str
    actor: str
    run_id: str | None
    # The approval or call that it is about.
    subject: str | None
    policy: str
    # JSON text. The chain covers its salted digest, so it can be erased and leave the chain whole.
    data: str | None
    salt: str | None
    digest: str
    hash: str = ""


class Head(NamedTuple):
    """The last event. It is kept apart too, so that a cut tail shows."""

    seq: int
    hash: str


_events = Mapper(Event, schema.events)


def digest_of(data: str, salt: str) -> str:
    return hashlib.sha256((salt + data).encode()).hexdigest()


def hash_of(event: Event, previous: str) -> str:
    covered = [previous, event.seq, f"{event.at:.6f}", event.type, event.actor, event.run_id, event.subject]
    return hashlib.sha256(json.dumps([*covered, event.policy, event.digest]).encode()).hexdigest()


def append(
    tx: Transaction, kind: str, data: JsonObject, *, actor: str, policy: str, run_id: str | None, subject: str | None
) -> Event:
    seq, previous = tx.all("SELECT seq, hash FROM chain_head WHERE id = 1 FOR UPDATE")[0]
    text, salt = dumps(data), secrets.token_hex(16)
    event = Event(
        seq=seq + 1,
        at=round(tx.now, 6),
        type=kind,
        actor=actor,
        run_id=run_id,
        subject=subject,
        policy=policy,
        data=text,
        salt=salt,
        digest=digest_of(text, salt),
    )
    event.hash = hash_of(event, previous)
    _events.insert(tx, event)
    tx.events.append((kind, data))
    tx.run("UPDATE chain_head SET seq = :seq, hash = :hash WHERE id = 1", seq=event.seq, hash=event.hash)
    return event


def between(tx: Transaction, run_id: str, after: int, last: int) -> list[Event]:
    clause = "WHERE run_id = :run AND seq > :after AND seq <= :last ORDER BY seq"
    return _events.all(tx, clause, run=run_id, after=after, last=last)


def head(tx: Transaction) -> Head | None:
    return next((Head(*row) for row in tx.all("SELECT seq, hash FROM chain_head WHERE id = 1")), None)


def page(tx: Transaction, after: int | None, limit: int) -> list[Event]:
    where = "" if after is None else "WHERE seq > :after "
    return _events.all(tx, where + "ORDER BY seq LIMIT :limit", after=after, limit=limit)
