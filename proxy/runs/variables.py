"""The variables that expressions see, made from what the ledger holds."""

from ...ledger.runs import Run
from ...postconditions.jsontext import JsonObject
from ..runtime import Runtime


def run_variables(runtime: Runtime, run: Run) -> JsonObject:
    return {"context": run.context, "principal": run.principal_variable, "now": runtime.policy.now()}


async def other_calls(runtime: Runtime, run_id: str, *, but: str | None = None) -> list[JsonObject]:
    await runtime.journal.flush()
    return await runtime.histories.of_run(run_id, but=but)
