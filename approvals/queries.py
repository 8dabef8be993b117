"""What a person may see: an operator, all; an approver, the requests that they may decide, and those requests' runs."""

from ..ledger import approvals, calls, runs
from ..ledger.approvals import Approval
from ..ledger.calls import Call
from ..ledger.runs import Run
from ..ledger.transaction import Transaction
from ..postconditions.jsontext import JsonObject
from .principals import EVERY_GROUP, Principal
from .states import Refused
from .views import approval_view, request_view
from .votes import rules_open_to


def may_see(principal: Principal, approval: Approval) -> bool:
    entitled = "operator" in principal.roles or bool(rules_open_to(principal, approval.rules))
    return entitled and principal.may_use(approval.workflow)


def find_one(tx: Transaction, principal: Principal, approval_id: str) -> tuple[Approval, Run, Call]:
    approval = approvals.get(tx, approval_id)
    run = None if approval is None else runs.get(tx, approval.run_id)
    call = None if approval is None else calls.get(tx, approval.call_id)
    if approval is None or run is None or call is None:
        raise Refused(404, f"There is no approval {approval_id}.")
    if not may_see(principal, approval):
        raise Refused(403, f"{principal.name} is not among the approvers of this request.")
    return approval, run, call


def show(tx: Transaction, principal: Principal, approval_id: str) -> JsonObject:
    return request_view(tx, *find_one(tx, principal, approval_id))


def _groups(principal: Principal) -> frozenset[str] | None:
    """None: every group."""
    return None if "operator" in principal.roles or EVERY_GROUP in principal.groups else principal.groups


def find(tx: Transaction, principal: Principal, *, status: str | None, limit: int, after: str | None) -> list[Approval]:
    groups = _groups(principal)
    return approvals.page(tx, status=status, groups=groups, workflows=principal.workflows, limit=limit, after=after)


def page(
    tx: Transaction, principal: Principal, *, status: str | None, limit: int, after: str | None
) -> list[JsonObject]:
    found = find(tx, principal, status=status, limit=limit, after=after)
    return [approval_view(each, run) for each in found if (run := runs.get(tx, each.run_id))]


def find_run(tx: Transaction, principal: Principal, run_id: str) -> tuple[Run, set[str]]:
    """The run, and the ids of its requests that this person may see."""
    run = runs.get(tx, run_id)
    theirs = {approval.id for approval in approvals.of_run(tx, run_id) if may_see(principal, approval)}
    if run is None or not principal.may_use(run.workflow) or not (theirs or "operator" in principal.roles):
        raise Refused(404, f"There is no run {run_id} that you may see.")
    return run, theirs


def find_runs(tx: Transaction, principal: Principal, *, status: str | None, limit: int, after: str | None) -> list[Run]:
    workflows = principal.workflows
    if "operator" in principal.roles:
        return runs.page(tx, workflows=workflows, status=status, limit=limit, after=after)
    ids = approvals.runs_that_asked(
        tx, run_status=status, groups=_groups(principal), workflows=workflows, limit=limit, after=after
    )
    return [run for run_id in ids if (run := runs.get(tx, run_id))]
