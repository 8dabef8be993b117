"""Agents that make writes, straight to the bank or through the proxy, and resend what they do not hear back about."""

import asyncio
import random
import time

import aiohttp

from .wire import UNHEARD
from .work import dice

# Long enough to hear that a locked ledger was given up on.
_TIMEOUT = 6
_PAUSE = 0.2
_GIVE_UP_AFTER = 90


class Agents:
    """Every arm's agents wait as long, pause as long and give up as late. Only `_attempt` differs."""

    def __init__(self, doors, *, resend):
        # By reference, the last word: ok, denied, rejected, unconfirmed, failed (with no resending) or stuck.
        self.told = {}
        self._doors, self._resend = doors, resend
        self._waiting = {}

    def hang_up(self, reference):
        if (waiting := self._waiting.get(reference)) and not waiting.expired():
            waiting.reschedule(0)

    async def make(self, write):
        deadline = time.monotonic() + _GIVE_UP_AFTER
        while (word := await self._attempt(write)) is None:
            await asyncio.sleep(_PAUSE)
            if not self._resend or time.monotonic() > deadline:
                word = "stuck" if self._resend else "failed"
                break
        self.told[write.reference] = word

    async def _call(self, write, tool, arguments, timeout=_TIMEOUT):
        """None if nothing was heard. No routing is sticky."""
        try:
            async with asyncio.timeout(timeout) as self._waiting[write.reference]:
                return await random.choice(self._doors).call(tool, arguments, write.run)
        except UNHEARD as error:
            self._missed(error)
            return None
        finally:
            del self._waiting[write.reference]

    def _missed(self, error):
        pass


class DirectAgents(Agents):
    """With no proxy, the best that they can do about the limit is to look before they pay."""

    def __init__(self, doors, *, resend):
        super().__init__(doors, resend=resend)
        # Their own log, in place of a ledger.
        self.calls = []
        self.refused_connections = 0

    def _missed(self, error):
        self.refused_connections += isinstance(error, aiohttp.ClientConnectorError)

    async def _attempt(self, write):
        if (account := await self._call(write, "get_account", {"id": write.account})) is None:
            return None
        if account.data["paid"] + write.amount > account.data["limit"]:
            return "denied"
        # The proxy's own timeout for the bank.
        reply = await self._call(write, write.tool, write.arguments, timeout=2)
        self.calls.append({"arguments": write.arguments, "status": "ok" if reply else "error"})
        return "ok" if reply else None


class ProxiedAgents(Agents):
    def __init__(self, doors, approvers, seed, *, impatient):
        """`impatient`: some hang up within milliseconds, at whatever step the call has reached."""
        super().__init__(doors, resend=True)
        self.ledger_refusals = 0
        self._approvers = approvers
        self._impatience = dice(seed, "impatience") if impatient else None

    async def _attempt(self, write):
        hasty = self._impatience is not None and self._impatience.random() < 0.02
        timeout = self._impatience.uniform(0.001, 0.05) if hasty else _TIMEOUT
        if (reply := await self._call(write, write.tool, write.arguments, timeout)) is None:
            return None
        assert reply.error is None, reply
        self.ledger_refusals += "cannot use its ledger" in reply.text
        if reply.status == "held":
            self._approvers.notice(reply.approval, write)
        if reply.status in ("ok", "duplicate"):
            return "ok"
        # A denial with a class is one for now: a record that could not be read, or that an unknown write blocks.
        if reply.status in ("unconfirmed", "rejected") or (reply.status == "denied" and "class" not in reply.outcome):
            return reply.status
        return None
