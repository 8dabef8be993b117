"""Commits what became of a write that was sent, with all that follows from it."""

import time

from ...approvals import lifecycle
from ...approvals.masking import masker_of
from ...approvals.outbox import OURSELVES, publish
from ...approvals.views import call_view
from ...ledger import calls, jobs, locks, runs
from ...ledger.calls import Call
from ...ledger.transaction import Transaction
from ...policies.policy import Policy

LOOK_AGAIN = "look_again"
UNKNOWN = (
    "The outcome of this call is unknown: the change may have been made, or may still be. Do not make it again in"
    " another form. The same call, repeated, cannot make it twice, and tells you if the outcome has become known."
    " If it stays unknown, tell the user that a person must check."
)


def mark_unknown(call: Call) -> None:
    call.status, call.result, call.note = "unknown", None, UNKNOWN


def mark_unchanged(call: Call) -> None:
    """Drops the rows that were read before it, so that no verdict takes their later changes for its doing."""
    call.evidence["changes"] = call.evidence["watched"] = []


def _was_sent_again(tx: Transaction, call: Call) -> bool:
    stored = calls.get(tx, call.id)
    return stored is not None and stored.evidence.get("resent") != call.evidence.get("resent")


def record_ending(
    tx: Transaction, policy: Policy, call: Call, workflow: str, *, only_from: str | None = None, actor: str = OURSELVES
) -> bool:
    """Changes nothing, and returns False, unless the stored call's status is `only_from`.

    Without `only_from`, this is the sender's own word. That stands even if it comes so late that
    the write was given up for unknown, or settled, meanwhile; but not once it has been sent again.
    """
    runs.mark_changed(tx, call.run_id, idle=lifecycle.idle_time(policy, workflow))
    stored, lease = calls.status_and_lease(tx, call.id)
    if only_from is None and call.status == "unknown":
        only_from = "sending"
    if stored is None or (only_from is not None and stored != only_from):
        return False
    if (lease is None or lease != call.lease) and _was_sent_again(tx, call):
        if call.status == "error":  # true of our own sending only
            mark_unknown(call)
        return False
    call.lease, call.finished_at = None, time.time()
    calls.save_ending(tx, call)
    if call.status == "unknown":
        locks.block_rows(tx, call.id, lease)
        jobs.add(tx, LOOK_AGAIN, {"call": call.id}, lane=f"verify:{workflow}", delay=0.5)
    elif lease is not None:
        locks.release(tx, call.id, lease)
    else:
        locks.unblock(tx, call.id)
    if "unknown" in (call.status, stored) or "resent" in call.evidence:
        run = runs.lock(tx, call.run_id)
        kind = "call.unknown" if call.status == "unknown" else "call.settled"
        masker = masker_of(tx, policy, run.id, call)
        data = {**call_view(masker.call(call)), "workflow": workflow, "context": masker.context(run.context)}
        publish(tx, policy, kind, data, run_id=run.id, subject=call.id, actor=actor)
    if call.approval_id is not None:
        tx.signals.add(call.approval_id)  # even if its tool only asks for input, which moves no approval
        lifecycle.end_sent(tx, policy, call.approval_id, call, actor=actor)
    return True
