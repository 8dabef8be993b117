"""One run: its verdict, what it changed, and its timeline."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

from fastapi import Query, Request, Response

from ...approvals import queries
from ...approvals.masking import masker_of
from ...approvals.principals import Principal
from ...approvals.states import Refused
from ...ledger import calls, events
from ...ledger.calls import Call
from ...ledger.runs import Run
from ...ledger.transaction import Transaction
from ...policies.policy import Policy
from ...postconditions.jsontext import JsonObject, loads
from ..api.common import Id, Services
from ..api.runs import Settlement, settle_call
from .diffs import diffs_of_call, diffs_of_run
from .guards import Form, Viewer
from .rendering import page_router, render, see

router = page_router("/ui/runs")

_STEPS = 200


@dataclass(frozen=True)
class _Story:
    run: Run
    calls: list[Call]
    # Each has `at`, `type`, `actor`, `subject` and `data`.
    events: list[JsonObject]
    # The run's requests that this person may open.
    requests: set[str]


def _read(tx: Transaction, policy: Policy, viewer: Principal, run_id: str) -> _Story:
    run, requests = queries.find_run(tx, viewer, run_id)
    seen = [
        {
            "at": each.at,
            "type": each.type,
            "actor": each.actor,
            "subject": each.subject,
            "data": loads(each.data or "{}"),
        }
        for each in events.of_run(tx, run_id)
        if each.subject in requests or not each.type.startswith("approval.")
    ]
    masker = masker_of(tx, policy, run_id)
    return _Story(masker.run(run), [*map(masker.call, calls.of_run(tx, run_id))], seen, requests)


@router.get("/{run_id}")
async def show_run(
    run_id: Id, request: Request, runtime: Services, viewer: Viewer, start: Annotated[int, Query(ge=0)] = 0
) -> Response:
    await runtime.journal.flush_if_possible()
    story = await runtime.ledger.read(lambda tx: _read(tx, runtime.policy, viewer, run_id))
    shapes = runtime.policy.language.records
    steps: list[tuple[float, Call | None, JsonObject | None]] = [(call.started_at, call, None) for call in story.calls]
    steps += [(event["at"], None, event) for event in story.events]
    steps.sort(key=lambda step: step[0])
    return render(
        request,
        "run.html",
        run=story.run,
        requests=story.requests,
        unknown=[call for call in story.calls if call.status == "unknown"],
        changes=diffs_of_run(story.calls, shapes),
        changes_by=partial(diffs_of_call, shapes=shapes),
        steps=steps[start : start + _STEPS],
        start=start,
        following=start + _STEPS if len(steps) > start + _STEPS else None,
    )


@router.post("/{run_id}")
async def settle_write(run_id: Id, request: Request, runtime: Services, viewer: Viewer, form: Form) -> Response:
    if "operator" not in viewer.roles:
        raise Refused(403, "Only an operator may settle a write.")
    if form.get("landed") not in ("yes", "no"):
        raise Refused(422, "The form did not say whether the change was made.")
    await settle_call(form.get("call", ""), Settlement(landed=form["landed"] == "yes"), runtime, viewer)
    return see(request, f"/runs/{run_id}")
