"""A run with all that happened in it."""

from ..approvals.views import approval_view, call_view, event_view, run_view
from ..ledger import approvals, calls, events, runs
from ..ledger.runs import Run
from ..ledger.transaction import Transaction
from ..postconditions.jsontext import JsonObject
from .runtime import Runtime


async def run_in_full(runtime: Runtime, run: Run) -> JsonObject:
    def read(tx: Transaction) -> JsonObject:
        current = runs.get(tx, run.id) or run
        return run_view(current) | {
            "calls": [call_view(call) for call in calls.of_run(tx, run.id)],
            "approvals": [approval_view(approval, current) for approval in approvals.of_run(tx, run.id)],
            "events": [event_view(event) for event in events.of_run(tx, run.id)],
        }

    await runtime.journal.flush_if_possible()
    return await runtime.ledger.read(read)
