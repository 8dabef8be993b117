"""What a call gets when its run has made the same one before."""

from ...ledger import approvals, calls
from ...ledger.calls import Call
from ...policies.repeats import fingerprint, key_fingerprint, treatment
from ...postconditions.jsontext import JsonObject
from ...postconditions.live import undone
from .active import IDEMPOTENCY_KEY, ActiveCall, Stop
from .readback import stored_changes
from .replies import OUTCOME, outcome_of, reply_to, with_outcome
from .rounds import has_begun, round_params

_DUPLICATE = "This same call has already been made in this run, so it was not sent again. The above is its result."
_JOINED = "This same call has already been made in this run, so it was not sent again."


def fingerprints_of(active: ActiveCall) -> list[str]:
    """The first is the one to look up; all are remembered."""
    by_arguments = active.call.evidence["fingerprint"] = fingerprint(active.call.tool, active.call.arguments)
    key = active.meta.get(IDEMPOTENCY_KEY)
    return [by_arguments] if key is None else [key_fingerprint(key), by_arguments]


def stored_reply(active: ActiveCall, call: Call) -> JsonObject:
    if call.status != "input_required" or call.result is None:
        return reply_to(call, active.listed)
    # The upstream's own state stays with us, so the next round can only be this call's.
    return with_outcome({**call.result, "requestState": call.evidence["round"]}, outcome_of(call) | {"status": "ok"})


async def _is_undone(active: ActiveCall, earlier: Call) -> bool:
    promises, position = earlier.evidence.get("promises"), earlier.position
    if not promises or position is None:
        return False
    later = await active.runtime.ledger.read(lambda tx: calls.writes_of_run(tx, earlier.run_id, after=position))
    changes = [change for call in later for change in stored_changes(call)]
    return bool(changes) and undone(promises, changes, active.workflow.language)


async def answer_repeat(active: ActiveCall, earlier: Call) -> JsonObject | None:
    """None if the call is to be judged and sent after all."""
    by_key = active.meta.get(IDEMPOTENCY_KEY) is not None
    asked = active.call.evidence["fingerprint"]
    if by_key and asked not in (earlier.evidence.get("fingerprint"), fingerprint(earlier.tool, earlier.arguments)):
        raise Stop("error", "This idempotency key belongs to a call with other arguments.", error_class="conflict")
    if earlier.status == "input_required":
        return await _next_round(active, earlier)
    treated = treatment(earlier.status, active.listed.tool, by_key=by_key)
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


async def _next_round(active: ActiveCall, earlier: Call) -> JsonObject | None:
    """A tool that asked for input gets its answer as part of the same call."""
    approval_id = earlier.approval_id
    if active.params.get("requestState") != earlier.evidence["round"]:
        # Neither an approval nor a half-made change may be abandoned, so the question is put again.
        return stored_reply(active, earlier) if approval_id is not None or has_begun(earlier) else None
    params = round_params(earlier) | {name: value for name, value in active.params.items() if name != "requestState"}
    active.params, active.call, active.resumed = params, earlier, True
    if approval_id is not None:
        active.approval = await active.runtime.ledger.read(lambda tx: approvals.get(tx, approval_id))
    return None


def refuse_stray_round(active: ActiveCall) -> None:
    if "requestState" in active.params and not active.resumed:
        raise Stop("error", "This requestState is not that of an open call.", error_class="invalid_arguments")
