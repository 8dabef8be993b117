"""Holds a run's rows, read afresh, against all that must be true of them."""

import time
from dataclasses import dataclass

from ...approvals.masking import remember
from ...approvals.states import Refused
from ...ledger import approvals, calls, runs
from ...ledger.calls import Call
from ...ledger.runs import Run
from ...ledger.transaction import Transaction
from ...policies.policy import Workflow
from ...postconditions.assertions import Assertion, AssertionProblems, AssertionSpec, compile_assertion
from ...postconditions.jsontext import Json, JsonObject
from ...postconditions.language import Scope
from ...postconditions.live import RunEvidence, Write, judge_run
from ...postconditions.records import Change
from ..calls.readback import stored_changes
from ..calls.rounds import is_half_made
from ..records.reader import let_settle
from ..runtime import Runtime
from .variables import other_calls, run_variables

REDACTED = "the run is over, and `redact` has masked the values that a verdict needs"


@dataclass(frozen=True)
class Claim:
    summary: str
    changes: list[Json] | None


@dataclass(frozen=True)
class StoredRun:
    run: Run
    writes: list[Call]
    pending: list[str]


def not_verified(message: str) -> JsonObject:
    blank = dict.fromkeys(("record", "key", "field", "expected", "actual"))
    return {"verdict": "not_verified", "findings": [{"kind": "not_verified", **blank, "message": message}]}


def host_assertions(expect: list[Json], workflow: Workflow) -> list[Assertion]:
    """Raises AssertionProblems."""
    return [compile_assertion(AssertionSpec.model_validate(each), workflow.language, literal=True) for each in expect]


def load_run(tx: Transaction, run_id: str) -> StoredRun:
    run = runs.get(tx, run_id)
    if run is None:
        raise Refused(404, f"There is no run {run_id}.")
    writes = [call for call in calls.writes_of_run(tx, run_id) if call.effect != "read"]
    return StoredRun(run, writes, [approval.id for approval in approvals.open_in_run(tx, run_id)])


async def judge(runtime: Runtime, stored: StoredRun, claim: Claim | None) -> JsonObject:
    run, writes = stored.run, stored.writes
    workflow = runtime.policy.workflows.get(run.workflow)
    if run.redacted_at is not None:
        return not_verified(REDACTED)
    if workflow is None:
        return not_verified(f"the config no longer has the workflow {run.workflow}")
    try:
        expect = host_assertions(run.expect, workflow)
    except AssertionProblems as problems:
        return not_verified(f"the run's `expect` no longer fits the config: {problems}")
    evidence = RunEvidence(
        postconditions=workflow.postconditions,
        expect=expect,
        exact=workflow.exact or bool(run.exact),
        exact_by_host=bool(run.exact) and not workflow.exact,
        ignore=workflow.ignore,
        snapshots={change.ref: change.before for change in map(Change.from_json, run.snapshots)},
        writes=[_as_write(call) for call in writes if call.status != "input_required" or is_half_made(call)],
        watched=[change for call in writes for change in stored_changes(call, "watched")],
        claimed=None if claim is None else claim.changes,
        pending_approvals=len(stored.pending),
    )
    variables = run_variables(runtime, run)
    if workflow.uses_calls or expect:
        variables["calls"] = await other_calls(runtime, run.id)
    last_write = max((call.finished_at or time.time() for call in writes), default=run.created_at)
    while True:
        reader = runtime.reader(run)
        scope = Scope(workflow.language, variables, reader.rows)
        verdict = await reader.resolve(lambda scope=scope: judge_run(evidence, scope))
        if verdict.verdict != "failed" or not await let_settle(reader, last_write):
            if runtime.policy.redact is not None:  # the findings quote these rows, which are not kept
                remember(runtime.policy, run.id, [run, *writes, *reader.report(with_rows=True)])
            return verdict.to_json() | {"reads": reader.report(), "approvals": stored.pending}


def _as_write(call: Call) -> Write:
    # A write that did not name the row that it made leaves us as blind as one that never answered.
    status = "unknown" if "unnamed" in call.evidence or is_half_made(call) else call.status
    return Write(call.id, call.tool, status, stored_changes(call), call.evidence.get("promises"))
