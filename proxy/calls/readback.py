"""Reads a write's rows after it, and holds them against its `expect`."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ...ledger.calls import Call
from ...policies.decisions import Plan, Refusal, created_rows
from ...policies.results import result_variable
from ...policies.write_status import Rows, has_landed, rows_after
from ...postconditions.jsontext import JsonObject
from ...postconditions.language import Scope
from ...postconditions.live import WriteCheck, check_write
from ...postconditions.records import Change, Ref
from ..records.reader import Reader, let_settle
from ..runtime import Runtime

LANDED = (
    "The tool's answer was lost or was an error, but the records show that the change was made. Do not make it again."
)


@dataclass(slots=True)
class ReadBack:
    changes: list[Change]
    watched: list[Change]
    rows: Rows
    check: WriteCheck
    # Why the rows that it `creates` could not be named.
    unnamed: str | None

    @property
    def shows_it_landed(self) -> bool:
        return has_landed(self.rows, self.check)

    def keep_in(self, call: Call, *, made: bool) -> None:
        """`made`: the write counts as made, so its `expect` must hold at "done" too."""
        call.evidence["changes"] = [change.to_json() for change in self.changes]
        call.evidence["watched"] = [change.to_json() for change in self.watched]
        if made:
            call.evidence["promises"] = self.check.promises
            call.evidence["findings"] = [finding.to_json() for finding in self.check.findings]


def stored_changes(call: Call, key: str = "changes") -> list[Change]:
    return [Change.from_json(stored) for stored in call.evidence.get(key, ())]


async def read_back(
    runtime: Runtime,
    call: Call,
    plan: Plan,
    scope_over: Callable[[Reader], Scope],
    *,
    result: JsonObject | None,
    patient: bool,
) -> ReadBack:
    """The rows before are those in the call's evidence. `patient` gives a lagging store its time to `settle`."""
    touched, watched = stored_changes(call), stored_changes(call, "watched")
    if not (touched or watched or plan.case.creates or plan.case.expect):
        return ReadBack([], [], "unseen", WriteCheck((), 0, None), None)
    since = time.time()
    while True:
        reader = runtime.reader()
        scope = scope_over(reader)
        if result is not None:
            scope = scope.extend(result=result_variable(result))
        seen = await _look(reader, scope, plan, touched, watched, answered=result is not None)
        settled = seen.check.holds if seen.check.applied or seen.check.findings else seen.rows == "changed"
        if settled or not patient or not await let_settle(reader, since):
            return seen


async def _look(
    reader: Reader, scope: Scope, plan: Plan, touched: Sequence[Change], watched: Sequence[Change], *, answered: bool
) -> ReadBack:
    created: Sequence[Ref] = ()
    unnamed = None
    if answered and plan.case.creates:
        try:
            created = await reader.resolve(lambda: created_rows(plan, scope))
        except Refusal as refusal:
            unnamed = refusal.detail
    # A row that was read before is not new, whatever the tool says.
    known = {change.ref: change.before for change in watched}
    before = {ref: known.get(ref) for ref in created} | {change.ref: change.before for change in touched}
    await reader.fetch([*before, *known])
    changes = [Change(ref, row, reader.rows[ref]) for ref, row in before.items()]
    check = await reader.resolve(lambda: check_write(plan.case.expect, scope, changes))
    return ReadBack(
        changes,
        [Change(ref, row, reader.rows[ref]) for ref, row in known.items() if ref not in before],
        rows_after(changes, scope.language.records, creates=bool(plan.case.creates)),
        check,
        unnamed,
    )
