"""Writes whose outcome nobody knows: how they arise from a crash, and the two ways in which they are settled."""

from dataclasses import replace

from ...approvals.outbox import OURSELVES
from ...approvals.states import Refused
from ...ledger import calls, jobs, locks, runs
from ...ledger.calls import Call
from ...ledger.jobs import Job, TryLater
from ...ledger.runs import Run
from ...ledger.transaction import Transaction
from ...policies.decisions import Plan
from ...policies.looking_back import ReadBack
from ...policies.policy import Case
from ...postconditions.language import Scope
from ..runs.variables import other_calls, run_variables
from ..runtime import Runtime
from ..telemetry import spans
from .endings import mark_unchanged, mark_unknown, record_ending
from .readback import LANDED, keep_in, read_back

_LOOKS = 300  # about a day's worth
_CONFIRMED = "An operator has confirmed that this change was made. Do not make it again."
_NOT_MADE = "An operator has confirmed that this change was not made. You may make the call again."


def call_and_run(tx: Transaction, call_id: str) -> tuple[Call, Run] | None:
    call = calls.get(tx, call_id)
    run = None if call is None else runs.get(tx, call.run_id)
    return None if call is None or run is None else (call, run)


async def take_over_orphans(runtime: Runtime) -> None:
    """What a dead process had not sent is freed, to be tried again. What it may have sent is unknown."""

    def take_over(tx: Transaction) -> None:
        for call in calls.orphaned(tx):
            run = runs.lock(tx, call.run_id)
            mark_unknown(call)
            call.evidence["error"] = "the process that sent it stopped before it recorded the answer"
            record_ending(tx, runtime.policy, call, run.workflow, only_from="sending")
        locks.free_orphans(tx)
        jobs.free_orphans(tx)

    # Two commits: once a lease is gone, no more writes can begin under it, and the second sees them all.
    await runtime.ledger.write(runtime.lease.end_dead_leases, durable=False)
    await runtime.ledger.write(take_over, durable=False)


def _case_of(runtime: Runtime, call: Call, run: Run) -> Case | None:
    workflow = runtime.policy.workflows.get(run.workflow)
    tool = None if workflow is None else workflow.tool(call.tool)
    # Under another config, the call's case may have another number. A held call from a backup has none.
    is_numbered = call.policy == runtime.policy.version and "case" in call.evidence
    if tool is None or (len(tool.cases) > 1 and not is_numbered):
        return None
    return tool.cases[call.evidence["case"] if len(tool.cases) > 1 else 0]


async def _read_back(runtime: Runtime, call: Call, run: Run, case: Case) -> ReadBack:
    workflow = runtime.policy.workflows.get(run.workflow)
    variables = run_variables(runtime, run) | {
        "args": call.arguments,
        "tool": call.tool,
        "principal": call.evidence["principal"],
    }
    if workflow is not None and workflow.uses_calls:
        variables["calls"] = await other_calls(runtime, run.id, but=call.id)
    language = runtime.policy.language if workflow is None else workflow.language
    return await read_back(
        runtime,
        run,
        call,
        Plan(case.effect, case, ()),
        lambda reader: Scope(language, variables, reader.rows),
        result=None,
        patient=False,
    )


def _mark_landed(call: Call, seen: ReadBack, note: str) -> None:
    # Watched rows are not locked, so after so long their changes may be anyone's.
    keep_in(call, replace(seen, watched=[]), made=True)
    call.status, call.error_class, call.result, call.note = "ok", "ok", None, note


async def _commit(runtime: Runtime, call: Call, run: Run, actor: str) -> bool:
    def end(tx: Transaction) -> bool:
        return record_ending(tx, runtime.policy, call, run.workflow, only_from="unknown", actor=actor)

    return await runtime.ledger.write(end)


async def look_again(runtime: Runtime, call_id: str) -> bool:
    """Whether the write is no longer unknown. The rows can show that it landed; never that it did not."""
    found = await runtime.ledger.read(lambda tx: call_and_run(tx, call_id))
    if found is None or found[0].status != "unknown":
        return True
    call, run = found
    case = _case_of(runtime, call, run)
    if case is None or not case.expect:
        return False
    with spans.following("look again", call, run.workflow):
        seen = await _read_back(runtime, call, run, case)
    if seen.shows_it_landed:
        _mark_landed(call, seen, LANDED)
        await _commit(runtime, call, run, OURSELVES)
    return seen.shows_it_landed


async def keep_looking(runtime: Runtime, job: Job) -> None:
    if not await look_again(runtime, job.payload["call"]) and job.attempts < _LOOKS:
        raise TryLater("the records do not show the change", delay=min(0.5 * 1.5**job.attempts, 300))


async def settle(runtime: Runtime, call: Call, run: Run, *, landed: bool, actor: str) -> None:
    """An operator's word. Raises Refused unless the write is unknown."""
    if call.status != "unknown":
        raise Refused(409, f"Call {call.id} is {call.status}; only an unknown write can be settled.")
    if landed:
        seen = await _read_back(runtime, call, run, _case_of(runtime, call, run) or Case("write"))
        _mark_landed(call, seen, _CONFIRMED)
    else:
        mark_unchanged(call)
        call.status, call.result, call.note = "error", None, _NOT_MADE
    if not await _commit(runtime, call, run, actor):
        raise Refused(409, f"Call {call.id} has just been settled by someone else.")
