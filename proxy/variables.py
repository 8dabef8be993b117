"""The variables that expressions see, made from what the ledger holds."""

from collections.abc import Iterable
from datetime import UTC, datetime

from ..ledger import calls
from ..ledger.calls import OWN, Call
from ..ledger.runs import Run
from ..policies.results import result_value
from ..postconditions.jsontext import JsonObject
from .runtime import Runtime

_MAY_HAVE_LANDED = ("ok", "unconfirmed", "unknown", "sending")


def run_variables(run: Run) -> JsonObject:
    principal = {"name": run.principal, "groups": run.principal_groups}
    return {"context": run.context, "principal": principal, "now": datetime.now(UTC)}


def calls_variable(history: Iterable[Call]) -> list[JsonObject]:
    return [
        {
            "tool": call.tool,
            "args": call.arguments,
            "status": call.status,
            "rule": call.rule,
            "result": None if call.result is None else result_value(call.result),
            # For limits: a write whose fate is unknown must count too.
            "sent": call.status in _MAY_HAVE_LANDED,
        }
        for call in history
        if call.effect != OWN
    ]


async def other_calls(runtime: Runtime, run_id: str, *, but: str | None = None) -> list[JsonObject]:
    await runtime.journal.flush()
    history = await runtime.ledger.read(lambda tx: calls.of_run(tx, run_id))
    return calls_variable(call for call in history if call.id != but)
