"""A run that a host creates, with the case's context and what must be true at its end."""


from ..approvals.principals import Principal
from ..approvals.states import Refused
from ..ledger import runs
from ..ledger.runs import Run
from ..postconditions.assertions import AssertionProblems
from ..postconditions.jsontext import Json, JsonObject
from ..postconditions.language import Scope
from ..postconditions.live import named_rows
from ..postconditions.records import Change
from .access import LOCAL_AGENT
from .run_finder import address_of, new_run_token
from .runtime import Runtime
from .variables import run_variables
from .verification import host_assertions


async def create_run(
    runtime: Runtime, host: Principal, workflow_name: str, *, context: JsonObject, expect: list[Json], exact: bool
) -> tuple[Run, str]:
    """The run and its token. Raises Refused."""
    workflow = runtime.policy.workflows.get(workflow_name)
    if workflow is None or not host.may_use(workflow_name):
        raise Refused(404, f"There is no workflow {workflow_name!r} for this token.")
    try:
        assertions = [*workflow.postconditions, *host_assertions(expect, workflow)]
    except AssertionProblems as problems:
        raise Refused(422, f"expect: {problems}") from None
    token = new_run_token()
    # Without `auth` one token is both host and approver, and the agent's calls must not count as its own.
    acting_for = host if runtime.policy.auth else LOCAL_AGENT
    run = Run(
        workflow=workflow.name,
        principal=acting_for.name,
        principal_groups=sorted(acting_for.groups),
        mode="token",
        address=address_of(token),
        context=context,
        expect=expect,
        exact=int(exact),
    )
    reader = runtime.reader()
    scope = Scope(workflow.language, run_variables(run) | {"calls": []}, reader.rows)
    named = await reader.resolve(lambda: named_rows(assertions, scope))
    guarded = [each for each in assertions if exact or workflow.exact or each.needs_before]
    watched = await reader.resolve(lambda: named_rows(guarded, scope))
    await reader.fetch(named)
    run.snapshots = [Change(ref, reader.rows[ref], None).to_json() | {"watch": ref in watched} for ref in named]
    await runtime.ledger.write(lambda tx: runs.add(tx, run, idle=workflow.idle))
    return run, token
