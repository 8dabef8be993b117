"""Scripted stand-ins for an operator who settles unknown writes, and for approvers who race each other."""

import asyncio
import json
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

from sqlalchemy.exc import OperationalError

from .fleet import parsed
from .work import dice

# For a request that has left the proxy to reach the bank.
_GRACE = 1.0
# As in campaign.yaml.
_EXPIRES = 2.0
# A keyed write that needed no approval is settled by its repeat.
_TO_SETTLE = (
    "SELECT id, arguments FROM calls WHERE status = 'unknown' AND (tool <> 'pay_keyed' OR approval_id IS NOT NULL)"
)
_MANAGERS = ("manager-1", "manager-2", "manager-3")


class Operator:
    """Goes by the bank's books, once nothing of the write can still be on its way to them."""

    def __init__(self, fleet, bank):
        self.settled = Counter()
        self.references = set()
        self._fleet, self._bank = fleet, bank
        self._seen_at, self._settling = {}, {}

    async def keep_settling(self):
        async with asyncio.TaskGroup() as tasks:
            while True:
                await asyncio.sleep(0.2)
                with suppress(OperationalError):  # the ledger is down
                    for call in await self._ripe():
                        if call["id"] not in self._settling:
                            self._settling[call["id"]] = tasks.create_task(self._settle(call))

    async def _ripe(self):
        unknown = parsed(await self._fleet.sql(_TO_SETTLE), "arguments")
        now = time.monotonic()
        if self._fleet.is_paused:
            self._seen_at.clear()
        return [call for call in unknown if now - self._seen_at.setdefault(call["id"], now) > _GRACE]

    async def _settle(self, call):
        reference = call["arguments"]["reference"]
        if not self._bank.undecided[reference]:
            landed = reference in self._bank.books
            answer = await self._fleet.post(f"/v1/calls/{call['id']}/settle", "ops", {"landed": landed})
            assert answer is None or answer[0] in (200, 409), answer
            if answer is None or answer[0] == 200:
                self.references.add(reference)
                self.settled["landed" if landed else "not landed"] += 1
        del self._settling[call["id"]]


@dataclass
class Ballot:
    approval: str
    by: str
    # approve, edit, reject or cancel
    kind: str
    # What it would have sent.
    arguments: dict
    at: float
    # None if no answer came, so that it may or may not have counted.
    accepted: bool | None = None


class Approvers:
    def __init__(self, fleet, tasks, seed):
        self.ballots = []
        # Those that an agent was told of.
        self.requests = set()
        self._fleet, self._tasks, self._seed = fleet, tasks, seed
        self._rounds = Counter()

    def notice(self, approval, write):
        """Several people act on a new request at once: now, or just as it expires."""
        if approval in self.requests:
            return
        self.requests.add(approval)
        self._rounds[write.reference] += 1
        rng = dice(self._seed, write.reference, self._rounds[write.reference])
        start = _EXPIRES - 0.06 if rng.random() < 0.15 else 0
        kinds = rng.choices(("approve", "edit", "reject"), (6, 3, 1), k=len(_MANAGERS))
        acts = [*zip(_MANAGERS, kinds, strict=True), (rng.choice(_MANAGERS), "approve")]
        if rng.random() < 0.25:
            acts.append(("ops", "cancel"))
        for number, (name, kind) in enumerate(acts):
            arguments = write.arguments | ({"amount": write.amount + 1 + number} if kind == "edit" else {})
            self._tasks.create_task(self._act(start + rng.uniform(0, 0.04), approval, name, kind, arguments))

    async def _act(self, delay, approval, name, kind, arguments):
        await asyncio.sleep(delay)
        view = await self._cast(approval, name, kind, arguments, revision=1)
        if kind == "edit" and view is not None and view["status"] == "pending":
            other = _MANAGERS[_MANAGERS.index(name) - 1]
            await self._cast(approval, other, "approve", view["arguments"], revision=view["revision"])

    async def _cast(self, approval, name, kind, arguments, *, revision):
        ballot = Ballot(approval, name, kind, arguments, time.monotonic())
        self.ballots.append(ballot)
        body = {"decision": "reject" if kind == "reject" else "approve", "revision": revision}
        if kind == "cancel":
            answer = await self._fleet.post(f"/v1/approvals/{approval}/cancel", name, {})
        else:
            body |= {"arguments": arguments} if kind == "edit" else {}
            answer = await self._fleet.post(f"/v1/approvals/{approval}/decision", name, body)
        if answer is None:
            return None
        assert answer[0] in (200, 409, 422), answer
        ballot.accepted = answer[0] == 200
        return json.loads(answer[1]) if ballot.accepted else None
