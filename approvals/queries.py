"""The approvals that a person may see: an operator, all; an approver, those that they may decide."""

from ..ledger import approvals, calls, runs
from ..ledger.approvals import Approval
from ..ledger.transaction import Transaction
from ..postconditions.jsontext import JsonObject
from .principals import EVERY_GROUP, Principal
from .states import Refused
from .views import approval_view
from .votes import rules_open_to


def may_see(principal: Principal, approval: Approval) -> bool:
    entitled = "operator" in principal.roles or bool(rules_open_to(principal, approval.rules))
    return entitled and principal.may_use(approval.workflow)


def show(tx: Transaction, principal: Principal, approval_id: str) -> JsonObject:
    approval = approvals.get(tx, approval_id)
    run = None if approval is None else runs.get(tx, approval.run_id)
    if approval is None or run is None:
        raise Refused(404, f"There is no approval {approval_id}.")
    if not may_see(principal, approval):
        raise Refused(403, f"{principal.name} is not among the approvers of this request.")
    return approval_view(approval, run, calls.get(tx, approval.call_id))


def page(
    tx: Transaction, principal: Principal, *, status: str | None, limit: int, after: str | None
) -> list[JsonObject]:
    sees_all = "operator" in principal.roles or EVERY_GROUP in principal.groups
    groups = None if sees_all else principal.groups
    found = approvals.page(tx, status=status, groups=groups, workflows=principal.workflows, limit=limit, after=after)
    return [approval_view(each, run) for each in found if (run := runs.get(tx, each.run_id))]
