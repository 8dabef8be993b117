"""Requests for a person's decision, as stored."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict

from ..postconditions.jsontext import Json, JsonObject
from . import schema
from .mapping import Mapper, new_id, one_of
from .transaction import Transaction

ApprovalStatus = Literal[
    "pending", "approved", "executed", "failed", "unknown", "rejected", "expired", "stale", "cancelled"
]

# The topic that is signalled whenever an approval changes.
CHANGED = "approvals"


class HeldBy(TypedDict):
    """A rule that holds the call, as the approver is shown it."""

    name: str
    message: str
    approvers: list[str]
    quorum: int
    digest: str
    # The rows that its condition read: {record, key, row}.
    read: list[JsonObject]


class Vote(TypedDict):
    by: str
    at: float
    # The digests of the rules that this vote counts for.
    rules: list[str]
    reason: str | None


@dataclass(slots=True, kw_only=True)
class Approval:
    id: str = field(default_factory=lambda: new_id("apr"))
    run_id: str
    call_id: str
    workflow: str
    principal: str
    # Whose pending requests this counts among.
    requester: str
    tool: str
    arguments: JsonObject
    # What the agent sent, once an approver has edited it.
    original_arguments: JsonObject | None = None
    status: ApprovalStatus = "pending"
    revision: int = 1
    rules: list[HeldBy]
    audience: str = ""
    votes: list[Vote] = field(default_factory=list[Vote])
    # The rows that the call touches or creates, as approvals/forecast.py gives them.
    preview: list[JsonObject]
    # What sending it needs besides the arguments: the principal, `_meta` and the client's capabilities.
    request: JsonObject
    # Where it was posted, so that those messages can be updated.
    messages: JsonObject = field(default_factory=dict[str, Json])
    reason: str | None = None
    decided_by: str | None = None
    policy: str
    created_at: float
    expires_at: float
    resolved_at: float | None = None


_approvals = Mapper(Approval, schema.approvals)


def _tag(group: str) -> str:
    # Hex, so that no group's name can act as a LIKE pattern or match in another case.
    return f"<{group.encode().hex()}>"


def _audience(rules: Collection[HeldBy]) -> str:
    if not all(rule["approvers"] for rule in rules):
        return ""
    return "".join(sorted({_tag(group) for rule in rules for group in rule["approvers"]}))


def add(tx: Transaction, approval: Approval) -> None:
    approval.audience = _audience(approval.rules)
    _approvals.insert(tx, approval)
    tx.signals.add(CHANGED)


def save(tx: Transaction, approval: Approval) -> None:
    """The caller has locked the approval's run, and read the approval since."""
    approval.audience = _audience(approval.rules)
    _approvals.update(tx, approval)
    tx.signals.add(CHANGED)


def save_messages(tx: Transaction, approval: Approval) -> None:
    """As `save`, but it is no news to anyone."""
    _approvals.update(tx, approval, "messages")


def get(tx: Transaction, approval_id: str) -> Approval | None:
    return _approvals.first(tx, "WHERE id = :id", id=approval_id)


def of_run(tx: Transaction, run_id: str) -> list[Approval]:
    return _approvals.all(tx, "WHERE run_id = :run ORDER BY id", run=run_id)


def open_in_run(tx: Transaction, run_id: str) -> list[Approval]:
    return _approvals.all(tx, "WHERE run_id = :run AND status || '' IN ('pending', 'approved') ORDER BY id", run=run_id)


def count_pending(tx: Transaction, requester: str) -> int:
    sql = "SELECT count(*) FROM approvals WHERE requester = :requester AND status = 'pending'"
    return tx.all(sql, requester=requester)[0][0]


def _open_to(groups: Iterable[str], into: dict[str, Any]) -> str:
    patterns = {f"group_{number}": f"%{_tag(group)}%" for number, group in enumerate(groups)}
    into.update(patterns)
    return "(" + " OR ".join(["audience = ''", *(f"audience LIKE :{name}" for name in patterns)]) + ")"


def run_asks(groups: Iterable[str] | None) -> tuple[str, dict[str, Any]]:
    """A condition for `runs.page`: the run has a request that these groups, or with None any, may decide."""
    values: dict[str, Any] = {}
    theirs = "" if groups is None else f" AND {_open_to(groups, values)}"
    return f"EXISTS (SELECT 1 FROM approvals WHERE run_id = runs.id{theirs})", values


def page(
    tx: Transaction,
    *,
    status: str | None,
    groups: Iterable[str] | None,
    workflows: Iterable[str] | None,
    limit: int,
    after: str | None,
) -> list[Approval]:
    """Pending requests come oldest first, as a queue; all else newest first.

    `status` may also be "resolved": anything but pending. `groups` keeps those that its members may decide.
    """
    values: dict[str, Any] = {"status": status}
    conditions = ["status <> 'pending'" if status == "resolved" else "status = :status"] if status else []
    if workflows is not None:
        conditions.append(one_of("workflow", workflows, values))
    if groups is not None:
        conditions.append(_open_to(groups, values))
    return _approvals.page(tx, conditions, limit=limit, after=after, newest_first=status != "pending", **values)
