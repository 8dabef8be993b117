"""The variables that expressions see, made from what the ledger holds."""

from datetime import UTC, datetime

from ..ledger import calls
from ..ledger.calls import OWN
from ..ledger.runs import Run
from ..policies.past_calls import past_call
from ..postconditions.jsontext import JsonObject
from .calls.rounds import is_half_made
from .runtime import Runtime


def run_variables(run: Run) -> JsonObject:
    principal = {"name": run.principal, "groups": run.principal_groups}
    return {"context": run.context, "principal": principal, "now": datetime.now(UTC)}


async def other_calls(runtime: Runtime, run_id: str, *, but: str | None = None) -> list[JsonObject]:
    await runtime.journal.flush()
    history = await runtime.ledger.read(lambda tx: calls.of_run(tx, run_id))
    return [
        past_call(call.tool, call.arguments, "unknown" if is_half_made(call) else call.status, call.rule, call.result)
        for call in history
        if call.id != but and call.effect != OWN
    ]
