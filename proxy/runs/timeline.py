"""A run with all that happened in it."""

from ...approvals.masking import masker_of
from ...approvals.views import approval_view, call_view, event_view, run_view
from ...ledger import approvals, calls, events
from ...ledger.runs import Run
from ...ledger.transaction import Transaction
from ...policies.policy import Policy
from ...postconditions.jsontext import JsonObject


def run_in_full(tx: Transaction, policy: Policy, run: Run) -> JsonObject:
    masker = masker_of(tx, policy, run.id)
    run = masker.run(run)
    return run_view(run) | {
        "calls": [call_view(masker.call(call)) for call in calls.of_run(tx, run.id)],
        "approvals": [approval_view(masker.approval(approval), run) for approval in approvals.of_run(tx, run.id)],
        "events": [event_view(event) for event in events.of_run(tx, run.id)],
    }
