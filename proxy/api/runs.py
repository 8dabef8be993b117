"""Runs and their calls, for hosts and operators."""

from typing import Annotated, Any, Literal

from fastapi import Request, Response
from pydantic import Field

from ...approvals import lifecycle
from ...approvals.principals import Principal
from ...approvals.states import Refused
from ...approvals.views import call_view, run_view
from ...ledger import calls, runs
from ...ledger.runs import Run, RunStatus
from ...postconditions.assertions import AssertionSpec
from ..calls.unknowns import call_and_run, settle
from ..hosted_runs import create_run
from ..runtime import Runtime
from ..timeline import run_in_full
from ..verification import close_run, verify
from .common import Body, Cursor, Id, Limit, Services, json_response, new_router, page_response, with_role

router = new_router("/v1")

HostOrOperator = Annotated[Principal, with_role("host", "operator")]
Operator = Annotated[Principal, with_role("operator")]


class NewRun(Body):
    workflow: str
    context: dict[str, Any] = Field(default_factory=dict[str, Any])
    expect: list[AssertionSpec] = Field(default_factory=list[AssertionSpec])
    exact: bool = False


class Settlement(Body):
    landed: bool


async def _run_for(runtime: Runtime, principal: Principal, run_id: str) -> Run:
    run = await runtime.ledger.read(lambda tx: runs.get(tx, run_id))
    if run is not None and principal.may_use(run.workflow):
        another_hosts = run.mode == "token" and run.principal != principal.name
        if "operator" in principal.roles or not another_hosts:
            return run
    raise Refused(404, f"There is no run {run_id}.")


def _verdict_response(run: Run) -> Response:
    return json_response({**(run.verdict or {}), "id": run.id, "status": run.status})


@router.post("/runs", status_code=201)
async def start_run(
    body: NewRun, request: Request, runtime: Services, host: Annotated[Principal, with_role("host")]
) -> Response:
    expect = [each.model_dump(exclude_unset=True, by_alias=True) for each in body.expect]
    run, token = await create_run(runtime, host, body.workflow, context=body.context, expect=expect, exact=body.exact)
    base = (runtime.policy.public_url or str(request.base_url)).rstrip("/")
    return json_response({"id": run.id, "token": token, "url": f"{base}/mcp/{run.workflow}"}, 201)


@router.get("/runs")
async def list_runs(
    runtime: Services,
    operator: Operator,
    workflow: str | None = None,
    status: RunStatus | None = None,
    after: Cursor = None,
    limit: Limit = 50,
) -> Response:
    workflows = operator.workflows
    if workflow is not None:
        workflows = [workflow] if operator.may_use(workflow) and workflow.isprintable() else []
    found = await runtime.ledger.read(
        lambda tx: runs.page(tx, workflows=workflows, status=status, limit=limit + 1, after=after)
    )
    return page_response([run_view(run) for run in found], limit)


@router.get("/runs/{run_id}")
async def get_run(run_id: Id, runtime: Services, principal: HostOrOperator) -> Response:
    return json_response(await run_in_full(runtime, await _run_for(runtime, principal, run_id)))


@router.post("/runs/{run_id}/verify")
async def verify_run(run_id: Id, runtime: Services, principal: HostOrOperator) -> Response:
    await _run_for(runtime, principal, run_id)
    return _verdict_response(await verify(runtime, run_id, "host", actor=principal.name))


@router.post("/runs/{run_id}/close")
async def end_run(run_id: Id, runtime: Services, principal: HostOrOperator) -> Response:
    await _run_for(runtime, principal, run_id)
    return _verdict_response(await close_run(runtime, run_id, actor=principal.name))


@router.get("/calls")
async def list_calls(
    status: Literal["unknown"], runtime: Services, operator: Operator, after: Cursor = None, limit: Limit = 50
) -> Response:
    found = await runtime.ledger.read(
        lambda tx: calls.unknown(tx, workflows=operator.workflows, limit=limit + 1, after=after)
    )
    return page_response([call_view(call) for call in found], limit)


@router.post("/calls/{call_id}/settle")
async def settle_call(call_id: Id, body: Settlement, runtime: Services, operator: Operator) -> Response:
    found = await runtime.ledger.read(lambda tx: call_and_run(tx, call_id))
    if found is None or not operator.may_use(found[1].workflow):
        raise Refused(404, f"There is no call {call_id}.")
    call, run = found
    await settle(runtime, call, run, landed=body.landed, actor=operator.name)
    await runtime.ledger.write(lambda tx: lifecycle.verify_later(tx, run, "settled"))
    return json_response(call_view(call))
