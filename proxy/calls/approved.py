"""Sends a stored call: one that a person has approved, or whose tool asked for input. It is judged again first."""

import time
from contextlib import suppress
from dataclasses import replace

from ...approvals import lifecycle
from ...approvals.states import Refused
from ...ledger import approvals, calls
from ...ledger.approvals import Approval, ApprovalStatus
from ...ledger.calls import Call
from ...ledger.jobs import Job, TryLater
from ...ledger.runs import Run
from ...ledger.transaction import Transaction
from ...policies.decisions import Decision, Plan
from ...policies.staleness import changed_since
from ...postconditions.records import Ref, Unreadable
from .. import telemetry
from ..catalog import ToolUnavailable, UnknownTool
from ..records.reader import Reader
from ..runtime import Runtime
from .active import ActiveCall, Stop
from .checks import apply_rules, check_arguments, confirm_plan, load_history, make_plan
from .holds import held_by
from .locking import Blocked, Locks, locking
from .unknowns import call_and_run
from .writes import AlreadyTaken, make_write

_TRIES = 4


class Stale(Stop):
    def __init__(self, reason: str) -> None:
        super().__init__("stale", reason)


def approval_call_and_run(tx: Transaction, approval_id: str) -> tuple[Approval, Call, Run] | None:
    approval = approvals.get(tx, approval_id)
    found = None if approval is None else call_and_run(tx, approval.call_id)
    return None if approval is None or found is None else (approval, *found)


async def revive(runtime: Runtime, approval: Approval, call: Call, run: Run) -> ActiveCall:
    """The held call, under today's config. Raises Stop."""
    workflow = runtime.policy.workflows.get(approval.workflow)
    try:
        if workflow is None:
            raise UnknownTool(call.tool)
        listed = await runtime.catalog.find(workflow, call.tool)
    except UnknownTool:
        raise Stop("denied", f"The config no longer allows {call.tool}.") from None
    except ToolUnavailable as error:
        raise Stop("error", str(error), error_class="transient" if error.temporary else "internal") from None
    call.policy = runtime.policy.version
    return ActiveCall(
        runtime=runtime,
        workflow=workflow,
        run=run,
        listed=listed,
        call=call,
        principal=approval.request["principal"],
        params={"_meta": approval.request["_meta"]},
        capabilities=approval.request["capabilities"],
        resumed=True,
        approval=approval,
    )


async def send_approved(runtime: Runtime, job: Job) -> None:
    found = await runtime.ledger.read(lambda tx: approval_call_and_run(tx, job.payload["approval"]))
    if found is None or found[0].status != "approved" or found[1].status != "held":
        return
    approval, call, run = found
    with telemetry.approval_span(call):
        try:
            active, reader = await revive(runtime, approval, call, run), runtime.reader()
            await load_history(active)
            await check_arguments(active, reader)
            if call.arguments != approval.arguments:
                raise Stale("The config has changed what this call would send.")
            plan = await make_plan(active, reader)
            async with locking(active, plan.touches, None) as held:
                await _judge_and_send(active, plan, held)
        except Stop as stop:
            # Another write's lock or block is waited out until the request would have expired; a fault, briefly.
            in_line = isinstance(stop, Blocked) and time.time() < approval.expires_at
            if in_line or (stop.error_class == "transient" and job.attempts < _TRIES):
                raise TryLater(stop.note, delay=min(0.25 * 2 ** min(job.attempts, 5), 5)) from None
            await _end_unsent(runtime, approval, stop)


async def resume(active: ActiveCall, plan: Plan, held: Locks) -> Call:
    """A later round of a call whose tool asked for input. It needs no second approval, but may be denied by now."""
    runtime, call_id = active.runtime, active.call.id
    try:
        await _judge_and_send(active, plan, held)
    except Stop as stop:
        if stop.error_class in ("transient", "conflict"):  # the round may be tried again
            active.call = replace(active.call, evidence={})
            raise
        if active.approval is not None:
            await _end_unsent(runtime, active.approval, stop)
        else:
            active.call.result = None
            stop.mark(active.call)
            await runtime.ledger.write(lambda tx: calls.save(tx, active.call))
    return await runtime.ledger.read(lambda tx: calls.get(tx, call_id)) or active.call


async def _judge_and_send(active: ActiveCall, plan: Plan, held: Locks) -> None:
    held.require()
    reader = active.runtime.reader()
    await load_history(active)
    await confirm_plan(active, plan, reader)
    decision = await apply_rules(active, plan, reader)
    await _check_still_applies(active, decision, reader)
    with suppress(AlreadyTaken):
        await make_write(active, plan, decision, reader, held, ())


async def _check_still_applies(active: ActiveCall, decision: Decision, reader: Reader) -> None:
    shown = [] if active.approval is None else active.approval.rules
    for match in decision.acting("hold"):
        if held_by(match, reader)["digest"] not in {rule["digest"] for rule in shown}:
            raise Stale(f'The rule "{match.rule.name}" now holds this call, and no approver was shown it.')
    stale_on = {rule.name: rule.stale_on for rule in active.workflow.rules_for(active.call.tool)}
    seen = [(rule, Ref(read["record"], read["key"]), read) for rule in shown for read in rule["read"] if "row" in read]
    await reader.fetch(ref for _, ref, _ in seen)
    for rule, ref, read in seen:
        if isinstance(row := reader.rows[ref], Unreadable):
            raise Stop.for_now(f"{ref} could not be read.", detail=row.cause)
        shape = active.workflow.language.records[ref.record]
        if changed_since(ref, shape, read["row"], row, stale_on.get(rule["name"])):
            raise Stale(f"{ref} has changed since the approver was shown it.")


async def _end_unsent(runtime: Runtime, approval: Approval, stop: Stop) -> None:
    status: ApprovalStatus = "stale" if isinstance(stop, Stale) else "failed"
    with suppress(Refused):  # cancelled meanwhile
        await runtime.ledger.write(
            lambda tx: lifecycle.end_unsent(tx, runtime.policy, approval.id, status, reason=stop.note, rule=stop.rule)
        )
