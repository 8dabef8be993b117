"""Assertions in a live run: after each write, and at "done".

Each function may raise Lacking, and nothing else: what cannot be checked is a `not_verified` finding.
"""

from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, cast

from .assertions import Assertion
from .claims import CLAIMED_CHANGE_SCHEMA, claim_problems, hold_to_claims
from .history import UNSETTLED, History, Write
from .jsontext import Json
from .judging import Judge, keys_of
from .language import EvaluationError, Scope
from .promises import hold_to_promises, promises_of, undone
from .records import Change, Lacking, Reading, Ref
from .rows import WHOLE_ROW
from .verdicts import Finding, Verdict, conclude, distinct

__all__ = [
    "CLAIMED_CHANGE_SCHEMA",
    "RunEvidence",
    "Write",
    "WriteCheck",
    "check_write",
    "claim_problems",
    "judge_run",
    "named_rows",
    "undone",
]


@dataclass(frozen=True)
class WriteCheck:
    findings: tuple[Finding, ...]
    applied: int
    promises: Json

    @property
    def holds(self) -> bool:
        return self.applied > 0 and not self.findings

    @property
    def contradicted(self) -> bool:
        return any(finding.kind != "not_verified" for finding in self.findings)


@dataclass(frozen=True)
class RunEvidence:
    """`snapshots` date from the run's creation. `watched` are rows read around writes that did not declare them."""

    postconditions: Sequence[Assertion] = ()
    expect: Sequence[Assertion] = ()
    exact: bool = False
    # Only the host set `exact`, so the postconditions were not written as a list of the changes that are allowed.
    exact_by_host: bool = False
    ignore: Mapping[str, Sequence[str]] = field(default_factory=dict[str, Sequence[str]])
    snapshots: Mapping[Ref, Reading] = field(default_factory=dict[Ref, Reading])
    writes: Sequence[Write] = ()
    watched: Sequence[Change] = ()
    claimed: Sequence[Json] | None = None
    pending_approvals: int = 0


def named_rows(assertions: Iterable[Assertion], scope: Scope) -> list[Ref]:
    """The rows that `key`s name, less those whose key cannot be evaluated here."""
    refs: list[Ref] = []
    lacking: set[Ref] = set()
    for assertion in assertions:
        try:
            with suppress(EvaluationError):
                refs += keys_of(assertion, scope)
        except Lacking as lack:
            lacking |= lack.refs
    if lacking:
        raise Lacking(lacking)
    return list(dict.fromkeys(refs))


def check_write(assertions: Iterable[Assertion], scope: Scope, changes: Sequence[Change]) -> WriteCheck:
    """Hold one write against its tool's `expect`. The scope's rows are as they are after it."""
    rows = ChainMap(cast(Any, scope.rows), {change.ref: change.after for change in changes})
    scope = Scope(scope.language, scope.variables, rows)
    # As unsettled, every difference in a touched row is the write's own.
    judge = Judge(History(scope, [Write("", "", "sending", changes)]), scope)
    for assertion in assertions:
        judge.apply(assertion)
    return WriteCheck(distinct(judge.finish()), judge.applied, promises_of(judge.checks, scope))


def judge_run(evidence: RunEvidence, scope: Scope) -> Verdict:
    """The verdict at "done". The scope's rows are fresh reads."""
    history = History(scope, evidence.writes, evidence.snapshots, evidence.watched, evidence.ignore)
    judge = Judge(history, scope)
    for assertion in evidence.expect:
        judge.apply(assertion)
    asked_for = {(row.ref, row.item) for row, _ in judge.named}
    for assertion in evidence.postconditions:
        start = len(judge.named)
        judge.apply(assertion)
        if evidence.exact_by_host and assertion.key is None and not assertion.picks:
            # It says how any row must be left, not that this case called for a change to it.
            judge.named[start:] = [
                (row, [path for path in paths if path != WHOLE_ROW])
                for row, paths in judge.named[start:]
                if (row.ref, row.item) in asked_for or assertion.fields is not None
            ]
    applied = judge.applied + hold_to_promises(judge, history)
    covered = history.known if evidence.exact else []
    # A write's own `expect` names nothing here: it would excuse whatever the agent chose to do.
    named: dict[Ref, dict[int | None, list[str]]] = {}
    for row, paths in judge.named:
        named.setdefault(row.ref, {}).setdefault(row.item, []).extend(paths)
    for ref in covered:
        with judge.examining(ref) as findings:
            findings += judge.extra_changes(history.row(ref), named.get(ref, {}))
    if evidence.exact and (covered or not evidence.writes):
        applied += 1
    malformed = [] if evidence.claimed is None else hold_to_claims(judge, history, evidence.claimed)
    unsettled = [_unsettled(write) for write in evidence.writes if write.status in UNSETTLED]
    findings = [*judge.finish(), *malformed, *unsettled]
    return conclude(findings, applied=applied, waiting=evidence.pending_approvals > 0, covered=covered)


def _unsettled(write: Write) -> Finding:
    state = "is still in flight" if write.status == "sending" else "may or may not have landed"
    return Finding("not_verified", message=f"the write {write.tool} (call {write.call}) {state}")
