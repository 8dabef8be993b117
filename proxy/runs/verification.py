"""Reads a run's rows afresh, judges them, and records the verdict."""

import time
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

from ...approvals import lifecycle
from ...approvals.masking import masker_of, remember
from ...approvals.outbox import OURSELVES, publish
from ...approvals.states import Refused
from ...approvals.working_data import redact_if_over
from ...ledger import approvals, calls, runs
from ...ledger.calls import Call
from ...ledger.jobs import Job
from ...ledger.runs import ERASED, Run
from ...ledger.transaction import Transaction
from ...policies.policy import Workflow
from ...postconditions.assertions import Assertion, AssertionProblems, AssertionSpec, compile_assertion
from ...postconditions.jsontext import Json, JsonObject
from ...postconditions.language import Scope
from ...postconditions.live import RunEvidence, Write, judge_run
from ...postconditions.records import Change
from ..calls.locking import outwait_writes
from ..calls.readback import stored_changes
from ..calls.rounds import is_half_made
from ..calls.unknowns import look_again
from ..records.reader import let_settle
from ..runtime import Runtime
from ..telemetry import names, spans
from ..telemetry.reports import report_verdict
from .variables import other_calls, run_variables

Trigger = Literal["claim", "host", "close", "idle", "approval", "settled"]

_TRIES = 3
# Under the 5 s after which some clients give up.
_WAIT_FOR_WRITES = 3.0
# If whoever closed a run has not verified it by then, they have crashed.
_AFTER_CLOSING = 60.0
_REDACTED = "the run is over, and `redact` has masked the values that a verdict needs"


@dataclass(frozen=True)
class Claim:
    summary: str
    changes: list[Json] | None


@dataclass(frozen=True)
class _Stored:
    run: Run
    writes: list[Call]
    pending: list[str]


def _not_verified(message: str) -> JsonObject:
    blank = dict.fromkeys(("record", "key", "field", "expected", "actual"))
    return {"verdict": "not_verified", "findings": [{"kind": "not_verified", **blank, "message": message}]}


def host_assertions(expect: list[Json], workflow: Workflow) -> list[Assertion]:
    """Raises AssertionProblems."""
    return [compile_assertion(AssertionSpec.model_validate(each), workflow.language, literal=True) for each in expect]


def _load(tx: Transaction, run_id: str) -> _Stored:
    run = runs.get(tx, run_id)
    if run is None:
        raise Refused(404, f"There is no run {run_id}.")
    writes = [call for call in calls.writes_of_run(tx, run_id) if call.effect != "read"]
    return _Stored(run, writes, [approval.id for approval in approvals.open_in_run(tx, run_id)])


async def verify(
    runtime: Runtime,
    run_id: str,
    trigger: Trigger,
    *,
    actor: str = OURSELVES,
    claim: Claim | None = None,
    secrets: str | None = None,
) -> Run:
    """The run, with its new verdict, which only a claim gets unmasked. `secrets` are those just erased by closing."""
    # A model may send its last write and its claim together.
    await outwait_writes(runtime, run_id, _WAIT_FOR_WRITES)
    tries_left = _TRIES
    with spans.child("verify", {names.RUN: run_id, names.TRIGGER: trigger}) as span:
        while True:
            tries_left -= 1
            stored = await runtime.ledger.read(lambda tx: _load(tx, run_id))
            stored.run.secrets = secrets or stored.run.secrets
            if stored.run.redacted_at is not None and stored.run.verdict is not None:  # its last verdict stays
                return stored.run if trigger == "close" else replace(stored.run, verdict=_not_verified(_REDACTED))
            settled = [await look_again(runtime, call.id) for call in stored.writes if call.status == "unknown"]
            if any(settled) and tries_left:
                continue
            verdict = await _judge(runtime, stored, claim)
            record = _Recording(runtime, stored.run, verdict, trigger, actor, claim, last_try=not tries_left)
            if run := await runtime.ledger.write(record.commit):
                runtime.runs.forget(run)
                report_verdict(span, run.workflow, run.verdict or verdict)
                return run


async def verify_as_job(runtime: Runtime, job: Job) -> None:
    run = await runtime.ledger.read(lambda tx: runs.get(tx, job.payload["run"]))
    if run is not None and run.verdict is None and run.secrets != ERASED:
        with suppress(Refused):  # purged meanwhile
            await verify(runtime, run.id, job.payload["trigger"])


async def _judge(runtime: Runtime, stored: _Stored, claim: Claim | None) -> JsonObject:
    run, writes = stored.run, stored.writes
    workflow = runtime.policy.workflows.get(run.workflow)
    if run.redacted_at is not None:
        return _not_verified(_REDACTED)
    if workflow is None:
        return _not_verified(f"the config no longer has the workflow {run.workflow}")
    try:
        expect = host_assertions(run.expect, workflow)
    except AssertionProblems as problems:
        return _not_verified(f"the run's `expect` no longer fits the config: {problems}")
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


@dataclass(frozen=True)
class _Recording:
    runtime: Runtime
    judged: Run
    verdict: JsonObject
    trigger: Trigger
    actor: str
    claim: Claim | None
    last_try: bool

    def commit(self, tx: Transaction) -> Run | None:
        """None if the run changed while it was being judged, and there is time to judge it again."""
        if (run := runs.lock_if_there(tx, self.judged.id)) is None:
            raise Refused(404, f"There is no run {self.judged.id}.")
        overtaken = run.revision != self.judged.revision
        if overtaken and not self.last_try:
            return None
        verdict = _not_verified("the run kept changing while it was being verified") if overtaken else self.verdict
        policy, claim = self.runtime.policy, self.claim
        masker = masker_of(tx, policy, run.id, *verdict["findings"], *((claim and claim.changes) or ()))
        masked = masker.verdict(verdict)
        run.verdict = None if overtaken else masked
        if self.claim is not None:
            self._follow_claim(run, verdict["verdict"], tx.now)
        runs.save(tx, run)
        data = {
            **masked,
            "run": run.id,
            "workflow": run.workflow,
            "context": masker.context(run.context),
            "status": run.status,
            "trigger": self.trigger,
            "claim": claim
            and {"summary": masker.value(claim.summary), "changes": claim.changes and masker.entries(claim.changes)},
        }
        publish(tx, policy, "run.verified", data, run_id=run.id, actor=self.actor)
        redact_if_over(tx, policy, run)
        run.verdict = masked if claim is None else verdict
        return run

    def _follow_claim(self, run: Run, verdict: str, now: float) -> None:
        if verdict == "failed":
            run.failed_claims += 1
            limit = self.runtime.policy.workflows[run.workflow].max_failed_claims
            if run.failed_claims >= limit and run.status != "closed":
                run.status = "escalated"
        elif verdict == "passed" and run.mode == "optional":
            run.close(now)
        elif verdict == "passed" and run.status == "open":
            run.status = "done"


async def close_run(runtime: Runtime, run_id: str, *, actor: str) -> Run:
    """Closes first, so that the verdict is about a run that can no longer change. Closing twice is harmless."""

    def close(tx: Transaction) -> tuple[Run, str | None]:
        run = runs.lock(tx, run_id)
        secrets = run.secrets
        if run.status != "closed":
            run.close(tx.now)
            if secrets:  # a verdict from before must not pass for the closing one
                run.verdict = None
            if runtime.policy.redact is not None:
                run.idle_at = tx.now + _AFTER_CLOSING
            runs.save(tx, run)
            lifecycle.cancel_all(tx, runtime.policy, run, reason="The run was closed", actor=actor)
            publish(tx, runtime.policy, "run.closed", {}, run_id=run_id, actor=actor)
        return run, secrets

    run, secrets = await runtime.ledger.write(close)
    if secrets == ERASED and run.verdict is not None:  # its rows cannot be read again, so its last verdict stands
        return run
    return await verify(runtime, run_id, "close", actor=actor, secrets=secrets)
