"""What a call gets when its run has made the same one before."""

from ...ledger import approvals, calls
from ...ledger.calls import Call
from ...policies.decisions import Plan
from ...policies.repeats import fingerprint, key_fingerprint, treatment
from ...postconditions.jsontext import JsonObject
from ...postconditions.live import undone
from .active import IDEMPOTENCY_KEY, ActiveCall, Stop
from .locking import Locks
from .readback import stored_changes
from .replies import OUTCOME, reply_to, stored_reply
from .resending import resend
from .rounds import has_begun, round_params

_DUPLICATE = "This same call has already been made in this run, so it was not sent again. The above is its result."
_JOINED = "This same call has already been made in this run, so it was not sent again."


def take_fingerprints(active: ActiveCall) -> None:
    by_arguments = active.call.evidence["fingerprint"] = fingerprint(active.call.tool, active.call.arguments)
    key = active.meta.get(IDEMPOTENCY_KEY)
    active.fingerprints = (by_arguments,) if key is None else (key_fingerprint(key), by_arguments)


def _misuses_key(active: ActiveCall, earlier: Call) -> bool:
    """Its arguments are neither those that the key first came with, nor an approver's edit of them."""
    if active.meta.get(IDEMPOTENCY_KEY) is None:
        return False
    theirs = (earlier.evidence.get("fingerprint"), fingerprint(earlier.tool, earlier.arguments))
    return active.call.evidence["fingerprint"] not in theirs


async def is_next_round(active: ActiveCall) -> bool:
    """If so, `active` becomes the stored call, with the agent's answers. `resume` looks again under the locks."""
    if "requestState" not in active.params:
        return False
    ledger = active.runtime.ledger
    earlier = await ledger.look_up(lambda tx: calls.recall(tx, active.run.id, active.fingerprints[0]))
    if earlier is None or earlier.status != "input_required":
        return False
    if active.params["requestState"] != earlier.evidence["round"] or _misuses_key(active, earlier):
        return False
    if (approval_id := earlier.approval_id) is not None:
        active.approval = await ledger.read(lambda tx: approvals.get(tx, approval_id))
    params = round_params(earlier) | {name: value for name, value in active.params.items() if name != "requestState"}
    active.params, active.call, active.resumed = params, earlier, True
    return True


async def _is_undone(active: ActiveCall, earlier: Call) -> bool:
    promises, position = earlier.evidence.get("promises"), earlier.position
    if not promises or position is None:
        return False
    later = await active.runtime.ledger.read(lambda tx: calls.writes_of_run(tx, earlier.run_id, after=position))
    changes = [change for call in later for change in stored_changes(call)]
    return bool(changes) and undone(promises, changes, active.workflow.language)


async def answer_repeat(active: ActiveCall, plan: Plan, held: Locks, earlier: Call) -> JsonObject | None:
    """None if the call is to be judged and sent after all."""
    if _misuses_key(active, earlier):
        raise Stop("error", "This idempotency key belongs to a call with other arguments.", error_class="conflict")
    if resent := await resend(active, plan, held, earlier):
        return stored_reply(active, resent)
    if earlier.status == "input_required":
        # Neither an approval nor a half-made change may be abandoned, so the question is put again.
        return stored_reply(active, earlier) if earlier.approval_id is not None or has_begun(earlier) else None
    treated = treatment(earlier.status, active.listed.tool, by_key=active.meta.get(IDEMPOTENCY_KEY) is not None)
    if treated == "afresh" or (treated == "unless_undone" and await _is_undone(active, earlier)):
        return None
    if treated == "join":
        reply = reply_to(earlier, active.listed, remark=_JOINED if earlier.status == "unconfirmed" else None)
    else:
        reply = reply_to(earlier, active.listed, remark=_DUPLICATE)
        reply["_meta"][OUTCOME]["status"] = "duplicate"
    call = active.call
    call.status, call.evidence["repeats"] = "duplicate", earlier.id
    await active.runtime.journal.add_now(call, idle=active.workflow.idle)
    return reply
