"""A call's way through the proxy.

surface -> arguments -> lock -> repeat? -> rules -> [hold] -> read before -> journal -> send
-> classify -> [retry] -> read after -> journal -> reply
"""

import asyncio

import structlog

from ...ledger.transaction import LedgerUnavailable
from ...policies.decisions import Plan
from ...postconditions.jsontext import JsonObject
from .active import ActiveCall, RunClosed, Stop
from .approved import resume
from .checks import apply_rules, check_arguments, check_headers, confirm_plan, load_history, make_plan
from .holds import hold, wait_for_decision
from .locking import locking
from .reads import send_read
from .repeats import answer_repeat, fingerprints_of, refuse_stray_round, stored_reply
from .replies import OUTCOME, reply_to
from .resending import resend
from .writes import make_write

log = structlog.get_logger()


async def handle(active: ActiveCall) -> JsonObject:
    """The reply to a call whose tool is on the workflow's surface. Raises RunClosed."""
    try:
        reader = active.runtime.reader(active.run)
        if active.listed.tool.plans_by_calls:
            await load_history(active)
        await check_arguments(active, reader)
        plan = await make_plan(active, reader)
        if plan.effect in ("read", "relay"):
            if active.history is None:
                await load_history(active)
            decision = await apply_rules(active, plan, reader)
            if decision.action != "hold":
                return await send_read(active, decision)
    except (Stop, LedgerUnavailable) as stop:
        return await _stopped(active, stop)
    # A write belongs to the proxy from here on, and finishes even if the agent hangs up.
    plan_may_change = bool(reader.rows) or active.history is not None
    reply = await asyncio.shield(active.runtime.background.spawn(_guard(active, plan, plan_may_change)))
    outcome = reply["_meta"][OUTCOME]
    if outcome["status"] == "held" and active.workflow.hold_wait:
        decided = await wait_for_decision(active, outcome["call"], outcome["approval"])
        return reply if decided is None else stored_reply(active, decided)
    return reply


async def _guard(active: ActiveCall, plan: Plan, plan_may_change: bool) -> JsonObject:
    fingerprints = fingerprints_of(active)
    try:
        async with locking(active, plan.touches, fingerprints[0]) as held:
            if resent := await resend(active, plan, held):
                return stored_reply(active, resent)
            if held.earlier is not None and (reply := await answer_repeat(active, held.earlier)):
                return reply
            refuse_stray_round(active)
            if not active.resumed:
                held.require()
                check_headers(active)
                reader = active.runtime.reader(active.run)  # what was read before the lock is out of date
                await load_history(active)
                if plan_may_change:
                    await confirm_plan(active, plan, reader)
                decision = await apply_rules(active, plan, reader)
                step = hold if decision.action == "hold" else make_write
                await step(active, plan, decision, reader, held, fingerprints)
                return stored_reply(active, active.call)
        # Under locks of its own: an approver's edit may have moved it to other rows.
        return stored_reply(active, await resume(active))
    except RunClosed:
        raise
    except (Stop, LedgerUnavailable) as stop:
        return await _stopped(active, stop)


async def _stopped(active: ActiveCall, stop: Stop | LedgerUnavailable) -> JsonObject:
    call, journal = active.call, active.runtime.journal
    if isinstance(stop, Stop):
        stop.mark(call)
        await journal.add_now(call, idle=active.workflow.idle)
    else:
        log.error("the ledger is unavailable", call=call.id, error=str(stop))
        Stop.for_now("stategate cannot use its ledger just now.", detail=str(stop)).mark(call)
        journal.add(call, idle=active.workflow.idle)
    call.result = None
    return reply_to(call, active.listed)
